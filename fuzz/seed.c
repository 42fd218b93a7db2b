/* A seed for the ELF target: each shape of code that the planner tells apart, in a few kB. */

#include <sys/sdt.h>

long stats[8];
void (*hook)(long);

__attribute__((cold, noinline)) void fail(const char *why) { stats[0] = (long)why; }

__attribute__((noinline)) long step(long n) __asm__("_ZN4pool4stepIlEEvT_");
long step(long n) {
    DTRACE_PROBE3(pool, step, n, stats[2], 7);
    if (n < 0) {
        fail("%ld");
        __builtin_trap();
    }
    return n + stats[n & 7];
}

long pick(long n) {
    switch (n) {
    case 0: return step(3) + 1;
    case 1: return stats[1];
    case 2: return step(n);
    case 3: return stats[3] * 5;
    case 4: return stats[4] - n;
    default: return 0;
    }
}

void run(void (*body)(long), long n) {
    while (n-- > 0)
        body(pick(n));
    hook(n);
}

static inline long twice(long n) { return step(n) * 2; }

void share(long n) {
#pragma omp parallel
    stats[5] = twice(n);
}
