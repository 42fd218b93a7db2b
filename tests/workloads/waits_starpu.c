/* The main thread and the one worker of StarPU wait and work in each of its ways. */

#include <starpu.h>

#include "episodes.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static volatile int sink;
static int ends[2];

static void hold(void *buffers[], void *argument)
{
    outlast_episode();
}

static void work(void *buffers[], void *argument)
{
    NEXT_LINE_IS("task");
    while (is_under_way) sink = 1;
    NEXT_LINE_IS("mutex in task");
    pthread_mutex_lock(&mutex);
    NEXT_LINE_IS("read in task");
    sink = read(ends[0], (char[1]){0}, 1);
    THEN_IDLE("idle");
}

static struct starpu_codelet holder = {.cpu_funcs = {hold}}, worker = {.cpu_funcs = {work}};

int main(void)
{
    if (pipe(ends) || starpu_init(NULL))
        return 1;
    starpu_task_insert(&holder, 0);
    NEXT_LINE_IS("wait_for_all");
    starpu_task_wait_for_all();

    pthread_mutex_lock(&mutex);
    starpu_task_insert(&worker, 0);
    outlast_episode();
    outlast_episode(), pthread_mutex_unlock(&mutex);
    outlast_episode(), sink = write(ends[1], "", 1);
    outlast_episode();
    starpu_shutdown();
    print_episodes();
}
