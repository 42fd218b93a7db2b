/* Regions and tasks that say where they are. With LIBRARY it has no `main`, and with MAIN only that. */

#include "located.h"

void blur(void), solve(void), report(void);

#ifndef MAIN
static volatile double sink;

/* Stripping takes its name. */
static TRACED void blur_rows(void)
{
    NEXT_LINE();
#pragma omp parallel for
    for (int i = 0; i < 100; i++)
        sink = i;
    sink = 0;
}

TRACED void blur(void)
{
    blur_rows();
    blur_rows();
}

TRACED void solve(void)
{
    NEXT_LINE();
#pragma omp parallel
    {
        sink = 1;
#pragma omp single
        {
            NEXT_LINE();
#pragma omp task
            {
                sink = 2;
            }
            NEXT_LINE();
#pragma omp task
            sink = 3;
        }
    }
}

void report(void)
{
    print_places();
}
#endif

#ifndef LIBRARY
int main(void)
{
    blur();
    solve();
    report();
}
#endif
