/* Calls a lopsided region and an even one in turn, and times each thread's share of each call. */

#include <omp.h>

#include "workload.h"

#define CALLS 6
#define MS 1000000L

struct times {
    long begin[CALLS][4], end[CALLS][4];
};

static struct times of_lopsided, of_even;

static void share(struct times *times, int call, long ns)
{
    int thread = omp_get_thread_num();
    times->begin[call][thread] = now_ns();
    nanosleep(&(struct timespec){.tv_nsec = ns}, NULL);
    times->end[call][thread] = now_ns();
}

/* The slow thread is a different one each time. */
TRACED void lopsided(int call)
{
#pragma omp parallel num_threads(4)
    share(&of_lopsided, call, omp_get_thread_num() == call % 4 ? 80 * MS : 20 * MS);
}

TRACED void even(int call)
{
#pragma omp parallel num_threads(3)
    share(&of_even, call, 40 * MS);
}

static void print(const char *name, const struct times *times, int team)
{
    long wall = 0, busiest = 0, busy = 0;
    for (int call = 0; call < CALLS; call++) {
        long first = times->begin[call][0], last = 0, most = 0;
        for (int thread = 0; thread < team; thread++) {
            long begin = times->begin[call][thread], end = times->end[call][thread];
            first = begin < first ? begin : first;
            last = end > last ? end : last;
            most = end - begin > most ? end - begin : most;
            busy += end - begin;
        }
        wall += last - first;
        busiest += most;
    }
    printf("\"%s\": {\"calls\": %d, \"team\": %d, \"wall_ns\": %ld, \"imbalance\": %f}", name, CALLS,
           team, wall, (double)busiest * team / busy);
}

int main(void)
{
    await_tracer();
    for (int call = 0; call < CALLS; call++) {
        lopsided(call);
        even(call);
    }
    printf("{");
    print("lopsided", &of_lopsided, 4);
    printf(", ");
    print("even", &of_even, 3);
    puts("}");
}
