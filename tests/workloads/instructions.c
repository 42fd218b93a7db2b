/* Functions whose very instructions are the point. Each is called 100 times, and must give its
 * argument back. Usage: instructions ten|red-zone|vector|jumps|signals */

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>

#include "assembly.h"
#include "workload.h"

#define PLAIN(n) ASSEMBLY(ten_##n, "mov rax, rdi; ret")
PLAIN(0); PLAIN(1); PLAIN(2); PLAIN(3); PLAIN(4); PLAIN(5); PLAIN(7); PLAIN(8); PLAIN(9);
/* The kernel probes no instruction with a `lock` prefix. */
ASSEMBLY(ten_6, "lock inc qword ptr [rsp-8]; mov rax, rdi; ret");

/* All 128 bytes below the stack pointer hold the argument while the probes run. */
#define FILL "mov rcx, -16; 1: mov [rsp+rcx*8], rdi; inc rcx; jnz 1b;"
#define CHECK "mov rax, rdi; mov rcx, -16; 1: xor rax, [rsp+rcx*8]; inc rcx; jnz 1b; ret"
ASSEMBLY(fills, FILL "jmp zone_checks");
ASSEMBLY(zone_checks, CHECK);
ASSEMBLY(fills_for_nop, FILL "jmp zone_long_nop");
ASSEMBLY(zone_long_nop, ".byte 0x0f, 0x1f, 0x44, 0, 0; mov eax, 0;" CHECK);

/* Their opcodes are those of `jle`, `jmp` and `ret`, behind a prefix. */
#define LOAD(name) ASSEMBLY(loads_##name, "movq xmm0, rdi; pxor xmm1, xmm1; xor eax, eax; jmp vector_" #name)
LOAD(move); LOAD(or); LOAD(compare);
ASSEMBLY(vector_move, "vmovq rax, xmm0; ret");
ASSEMBLY(vector_or, "vpor xmm1, xmm0, xmm0; movq rax, xmm1; ret");
ASSEMBLY(vector_compare, "vcmpeqps xmm1, xmm1, xmm1; movq rax, xmm1; and rax, rdi; ret");

ASSEMBLY(jump_to_loop, "mov esi, 50; jmp loops");
ASSEMBLY(loops, "dec esi; jnz loops; mov rax, rdi; ret");
ASSEMBLY(jump_to_dispatch, "mov esi, 3; lea rdx, [rip+dispatches]; jmp rdx");
ASSEMBLY(dispatches, "dec esi; jz 1f; jmp rdx; 1: mov rax, rdi; ret");
ASSEMBLY(falls, "add rdi, 1");
ASSEMBLY(fallen_into, "lea rax, [rdi-1]; ret");
ASSEMBLY(in_handler, "mov rax, rdi; ret");

static volatile long handled;

static void handle(int signal) { handled += in_handler(signal) == signal; }

static void call(long (*function)(long))
{
    for (long number = 1; number <= 100; number++)
        if (function(number) != number)
            abort();
}

int main(int argc, char **argv)
{
    long (*ten[])(long) = {ten_0, ten_1, ten_2, ten_3, ten_4, ten_5, ten_6, ten_7, ten_8, ten_9};
    await_tracer();
    if (!strcmp(argv[argc - 1], "ten"))
        for (int i = 0; i < 10; i++)
            call(ten[i]);
    if (!strcmp(argv[argc - 1], "red-zone"))
        call(fills), call(fills_for_nop);
    if (!strcmp(argv[argc - 1], "vector"))
        call(loads_move), call(loads_or), call(loads_compare);
    if (!strcmp(argv[argc - 1], "jumps"))
        call(jump_to_loop), call(jump_to_dispatch), call(falls);
    if (!strcmp(argv[argc - 1], "signals")) {
        signal(SIGALRM, handle);
        setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
        call(jump_to_loop);
        signal(SIGALRM, SIG_IGN);
    }
    printf("{\"each\":100,\"handled\":%ld}\n", handled);
    return 0;
}
