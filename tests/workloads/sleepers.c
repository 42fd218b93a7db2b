/* Graphs of sleeping tasks, which any machine can run at any width, on StarPU or on OpenMP.
 *
 * Usage: sleepers SHAPE [FACTOR]. The tasks named `heavy` are FACTOR times as fast. */

#include <stdlib.h>
#include <string.h>

#include "workload.h"

#define SIDE 5
#define MS 1000000L

static double factor = 1;
static char cells[SIDE + 1][SIDE + 1];

static void rest(long ns)
{
    nanosleep(&(struct timespec){.tv_nsec = ns}, NULL);
}

static void light(void)
{
    rest(30 * MS);
}

static void heavy(void)
{
    rest(80 * MS / factor);
}

#ifdef _OPENMP

static void submit(void (*body)(void), char *written, char *read, char *also_read)
{
    /* clang 14 crashes on a task that calls through a pointer. */
    int is_heavy = body == heavy;
#pragma omp task depend(inout : written[0]) depend(in : read[0], also_read[0])
    is_heavy ? heavy() : light();
}

static void wait_for_all(void)
{
#pragma omp taskwait
}

#else

#include <starpu.h>

static starpu_data_handle_t handles[sizeof cells];

static void call(void **buffers, void *body)
{
    ((void (*)(void))body)();
}

/* Idle workers spin, and on a small machine would keep the others from waking on time. */
static unsigned doze(void *unused)
{
    rest(MS / 5);
    return 1;
}

static struct starpu_codelet codelet = {
    .cpu_funcs = {call}, .nbuffers = 3, .modes = {STARPU_RW, STARPU_R, STARPU_R}};

static void submit(void (*body)(void), char *written, char *read, char *also_read)
{
    struct starpu_task *task = starpu_task_create();
    task->cl = &codelet;
    task->cl_arg = body;
    task->name = body == heavy ? "heavy" : "light";
    task->handles[0] = handles[written - *cells];
    task->handles[1] = handles[read - *cells];
    task->handles[2] = handles[also_read - *cells];
    if (starpu_task_submit(task))
        abort();
}

static void wait_for_all(void)
{
    starpu_task_wait_for_all();
}

#endif

/* Row 0 and column 0 are never written, so reading them ties a task to nothing. */
static void submit_alone(void (*body)(void), char *written)
{
    submit(body, written, &cells[0][0], &cells[0][1]);
}

static long run(const char *shape)
{
    long start = now_ns();
    if (!strcmp(shape, "chain"))
        for (int i = 0; i < 8; i++)
            submit_alone(i % 2 ? light : heavy, &cells[1][1]);
    if (!strcmp(shape, "wavefront"))
        for (int i = 1; i <= SIDE; i++)
            for (int j = 1; j <= SIDE; j++)
                submit(i == j ? heavy : light, &cells[i][j], &cells[i - 1][j], &cells[i][j - 1]);
    /* No edge leads from one phase to the next, and serial code lies between them. */
    if (!strcmp(shape, "fork-join"))
        for (int phase = 1; phase <= 3; phase++) {
            rest(40 * MS);
            if (phase == 1)
                start = now_ns();
            for (int i = 1; i <= SIDE; i++)
                submit_alone(i == 1 ? heavy : light, &cells[phase][i]);
            wait_for_all();
        }
    wait_for_all();
    return now_ns() - start;
}

int main(int argc, char **argv)
{
    long graph_ns;
    if (argc > 2)
        factor = atof(argv[2]);
#ifdef _OPENMP
#pragma omp parallel
#pragma omp single
    graph_ns = run(argv[1]);
#else
    if (starpu_init(NULL))
        return 1;
    starpu_progression_hook_register(doze, NULL);
    for (size_t i = 0; i < sizeof cells; i++)
        starpu_void_data_register(&handles[i]);
    graph_ns = run(argv[1]);
    for (size_t i = 0; i < sizeof cells; i++)
        starpu_data_unregister(handles[i]);
    starpu_shutdown();
#endif
    printf("{\"graph_ns\": %ld}\n", graph_ns);
}
