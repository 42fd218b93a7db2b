/* A StarPU job that runs chains of tasks until its standard input closes, and checks its result
 * against the same steps done without StarPU. */

#include <poll.h>
#include <starpu.h>

#include "workload.h"

enum { CHAINS = 4, STEPS_A_ROUND = 50 };

static unsigned long next(unsigned long value)
{
    return value * 6364136223846793005ul + 1442695040888963407ul;
}

static void advance(void *buffers[], void *argument)
{
    unsigned long *value = (unsigned long *)STARPU_VARIABLE_GET_PTR(buffers[0]);
    (void)argument;
    spin(20000);
    *value = next(*value);
}

int main(void)
{
    static struct starpu_codelet codelet = {
        .cpu_funcs = {advance}, .name = "advance", .nbuffers = 1, .modes = {STARPU_RW},
    };
    unsigned long values[CHAINS] = {0}, expected = 0;
    starpu_data_handle_t handles[CHAINS];
    long tasks = 0;
    int wrong = 0;
    if (starpu_init(NULL) != 0)
        return 2;
    for (int i = 0; i < CHAINS; i++)
        starpu_variable_data_register(&handles[i], STARPU_MAIN_RAM, (uintptr_t)&values[i], sizeof *values);
    puts("ready");
    fflush(stdout);

    while (poll(&(struct pollfd){.fd = 0, .events = POLLIN}, 1, 0) == 0) {
        for (int step = 0; step < STEPS_A_ROUND; step++, expected = next(expected))
            for (int i = 0; i < CHAINS; i++, tasks++)
                wrong += starpu_task_insert(&codelet, STARPU_RW, handles[i], 0) != 0;
        starpu_task_wait_for_all();
    }
    for (int i = 0; i < CHAINS; i++) {
        starpu_data_unregister(handles[i]);
        wrong += values[i] != expected;
    }
    printf("{\"tasks\":%ld,\"wrong\":%d}\n", tasks, wrong);
    starpu_shutdown();
    return 0;
}
