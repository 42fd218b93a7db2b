/* Tasks with `depend` clauses. The first argument names a graph, and the second the runtime. Each
 * task passes its name to `work`, and the program lists the edges between those names. */

#include <omp.h>
#include <string.h>

#include "workload.h"

#define SIDE 6
#define LINKS 300

static int a, b, c, many[40], cells[SIDE + 1][SIDE + 1];
static char names[LINKS][16], edges[LINKS * 32];
static int edge_count;
static long tasks;

TRACED static void work(const char *name)
{
    __atomic_add_fetch(&tasks, name != NULL, __ATOMIC_RELAXED);
    spin(100000);
}

static void edge(const char *before, const char *after)
{
    sprintf(edges + strlen(edges), "%s\"%s > %s\"", comma(&edge_count), before, after);
}

static const char *numbered(int n)
{
    sprintf(names[n], "task %d", n);
    return names[n];
}

#define PRAGMA(text) _Pragma(#text)
#define TASK(name, clauses) PRAGMA(omp task clauses) work(name)

/* Its children use the same address as its siblings, which does not order them with those. */
static void parent(const char *name, const char *writer, const char *reader)
{
    edge(writer, reader);
#pragma omp task
    {
        work(name);
        TASK(writer, depend(out: a));
        TASK(reader, depend(in: a));
#pragma omp taskwait
    }
}

static void clauses(const char *runtime)
{
    TASK("source", depend(out: a, b));
    TASK("left", depend(in: a) depend(out: c));
    edge("source", "left");
    TASK("right", depend(in: a, b));
    edge("source", "right");
    TASK("alone", );
    parent("mother", "her writer", "her reader");
    parent("father", "his writer", "his reader");
    TASK("undeferred", depend(inout: a) if(0));
    edge("left", "undeferred");
    edge("right", "undeferred");
    TASK("twice", depend(in: a, c) depend(out: c));
    edge("undeferred", "twice");
    edge("left", "twice");
    TASK("one turn", depend(mutexinoutset: c));
    edge("twice", "one turn");
    TASK("other turn", depend(mutexinoutset: c));
    TASK("sink", depend(in: c));
    edge("other turn", "sink");
    /* libgomp gives the turns in order, and libomp in either. */
    if (!strcmp(runtime, "libgomp")) {
        edge("one turn", "other turn");
    } else {
        edge("twice", "other turn");
        edge("one turn", "sink");
    }
#pragma omp taskwait depend(in: c)
}

static void wavefront(void)
{
    for (int n = 0; n < SIDE * SIDE; n++) {
        int i = n / SIDE + 1, j = n % SIDE + 1;
        const char *name = numbered(n);
        TASK(name, depend(in: cells[i - 1][j], cells[i][j - 1]) depend(out: cells[i][j]));
        if (i > 1)
            edge(names[n - SIDE], name);
        if (j > 1)
            edge(names[n - 1], name);
    }
}

/* It is long enough for libgomp to stop deferring its tasks. */
static void chain(void)
{
    for (int n = 0; n < LINKS; n++) {
        const char *name = numbered(n);
        TASK(name, depend(inout: a));
        if (n > 0)
            edge(names[n - 1], name);
    }
}

static void wide(int width)
{
    TASK("wide", depend(iterator(i = 0 : width), out: many[i]));
    TASK("first", depend(in: many[0]));
    edge("wide", "first");
    TASK("last", depend(in: many[width - 1]));
    edge("wide", "last");
}

static void object(void)
{
    omp_depend_t write;
#pragma omp depobj(write) depend(out: a)
    TASK("writer", depend(depobj: write));
    TASK("reader", depend(in: a));
    edge("writer", "reader");
#pragma omp taskwait
}

int main(int argc, char **argv)
{
    const char *mode = argc > 2 ? argv[1] : "";
    await_tracer();
#pragma omp parallel num_threads(2)
#pragma omp single
    {
        if (!strcmp(mode, "clauses"))
            clauses(argv[2]);
        else if (!strcmp(mode, "wavefront"))
            wavefront();
        else if (!strcmp(mode, "chain"))
            chain();
        else if (!strcmp(mode, "wide"))
            wide(7);
        else if (!strcmp(mode, "too-wide"))
            wide(40);
        else if (!strcmp(mode, "object"))
            object();
        else {
            TASK("alone", );
        }
    }
    printf("{\"tasks\": %ld, \"edges\": [%s]}\n", tasks, edges);
}
