/* Submits tasks and then runs them, and prints the time of one in nanoseconds.
 * Usage: tasks COUNT SPIN_NS */

#include <starpu.h>
#include <stdlib.h>

#include "../workloads/workload.h"

static long spin_ns;

static void body(void *buffers[], void *argument)
{
    (void)buffers, (void)argument;
    if (spin_ns)
        spin(spin_ns);
}

int main(int argc, char **argv)
{
    static struct starpu_codelet codelet = {.cpu_funcs = {body}, .name = "work"};
    if (argc != 3 || starpu_init(NULL) != 0)
        return 2;
    long count = atol(argv[1]);
    spin_ns = atol(argv[2]);
    starpu_pause();
    await_tracer();

    /* One after the other, so that what a tracer adds to either is not hidden behind the other. */
    long start = now_ns();
    for (long i = 0; i < count; i++)
        if (starpu_task_insert(&codelet, 0) != 0)
            return 1;
    starpu_resume();
    starpu_task_wait_for_all();
    printf("result %f %ld\n", (double)(now_ns() - start) / count, count);
    starpu_shutdown();
}
