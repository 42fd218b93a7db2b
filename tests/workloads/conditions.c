/* Runs each conditional jump of cases.h under all 32 settings of the flags that jumps read, and
 * prints those under which it was taken and those under which it was not. */

#include "assembly.h"
#include "workload.h"

#define CASE(it)                                                                  \
    ASSEMBLY(taken_##it, "mov eax, 1; ret");                                      \
    ASSEMBLY(jumps_##it, "push rdi; popfq; j" #it " taken_" #it "; mov eax, 0; ret"); \
    ASSEMBLY(passed_##it, "push rdi; popfq; j" #it " 1f; mov eax, 0; ret; 1: mov eax, 1; ret");
#include "cases.h"
#undef CASE

static void list(const char *name, long (*function)(long), long wanted)
{
    enum { CARRY = 1, PARITY = 4, ZERO = 0x40, SIGN = 0x80, OVERFLOW = 0x800 };
    static int lists;
    int items = 0;
    printf("%s\"%s\":[", comma(&lists), name);
    for (long flags = 0; flags < 2 * OVERFLOW; flags++)
        if (!(flags & ~(CARRY | PARITY | ZERO | SIGN | OVERFLOW)) && function(flags) == wanted)
            printf("%s[%ld]", comma(&items), flags);
    printf("]");
}

int main(void)
{
    printf("{");
#define CASE(it) list("taken_" #it, jumps_##it, 1), list("passed_" #it, passed_##it, 0);
#include "cases.h"
    puts("}");
    return 0;
}
