/* Fibers that switch inside a function, and finish it on another thread. */

#include <pthread.h>
#include <stdlib.h>
#include <ucontext.h>

#include "workload.h"

enum { FIBERS = 20, STACK = 64 << 10 };

static ucontext_t fibers[FIBERS], scheduler;
static long entered[FIBERS], left[FIBERS];

TRACED void yields(int fiber)
{
    entered[fiber] = now_ns();
    swapcontext(&fibers[fiber], &scheduler);
    left[fiber] = now_ns();
}

static void *resume_all(void *unused)
{
    /* In the order in which they began, which no stack of calls would give. */
    for (int fiber = 0; fiber < FIBERS; fiber++)
        swapcontext(&scheduler, &fibers[fiber]);
    return unused;
}

int main(void)
{
    await_tracer();
    for (int fiber = 0; fiber < FIBERS; fiber++) {
        getcontext(&fibers[fiber]);
        fibers[fiber].uc_stack = (stack_t){.ss_sp = malloc(STACK), .ss_size = STACK};
        fibers[fiber].uc_link = &scheduler;
        makecontext(&fibers[fiber], (void (*)(void))yields, 1, fiber);
    }
    resume_all(NULL);
    pthread_t other;
    pthread_create(&other, NULL, resume_all, NULL);
    pthread_join(other, NULL);

    int items = 0;
    printf("[");
    for (int fiber = 0; fiber < FIBERS; fiber++)
        printf("%s[%ld,%ld]", comma(&items), entered[fiber], left[fiber]);
    puts("]");
    return 0;
}
