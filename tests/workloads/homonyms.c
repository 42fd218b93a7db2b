/* Compiled twice, once with SECOND: each half has a static function `step`, with a region. */

#include "located.h"

static volatile int sink;

#ifdef SECOND
static TRACED int step(void)
{
#pragma omp parallel
    sink = 1;
    return __LINE__ - 2;
}

int second(void)
{
    return step();
}
#else
static TRACED int step(void)
{
#pragma omp parallel
    sink = 2;
    return __LINE__ - 2;
}

int second(void);

int main(void)
{
    note("step", step());
    note("step", second());
    print_places();
}
#endif
