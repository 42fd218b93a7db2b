/* A codelet with a name and one without, whose functions say where they are. */

#include <starpu.h>

#include "located.h"

static void factor(void *buffers[], void *argument) { note(__func__, __LINE__); }
static void update(void *buffers[], void *argument) { note(__func__, __LINE__); }

static struct starpu_codelet named = {.cpu_funcs = {factor}, .name = "potrf"};
static struct starpu_codelet nameless = {.cpu_func = update};

int main(void)
{
    if (starpu_init(NULL))
        return 1;
    starpu_task_insert(&named, 0);
    starpu_task_wait_for_all();
    starpu_task_insert(&nameless, 0);
    starpu_task_wait_for_all();
    starpu_shutdown();
    print_places();
}
