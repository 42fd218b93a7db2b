/* One thread of a team waits and works in each of OpenMP's ways, while the other keeps it there. */

#include <omp.h>

#include "episodes.h"

static omp_lock_t lock;
static volatile int is_held, sink;

static TRACED void await_holder(void)
{
    while (!is_held)
        usleep(1000);
    is_held = 0;
}

static TRACED void hold(void)
{
    is_held = 1;
    outlast_episode();
}

static TRACED void at_barrier(int is_subject)
{
    if (!is_subject)
        outlast_episode();
    else
        NEXT_LINE_IS("barrier");
#pragma omp barrier
    sink = 1;
}

static TRACED void at_critical(int is_subject)
{
    if (is_subject) {
        await_holder();
        NEXT_LINE_IS("critical");
#pragma omp critical
        sink = 2;
    } else {
#pragma omp critical
        hold();
    }
}

static TRACED void at_lock(int is_subject)
{
    if (is_subject) {
        await_holder();
        NEXT_LINE_IS("lock");
        omp_set_lock(&lock);
    } else {
        omp_set_lock(&lock);
        hold();
    }
    omp_unset_lock(&lock);
}

/* The other thread runs the task at the barrier that follows. */
static TRACED void at_taskwait(void)
{
#pragma omp task
    hold();
    await_holder();
    NEXT_LINE_IS("taskwait");
#pragma omp taskwait
    sink = 3;
}

static TRACED void work(void)
{
    NEXT_LINE_IS("task at barrier");
    while (is_under_way) sink = 4;
}

/* The subject runs the task at the barrier that follows. */
static TRACED void give_work(void)
{
#pragma omp task
    work();
    outlast_episode();
}

static TRACED void at_end_of_region(void)
{
    int line = __LINE__ + 1;
#pragma omp parallel num_threads(2)
    if (omp_get_thread_num() == 0)
        begin_episode("end of region", __func__, line);
    else
        outlast_episode();
    sink = 5;
}

int main(void)
{
    omp_init_lock(&lock);
#pragma omp parallel num_threads(2)
    {
        int is_subject = omp_get_thread_num() == 1;
        at_barrier(is_subject);
        at_critical(is_subject);
#pragma omp barrier
        at_lock(is_subject);
#pragma omp barrier
        if (is_subject)
            at_taskwait();
#pragma omp barrier
        if (!is_subject)
            give_work();
    }
    at_end_of_region();
#pragma omp parallel num_threads(2)
    if (omp_get_thread_num() == 1)
        THEN_IDLE("idle");
    outlast_episode();
    print_episodes();
}
