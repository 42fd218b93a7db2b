/* Maps the page of one of its two functions anew, before the tracer comes.
 * Usage: remapped writable|shared|copied */

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "workload.h"

enum { PAGE = 4096 };

extern char __executable_start[];
void step_moved(void);

/* It has its page to itself. */
__asm__(".pushsection .text.moved, \"ax\"; .balign 4096; .globl step_moved; .type step_moved, @function\n"
        "step_moved: nop; ret; .size step_moved, 2; .balign 4096; .popsection");

TRACED void step_stays(void) { step_moved(); }

int main(int argc, char **argv)
{
    char *page = (char *)step_moved, copy[PAGE];
    int file = open("/proc/self/exe", O_RDONLY), protection = PROT_READ | PROT_EXEC;
    if (!strcmp(argv[1], "writable")) {
        mprotect(page, PAGE, protection | PROT_WRITE);
    } else if (!strcmp(argv[1], "shared")) {
        mmap(page, PAGE, protection, MAP_SHARED | MAP_FIXED, file, page - __executable_start);
    } else {
        memcpy(copy, page, PAGE);
        mmap(page, PAGE, protection | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
        memcpy(page, copy, PAGE);
        mprotect(page, PAGE, protection);
    }

    long calls = 0;
    await_tracer();
    for (; calls < 100; calls++)
        step_stays();
    printf("{\"step_stays\":%ld}\n", calls);
    return 0;
}
