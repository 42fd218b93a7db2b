/* Calls generated functions, and prints for each call what went in, what came out, and when. */

#include <stdint.h>
#include <string.h>

#include "workload.h"

typedef long Function(long, char *, long, long, long, long, long, long);

/* A side door leads into the middle of its function, and so is no call of it. */
extern const struct { Function *function, *side_door; } functions[];

char text[16];
long turns, left_by_pointer;
static long first, last;

/* A span must hold every moment at which its function called this. */
long note_time(long result)
{
    last = now_ns();
    first = first ? first : last;
    return result;
}

/* Small numbers as often as large ones, so that comparisons go both ways. */
static long any(void)
{
    static uint64_t state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return state >> 63 ? (long)(state >> 40) % 5 - 1 : (long)(state ^ state << 29);
}

int main(void)
{
    int items = 0;
    printf("[");
    for (int n = 0; functions[n].function; n++)
        for (int round = 0; round < 8; round++) {
            long a = any(), c = any(), d = any(), e = any(), f = any(), g = any(), h = any();
            uint32_t word;
            if (functions[n].side_door)
                functions[n].side_door(a, text, c, d, e, f, g, h);
            sprintf(text, "text%08x", (unsigned)any());
            memcpy(&word, text + 4, sizeof word);
            printf("%s{\"function\":%d,\"values\":[%ld,\"%s\",%d,%u,%ld,%d,%ld,%u,%u,%ld],", comma(&items),
                   n, a, text, (int)c, (uint8_t)d, e, (int16_t)f, g, (unsigned)h, word, c);
            first = last = left_by_pointer = 0;
            long before = now_ns(), result = functions[n].function(a, text, c, d, e, f, g, h);
            printf("\"result\":%ld,\"before\":%ld,\"first\":%ld,\"last\":%ld,\"after\":%ld,\"left_by_pointer\":%s}",
                   result, before, first, last, now_ns(), left_by_pointer ? "true" : "false");
        }
    puts("]");
    return 0;
}
