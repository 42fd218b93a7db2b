/* With LIBRARY, two versions of `versioned` and an alias. Without, a program that calls all three. */

#include <string.h>

#include "workload.h"

#ifdef LIBRARY

TRACED long first(long number) { return number + 1; }
TRACED long second(long number) { return number + 2; }
long versioned_alias(long) __attribute__((alias("second")));
__asm__(".symver first, versioned@V1\n.symver second, versioned@@V2");

#else

long old(long), versioned(long), versioned_alias(long);
__asm__(".symver old, versioned@V1");

int main(void)
{
    long calls = 0;
    await_tracer();
    for (; calls < 300; calls += 3)
        if (old(0) != 1 || versioned(0) != 2 || versioned_alias(0) != 2)
            return 1;
    printf("{\"versioned\":%ld}\n", calls);
    return 0;
}

#endif
