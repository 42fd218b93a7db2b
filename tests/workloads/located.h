/* Lets a workload say where its own tasks, regions and spans are. */

#ifndef LOCATED_H
#define LOCATED_H

#include "workload.h"

static char places[4096];
static int place_bytes, place_count;

/* Notes that something of `function` is on `line`. Only one thread may call it at a time. */
static inline void note(const char *function, int line)
{
    place_bytes += snprintf(places + place_bytes, sizeof places - place_bytes, "%s[\"%s\", %d]",
                            comma(&place_count), function, line);
}

/* Goes on the line before a pragma or a lambda. */
#define NEXT_LINE() note(__func__, __LINE__ + 1)

static inline void print_places(void)
{
    printf("[%s]\n", places);
}

#endif
