/* An OpenMP program that counts its tasks, and which thread made and ran each. Usage: openmp MODE */

#define _GNU_SOURCE
#include <omp.h>
#include <string.h>
#include <unistd.h>

#include "workload.h"

enum { THREADS = 3 };

static long tasks, moved[THREADS][THREADS];
static int thread_ids[THREADS];

/* The number by which the tracer calls this thread. */
static int thread_id(void)
{
#ifdef __clang__
    extern int __kmpc_global_thread_num(void *);
    return __kmpc_global_thread_num(NULL);
#else
    return gettid();
#endif
}

static void count(int creator)
{
    int self = omp_get_thread_num();
    __atomic_add_fetch(&tasks, 1, __ATOMIC_RELAXED);
    moved[self][creator] += self != creator;
    spin(100000);
}

__attribute__((noinline)) void branch(int depth)
{
    int self = omp_get_thread_num();
    for (int side = 0; side < 2 && depth > 0; side++) {
#pragma omp task
        {
            count(self);
            branch(depth - 1);
        }
    }
#pragma omp taskwait
}

__attribute__((noinline)) void flat(void)
{
    int self = omp_get_thread_num();
    /* More than either runtime will queue, so some run at once. */
    for (int i = 0; i < 600; i++) {
#pragma omp task if (i % 100)
        count(self);
    }
#pragma omp taskloop num_tasks(20)
    for (int i = 0; i < 20; i++)
        count(self);
}

__attribute__((noinline)) void chain(void)
{
    int self = omp_get_thread_num(), link = 0;
    for (int i = 0; i < 50; i++) {
#pragma omp task depend(inout : link)
        count(self);
    }
#pragma omp taskwait
    (void)link;
}

int main(int argc, char **argv)
{
    if (argc != 2)
        return 2;
    omp_set_num_threads(THREADS);
#pragma omp parallel
    thread_ids[omp_get_thread_num()] = thread_id();
    await_tracer();

    if (strcmp(argv[1], "loop") == 0) {
#pragma omp parallel for schedule(static, 1)
        for (int i = 0; i < THREADS; i++)
            spin(i == 0 ? 60000000 : 1000000);
    } else {
#pragma omp parallel
#pragma omp single
        if (strcmp(argv[1], "chain") == 0) {
            chain();
        } else {
            flat();
            branch(7);
        }
    }

    int items = 0;
    printf("{\"tasks\":%ld,\"moved\":[", tasks);
    for (int to = 0; to < THREADS; to++)
        for (int from = 0; from < THREADS; from++)
            if (moved[to][from])
                printf("%s{\"to\":\"thread %d\",\"from\":\"thread %d\",\"count\":%ld}", comma(&items),
                       thread_ids[to], thread_ids[from], moved[to][from]);
    puts("]}");
}
