/* OpenMP constructs that are easy to miscount. It counts its tasks, and each thread's parts of
 * regions. Usage: openmp_kinds MODE */

#include <omp.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "workload.h"

static long tasks, regions;

static void count(long *counter, int sleep_us)
{
    __atomic_add_fetch(counter, 1, __ATOMIC_RELAXED);
    usleep(sleep_us);
}

/* Outside a region nothing is queued, so each part of a task runs inside the part before it. */
static void untied(void)
{
    for (int i = 0; i < 100; i++) {
#pragma omp task untied
        {
            count(&tasks, 50);
#pragma omp taskyield
#pragma omp task
            count(&tasks, 50);
#pragma omp taskwait
        }
    }
}

static void taskloop(void)
{
#pragma omp taskloop num_tasks(400)
    for (int i = 0; i < 400; i++)
        count(&tasks, 50);
}

/* Each group is cancelled with tasks in its queue, and while more are being made. */
static void cancel(void)
{
    for (int group = 0; group < 20; group++) {
#pragma omp taskgroup
        for (int i = 0; i < 100; i++) {
#pragma omp task
            {
                count(&tasks, i < 2 * (group % 5) ? 50 : 0);
#pragma omp cancel taskgroup if (i >= 2 * (group % 5))
            }
        }
    }
}

static void loops(void)
{
#pragma omp parallel
    {
        count(&regions, 1000);
#pragma omp for schedule(dynamic)
        for (int i = 0; i < 4; i++)
            usleep(1000);
        usleep(1);
    }
    /* GCC starts this one by another function. No thread can take two turns. */
    static int arrived;
#pragma omp parallel for schedule(dynamic)
    for (int i = 0; i < 2; i++) {
        count(&regions, 1000);
        __atomic_add_fetch(&arrived, 1, __ATOMIC_RELAXED);
        while (__atomic_load_n(&arrived, __ATOMIC_RELAXED) < 2)
            usleep(100);
    }
}

static void nested(void)
{
    omp_set_max_active_levels(2);
    for (int step = 0; step < 10; step++) {
#pragma omp parallel
        {
            count(&regions, 0);
#pragma omp parallel
            count(&regions, 20000);
        }
    }
}

/* The tracer comes while one region is open, and sees only the barriers or the regions inside it. */
static void open_region(int has_regions, int is_left)
{
    static int arrived, is_traced;
#pragma omp parallel
    {
        /* The last to arrive waits for the tracer. A barrier here would give the region away. */
        if (__atomic_add_fetch(&arrived, 1, __ATOMIC_RELAXED) == 2) {
            await_tracer();
            __atomic_store_n(&is_traced, 1, __ATOMIC_RELAXED);
        }
        while (!__atomic_load_n(&is_traced, __ATOMIC_RELAXED))
            usleep(1000);
        for (int step = 0; step < 3; step++) {
            usleep(20000);
            if (has_regions) {
#pragma omp parallel
                count(&regions, 0);
            } else {
#pragma omp barrier
            }
        }
#pragma omp barrier
#pragma omp single
        if (!is_left) {
            printf("{\"regions\":%ld}\n", regions);
            fflush(stdout);
            _exit(0);
        }
    }
}

/* A thread of the program's own calls through a pointer, just as those of a team do. */
static void *bystander(void *function)
{
    ((void (*)(long *, int))function)(&(long){0}, 0);
    return NULL;
}

int main(int argc, char **argv)
{
    if (argc != 2)
        return 2;
    const char *mode = argv[1];
    pthread_t thread;
    pthread_create(&thread, NULL, bystander, count);
    pthread_join(thread, NULL);
    omp_set_num_threads(2);
    int is_open = strncmp(mode, "open", 4) == 0;
    if (!is_open)
        await_tracer();

    if (is_open) {
        open_region(strstr(mode, "regions") != NULL, strstr(mode, "left") != NULL);
    } else if (strcmp(mode, "loops") == 0) {
        loops();
    } else if (strcmp(mode, "nested") == 0) {
        nested();
    } else {
#pragma omp parallel
        {
            count(&regions, 0);
#pragma omp single
            (strcmp(mode, "untied") == 0 ? untied : strcmp(mode, "cancel") == 0 ? cancel : taskloop)();
        }
        if (strcmp(mode, "untied") == 0)
            untied();
    }
    printf("{\"tasks\":%ld,\"regions\":%ld}\n", tasks, regions);
}
