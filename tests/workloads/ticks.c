/* Calls tick() COUNT times once the tracer is there, and then waits for a signal if told to.
 * Usage: ticks COUNT [stay] */

#include <stdlib.h>
#include <unistd.h>

#include "workload.h"

__attribute__((noinline)) void tick(long number)
{
    __asm__ volatile("" : : "r"(number));
}

int main(int argc, char **argv)
{
    long count = atol(argv[1]);
    await_tracer();
    for (long number = 0; number < count; number++)
        tick(number);
    printf("{\"ticks\":%ld,\"uid\":%d,\"home\":\"%s\"}\n", count, getuid(), getenv("HOME"));
    fflush(stdout);
    if (argc > 2)
        pause();
    return 0;
}
