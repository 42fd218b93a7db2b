/* Fires a USDT probe, if its semaphore is up. IN_BSS and IN_DATA put that elsewhere than usual.
 * With LIBRARY there is no main, and with LOADER nothing else. Usage: semaphore [exec] */

#include <dlfcn.h>
#include <unistd.h>

#include "workload.h"

#ifndef LOADER

#define _SDT_HAS_SEMAPHORES 1
#include <sys/sdt.h>

#if defined IN_DATA
__attribute__((section(".data")))
#elif !defined IN_BSS
__attribute__((section(".probes")))
#endif
volatile unsigned short app_tick_semaphore __attribute__((visibility("hidden")));

TRACED void tick(long number)
{
    if (app_tick_semaphore)
        STAP_PROBE1(app, tick, number);
}

#endif
#ifndef LIBRARY

int main(int argc, char **argv)
{
#ifdef LOADER
    void (*tick)(long) = dlsym(dlopen("./libtick.so", RTLD_NOW), "tick");
#endif
    long calls = 0;
    if (argc > 1)
        execl(argv[0], argv[0], NULL);
    await_tracer();
    for (; calls < 100; calls++)
        tick(calls);
    printf("{\"app:tick\":%ld,\"tick\":%ld}\n", calls, calls);
    return 0;
}

#endif
