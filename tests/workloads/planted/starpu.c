#include <pthread.h>
#include <starpu.h>
#include <stdlib.h>

#include "planted.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void run_task(void *buffers[], void *argument)
{
    /* The healthy twin runs for long enough that StarPU's own start is a small part of it. */
    if (!is_sick)
        work(30 * MS);
    else if (IS("serial"))
        work(4 * MS);
    else if (IS("tiny"))
        steps(TINY_STEPS);
    else if (IS("sleep")) {
        work(7 * MS);
        NAP(7 * MS);
    } else if (IS("lock")) {
        work(MS / 10);
        HERE, pthread_mutex_lock(&lock);
        work(8 * MS);
        pthread_mutex_unlock(&lock);
    } else
        work(10 * MS);
}

int main(int argc, char **argv)
{
    static int link;
    starpu_data_handle_t handle;
    begin(argv);
    int is_chain = IS("chain") && is_sick;
    struct starpu_codelet codelet = {
        .cpu_funcs = {run_task}, .nbuffers = is_chain, .modes = {STARPU_RW}, .name = "planted"};
    setenv("STARPU_NCPU", IS("crowd") && is_sick ? "4" : "2", 1);
    if (starpu_init(NULL))
        return 1;
    starpu_variable_data_register(&handle, STARPU_MAIN_RAM, (uintptr_t)&link, sizeof link);
    if (IS("serial") && is_sick) {
        /* Idle workers would spin, and take this thread's CPU, which is a second cause. */
        starpu_pause();
        work(600 * MS);
        starpu_resume();
    }
    for (int i = 0; i < (IS("tiny") && is_sick ? TINY_TASKS : 100); i++) {
        struct starpu_task *task = starpu_task_create();
        task->cl = &codelet;
        task->handles[0] = handle;
        if (starpu_task_submit(task))
            return 1;
    }
    starpu_task_wait_for_all();
    starpu_data_unregister(handle);
    starpu_shutdown();
    return end();
}
