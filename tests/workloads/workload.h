/* What the workloads share. Each prints its own counts as JSON on its last line. */

#ifndef WORKLOAD_H
#define WORKLOAD_H

#include <stdio.h>
#include <time.h>

static inline long now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000L + now.tv_nsec;
}

/* Returns how long it really took, which is more if the thread was preempted. */
static inline long spin(long ns)
{
    long start = now_ns(), elapsed;
    while ((elapsed = now_ns() - start) < ns)
        ;
    return elapsed;
}

/* Gives a tracer the chance to attach: returns when standard input closes. */
static inline void await_tracer(void)
{
    puts("ready");
    fflush(stdout);
    while (getchar() != EOF)
        ;
}

/* Returns when the test sends a line, or closes standard input. */
static inline void await_nudge(const char *announcement)
{
    puts(announcement);
    fflush(stdout);
    for (int c = 0; c != '\n' && c != EOF;)
        c = getchar();
}

/* A function that is really called, with the arguments that it declares. */
#ifdef __clang__
#define TRACED __attribute__((noinline, used))
#else
#define TRACED __attribute__((noipa))
#endif

/* Put before each item of a JSON list. */
static inline const char *comma(int *items)
{
    return (*items)++ ? "," : "";
}

#endif
