/* Functions that leave in every way that a compiler arranges. All are named shape_*. */

#include <stdlib.h>
#include <unistd.h>

#include "workload.h"

static volatile long sink, splits, colds, tails, targets, depths, switches, libraries;

static TRACED __attribute__((cold)) void complain(long number) { sink = number; }

TRACED long shape_cold(long number)
{
    colds++;
    if (number % 7 == 0) {
        complain(number);
        complain(sink + 1);
        return sink * 3;
    }
    return number + 1;
}

/* gcc keeps the test in the function, and moves the rest to shape_split.part.0. */
#define TEN(it) it it it it it it it it it it
long shape_split(long number)
{
    splits++;
    if (__builtin_expect(number % 4 != 0, 1))
        return 0;
    TEN(complain(number + sink); sink = spin(0);)
    return sink;
}

/* Never run: it gives gcc a reason to split. */
long inlines_the_head(long number) { return shape_split(number) + shape_split(number + sink); }

TRACED long shape_target(long number) { return targets++ + number; }

TRACED long shape_tail(long number)
{
    tails++;
    return number % 2 ? shape_target(number) : shape_cold(number);
}

TRACED long shape_library(const char *text)
{
    libraries++;
    return strtol(text, NULL, 10);
}

TRACED long shape_switch(long number)
{
    switches++;
    switch (number % 8) {
    case 0: return sink + 3;
    case 1: return shape_target(number);
    case 2: sink = 5; /* fall through */
    case 3: return sink * number;
    case 4: complain(number); return 9;
    case 5: return sink ^ 77;
    default: return 0;
    }
}

TRACED long shape_recursive(long depth)
{
    depths++;
    if (depth > 1)
        sink = shape_recursive(depth - 1);
    return sink;
}

TRACED int shape_sleeps(void) { return usleep(20000); }

int main(void)
{
    long (*volatile split)(long) = shape_split;
    await_tracer();
    for (long number = 0; number < 100; number++)
        sink = shape_cold(number) + split(number) + shape_tail(number) + shape_switch(number) +
               shape_library("12");
    shape_recursive(200);
    shape_sleeps();
    printf("{\"shape_cold\":%ld,\"shape_split\":%ld,\"shape_tail\":%ld,\"shape_target\":%ld,"
           "\"shape_switch\":%ld,\"shape_library\":%ld,\"shape_recursive\":%ld,\"shape_sleeps\":1}\n",
           colds, splits, tails, targets, switches, libraries, depths);
    return 0;
}
