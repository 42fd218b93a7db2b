/* Prints the time of one step in nanoseconds: elapsed for `compute`, and else on the CPU.
 * Usage: switches compute | yield | futex
 * A step is a million multiplications, or a switch between two threads of one CPU, which yield or
 * sleep. */

#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <string.h>
#include <sys/resource.h>

#include "../workloads/workload.h"

enum { TURNS = 300000, BLOCKS = 2000 };

static sem_t turns[2];
static int sleeps;

static void *take_turns(void *side)
{
    for (int turn = 0; turn < TURNS; turn++) {
        if (sleeps) {
            sem_wait(&turns[side != NULL]);
            sem_post(&turns[side == NULL]);
        } else {
            sched_yield();
        }
    }
    return NULL;
}

/* Each multiplication waits for the last, so that the pace depends on little but the clock. */
static long compute(void)
{
    unsigned long value = 1;
    for (long step = 0; step < BLOCKS * 1000000L; step++) {
        value *= value;
        __asm__ volatile("" : "+r"(value));
    }
    return BLOCKS;
}

/* The kernel's own count, since a thread that yields may keep its CPU. */
static long switches(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_nvcsw + usage.ru_nivcsw;
}

static long alternate(void)
{
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    CPU_SET(sched_getcpu(), &cpus);
    sched_setaffinity(0, sizeof cpus, &cpus);
    sem_init(&turns[0], 0, 1);
    sem_init(&turns[1], 0, 0);
    long before = switches();
    pthread_t other;
    pthread_create(&other, NULL, take_turns, &other);
    take_turns(NULL);
    pthread_join(other, NULL);
    return switches() - before;
}

int main(int argc, char **argv)
{
    sleeps = strcmp(argv[1], "futex") == 0;
    int computes = strcmp(argv[1], "compute") == 0;
    long start_ns = now_ns(), steps = computes ? compute() : alternate();
    double ns = computes ? now_ns() - start_ns : clock() * 1e9 / CLOCKS_PER_SEC;
    printf("result %f %ld\n", ns / steps, steps);
}
