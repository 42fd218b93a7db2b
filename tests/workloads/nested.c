/* A task that is running when the tracer comes, then a 10 ms task with a 1 ms task inside, and one
 * that suspends twice. It prints the bounds that its own clock puts on each. */

#include <tracer_sdk.h>

#include "workload.h"

enum { MS = 1000000, PARTIAL = 1, OUTER, INNER, PAUSING };

/* The tracer reads its clock between the two readings around each mark. */
struct bounds {
    long least, most;
};

#define BEGIN(time, mark) (time.most -= now_ns(), ({ mark; }), time.least -= now_ns())
#define END(time, mark) (time.least += now_ns(), ({ mark; }), time.most += now_ns())

int main(void)
{
    struct bounds outer = {0}, inner = {0}, pausing = {0};
    tracer_task_start(PARTIAL, "partial", 0);
    await_tracer();
    tracer_task_end(PARTIAL);

    BEGIN(outer, tracer_task_start(OUTER, "outer", 0));
    spin(4 * MS);
    BEGIN(inner, tracer_task_start(INNER, "inner", 0));
    spin(MS);
    END(inner, tracer_task_end(INNER));
    spin(5 * MS);
    END(outer, tracer_task_end(OUTER));

    BEGIN(pausing, tracer_task_start(PAUSING, "pausing", 0));
    for (int pause = 0; pause < 2; pause++) {
        spin(MS);
        END(pausing, tracer_task_suspend(PAUSING));
        spin(5 * MS);
        BEGIN(pausing, tracer_task_resume(PAUSING, 0));
    }
    spin(MS);
    END(pausing, tracer_task_end(PAUSING));

    printf("{\"outer\":[%ld,%ld],\"inner\":[%ld,%ld],\"pausing\":[%ld,%ld]}\n", outer.least,
           outer.most, inner.least, inner.most, pausing.least, pausing.most);
    return 0;
}
