/* Makes the same marks as sdk/examples/marks.rs. It is valid C and C++. */

#include <stdio.h>
#include <tracer_sdk.h>

static void run_round(int round)
{
    const uint64_t first = 0xa0, second = 0xb0;
    /* Nothing but the mark reads this. */
    char name[] = "load";
    tracer_task_submit(first, name, -3);
    tracer_task_submit(second, NULL, round);
    tracer_dependency(first, second, 1);
    tracer_tag(7, first);
    tracer_tag_dependency(7, 8);
    tracer_task_ready(first);
    tracer_steal(0, 1, first);
    tracer_task_start(first, NULL, 0);
    tracer_task_suspend(first);
    tracer_task_resume(first, 0);
    tracer_task_end(first);
    tracer_task_done(first);
    tracer_tag_done(7);

    tracer_state_begin("fetch");
    tracer_copy(0, 1, 100);
    tracer_copy_begin(1, 0, (uint64_t)1 << 40, 5);
    tracer_copy_end(5);
    tracer_state_end("fetch");
    tracer_message(0, 1, 30);
    tracer_message_send(1, 0, 40, 6);
    tracer_message_receive(6);

    tracer_region_begin("round");
    tracer_event("checkpoint", -round);
    tracer_counter("depth", round);
    tracer_region_end("round");
}

int main(void)
{
    int rounds = 0;
    tracer_node(0, "host", NULL, TRACER_UNKNOWN);
    tracer_node(1, NULL, "GPU", 2);
    tracer_worker_start(1, "other", NULL, TRACER_UNKNOWN, TRACER_UNKNOWN, TRACER_UNKNOWN);
    tracer_worker_start(0, NULL, "CPU", 4, 1, 3);
    while (rounds < 10)
        run_round(rounds++);
    printf("{\"rounds\":%d}\n", rounds);
    return 0;
}
