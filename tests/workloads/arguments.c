/* Passes known values to functions and to USDT probes, and prints what each name should show. */

#define _SDT_HAS_SEMAPHORES 1
#include <fcntl.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sdt.h>

#include "assembly.h"
#include "workload.h"

#define SEMAPHORE(name) volatile unsigned short test_##name##_semaphore __attribute__((section(".probes")))
SEMAPHORE(guarded); SEMAPHORE(inlined); SEMAPHORE(typed); SEMAPHORE(none);
SEMAPHORE(registers); SEMAPHORE(memory); SEMAPHORE(constants); SEMAPHORE(unreadable); SEMAPHORE(dead);

int table[12] = {-1, -2, -3, -4, -5, -6, -7, -8, -9, -10, -11, -12};
__thread int local = -77;
static volatile long sink;

TRACED void many(int8_t a, uint16_t b, int c, long d, const char *e, unsigned long f, int g,
                 const char *h, double in_register, long i)
{
    sink = a + b + c + d + *e + f + g + *h + (long)in_register + i;
}

/* Its first act changes its argument. */
ASSEMBLY(overwrites, "mov byte ptr [rdi+1], 0; push rbx; pop rbx; ret");

TRACED void named(const char *name) { sink = (long)name; }

static inline __attribute__((always_inline)) void inlined(long site) { STAP_PROBE1(test, inlined, site); }

/* Nothing calls it, so a linker may discard its code and keep its note. */
void dead(void)
{
    sink = 1;
    STAP_PROBE(test, dead);
}

static void operand_forms(void)
{
    __asm__ volatile("mov $-2, %%rbx; mov $-3, %%rdi; mov $-4, %%r15; mov $-5, %%r13; mov $-6, %%rcx\n"
                     "mov $0x3fc00000, %%edx; movabs $0x4004000000000000, %%rsi\n"
                     STAP_PROBE_ASM(test, registers, 8@%%rbx -4@%%ebx 1@%%dil -1@%%r15b -2@%%r13w 1@%%cl 4f@%%edx 8f@%%rsi)
                     ::: "rbx", "rdi", "r15", "r13", "rcx", "rdx", "rsi");
    __asm__ volatile("lea table(%%rip), %%r12; lea 88(%%r12), %%rbx; mov %%r12, %%r13; mov %%r12, %%r8\n"
                     "mov $3, %%r9d; movl $-99, -112(%%rsp); movabs $0x4004000000000000, %%rax; mov %%rax, -104(%%rsp)\n"
                     STAP_PROBE_ASM(test, memory, 4@(%%r12) 4@0(%%r13) -4@-80(%%rbx) -4@(%%r8,%%r9,4) -4@-112(%%rsp)
                                    8f@-104(%%rsp) -4@table(%%rip) -4@40+table(%%rip) -4@%%fs:local@tpoff)
                     ::: "rax", "rbx", "r12", "r13", "r8", "r9", "memory");
    __asm__ volatile(STAP_PROBE_ASM(test, constants, -4@$-1 4@$-1 1@$0) :);
    __asm__ volatile("mov $0x10000, %%eax\n" STAP_PROBE_ASM(test, unreadable, 8@(%%rax) 8f@%%xmm0 -4@$7) ::: "rax");
    STAP_PROBE(test, none);
}

int main(int argc, char **argv)
{
    if (argc > 1 && !strcmp(argv[1], "semaphore")) {
        for (char line[32]; !feof(stdin); await_nudge(line))
            sprintf(line, "semaphore %d", test_guarded_semaphore);
        if (test_guarded_semaphore)
            STAP_PROBE(test, guarded);
        return 0;
    }
    const char *untouched = mmap(NULL, 4096, PROT_READ, MAP_PRIVATE, open("name.txt", O_RDONLY), 0);
    await_tracer();
    many(-1, 65535, -3, -4000000000, "five", -1ul, -7, "eight", 9.5, 10);
    named(untouched);
    overwrites((long)(char[]){"whole"});
    inlined(1), inlined(2), inlined(3);
    STAP_PROBE4(test, typed, (short)(sink * 0 - 5), (unsigned char)200, table[argc], 1ul << 40);
    operand_forms();
    puts("{\"many\":[[-1,65535,-3,-4000000000,\"five\",18446744073709551615,-7,\"eight\",null,10]],"
         "\"overwrites\":[[\"whole\"]],"
         "\"test:inlined\":[[1],[2],[3]],\"test:typed\":[[-5,200,-2,1099511627776]],\"test:none\":[[]],"
         "\"test:registers\":[[18446744073709551614,-2,253,-4,-5,250,1.5,2.5]],"
         "\"test:memory\":[[4294967295,4294967295,-3,-4,-99,2.5,-1,-11,-77]],"
         "\"test:constants\":[[-1,4294967295,0]],\"test:unreadable\":[[null,null,7]]}");
    return 0;
}
