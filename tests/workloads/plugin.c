/* A library. With PADDING, its functions lie at other offsets. */

#include "workload.h"

#ifdef PADDING
__asm__(".text\n.fill 37, 1, 0xcc");
#endif

TRACED long plugin_work(long number)
{
    return number % 3 ? number : spin(0) * 0;
}

/* Ends in a jump into a library that was there before this one. */
TRACED long plugin_parse(const char *text)
{
    long strtol(const char *, char **, int);
    return strtol(text, NULL, 10);
}
