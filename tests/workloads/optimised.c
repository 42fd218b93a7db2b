/* Calls functions that the compiler inlines and the linker folds. Usage: optimised */

#include "workload.h"

static volatile long sink;

__attribute__((always_inline)) extern inline void inlined(long number) { sink -= number; }
TRACED void first(long number) { sink += number; }
TRACED void second(long number) { sink += number; }
TRACED void plain(long number) { sink ^= number; }

int main(void)
{
    long calls = 0;
    await_tracer();
    for (; calls < 50; calls++) {
        inlined(calls);
        first(calls);
        second(calls);
        plain(calls);
    }
    printf("{\"first or second (folded)\":%ld,\"plain\":%ld}\n", 2 * calls, calls);
    return 0;
}
