/* Marks a runtime's events for the tracer. C99 or C++, with gcc or clang; nothing to link.
 *
 * A mark is a USDT probe of the provider `tracer`: a 1-byte nop, and a note that says where its
 * arguments are. Off x86-64 Linux, or with TRACER_DISABLE defined, there is not even the nop.
 *
 * A task is any number that no other unfinished task has, such as its address. Workers and nodes
 * are numbered from 0, and TRACER_UNKNOWN stands for any number of that kind that is not known.
 * A string is read at the mark, and may be NULL.
 *
 * SPDX-License-Identifier: MIT OR Apache-2.0 */

#ifndef TRACER_SDK_H
#define TRACER_SDK_H

#include <stdint.h>

#define TRACER_UNKNOWN (-1)

#if defined(__x86_64__) && defined(__LP64__) && defined(__linux__) && !defined(TRACER_DISABLE)

/* The nop must stay 1 byte long: some kernels turn a probe on the 5-byte one into a call, which
 * overwrites the red zone. The clobber makes sure that a string is written before it is read. */
#define TRACER_MARK_(name, operands, ...)                                         \
    __asm__ __volatile__(                                                         \
        "990: nop\n"                                                              \
        ".pushsection .note.stapsdt, \"?\", \"note\"\n"                           \
        ".balign 4\n"                                                             \
        ".4byte 992f-991f, 994f-993f, 3\n"                                        \
        "991: .asciz \"stapsdt\"\n"                                               \
        "992: .balign 4\n"                                                        \
        "993: .8byte 990b, _.stapsdt.base, 0\n"                                   \
        ".asciz \"tracer\", \"" #name "\", \"" operands "\"\n"                    \
        "994: .balign 4\n"                                                        \
        ".popsection\n"                                                           \
        ".ifndef _.stapsdt.base\n"                                                \
        ".pushsection .stapsdt.base, \"aG\", \"progbits\", .stapsdt.base, comdat\n" \
        ".weak _.stapsdt.base\n"                                                  \
        ".hidden _.stapsdt.base\n"                                                \
        "_.stapsdt.base: .space 1\n"                                              \
        ".size _.stapsdt.base, 1\n"                                               \
        ".popsection\n"                                                           \
        ".endif\n"                                                                \
        :                                                                         \
        : __VA_ARGS__                                                             \
        : "memory")
/* Never in memory, because a stripped program has no symbols by which to find a variable. */
#define TRACER_ARG_(value) "nr"((int64_t)(value))
#define TRACER_INLINE_ static __inline__ __attribute__((always_inline, unused))

#else

#define TRACER_MARK_(name, operands, ...) (__VA_ARGS__)
#define TRACER_ARG_(value) (void)(value)
#define TRACER_INLINE_ static inline

#endif

#define TRACER_1_(name, a) TRACER_MARK_(name, "-8@%0", TRACER_ARG_(a))
#define TRACER_2_(name, a, b) TRACER_MARK_(name, "-8@%0 -8@%1", TRACER_ARG_(a), TRACER_ARG_(b))
#define TRACER_3_(name, a, b, c) \
    TRACER_MARK_(name, "-8@%0 -8@%1 -8@%2", TRACER_ARG_(a), TRACER_ARG_(b), TRACER_ARG_(c))
#define TRACER_4_(name, a, b, c, d)                                                               \
    TRACER_MARK_(name, "-8@%0 -8@%1 -8@%2 -8@%3", TRACER_ARG_(a), TRACER_ARG_(b), TRACER_ARG_(c), \
                 TRACER_ARG_(d))
#define TRACER_6_(name, a, b, c, d, e, f)                                                     \
    TRACER_MARK_(name, "-8@%0 -8@%1 -8@%2 -8@%3 -8@%4 -8@%5", TRACER_ARG_(a), TRACER_ARG_(b), \
                 TRACER_ARG_(c), TRACER_ARG_(d), TRACER_ARG_(e), TRACER_ARG_(f))

/* The calling thread is worker `id`: number `device` of its `kind`, such as "CPU", working on
 * memory `node` and bound to `cpu`. */
TRACER_INLINE_ void tracer_worker_start(int id, const char *name, const char *kind, int device,
                                        int node, int cpu)
{
    TRACER_6_(worker_start, id, name, kind, device, node, cpu);
}

/* Defines memory node `id`: number `device` of its `kind`, such as "RAM". */
TRACER_INLINE_ void tracer_node(int id, const char *name, const char *kind, int device)
{
    TRACER_4_(node, id, name, kind, device);
}

/* The application has handed `task` to the runtime. */
TRACER_INLINE_ void tracer_task_submit(uint64_t task, const char *name, int64_t priority)
{
    TRACER_3_(task_submit, task, name, priority);
}

/* `task` is about to enter a queue. Its wait runs from here. */
TRACER_INLINE_ void tracer_task_ready(uint64_t task)
{
    TRACER_1_(task_ready, task);
}

/* The body of `task` begins on this thread. Tasks may nest. */
TRACER_INLINE_ void tracer_task_start(uint64_t task, const char *name, int worker)
{
    TRACER_3_(task_start, task, name, worker);
}

/* The body of `task` gives up its worker. */
TRACER_INLINE_ void tracer_task_suspend(uint64_t task)
{
    TRACER_1_(task_suspend, task);
}

/* A suspended body goes on, on this thread. */
TRACER_INLINE_ void tracer_task_resume(uint64_t task, int worker)
{
    TRACER_2_(task_resume, task, worker);
}

/* The body of `task` has finished. */
TRACER_INLINE_ void tracer_task_end(uint64_t task)
{
    TRACER_1_(task_end, task);
}

/* The runtime has retired `task`. */
TRACER_INLINE_ void tracer_task_done(uint64_t task)
{
    TRACER_1_(task_done, task);
}

/* Task `after`, which has not started, waits for task `before`. It is `implicit` if their data
 * imply it. */
TRACER_INLINE_ void tracer_dependency(uint64_t before, uint64_t after, int implicit)
{
    TRACER_3_(dependency, before, after, implicit);
}

/* `task`, which has not started, carries the application's `tag`. */
TRACER_INLINE_ void tracer_tag(uint64_t tag, uint64_t task)
{
    TRACER_2_(tag, tag, task);
}

/* Tag `after` waits for tag `before`. */
TRACER_INLINE_ void tracer_tag_dependency(uint64_t before, uint64_t after)
{
    TRACER_2_(tag_dependency, before, after);
}

/* `tag` was released. */
TRACER_INLINE_ void tracer_tag_done(uint64_t tag)
{
    TRACER_1_(tag_done, tag);
}

/* Worker `thief` has taken `task` from the queue of worker `victim`. */
TRACER_INLINE_ void tracer_steal(int thief, int victim, uint64_t task)
{
    TRACER_3_(steal, thief, victim, task);
}

/* A copy between memory nodes, which is counted but not timed. */
TRACER_INLINE_ void tracer_copy(int src, int dst, uint64_t bytes)
{
    TRACER_3_(copy, src, dst, bytes);
}

/* A timed copy between memory nodes begins. No other unfinished copy has this `id`. */
TRACER_INLINE_ void tracer_copy_begin(int src, int dst, uint64_t bytes, uint64_t id)
{
    TRACER_4_(copy_begin, src, dst, bytes, id);
}

/* The copy with this `id` has finished, on any thread. */
TRACER_INLINE_ void tracer_copy_end(uint64_t id)
{
    TRACER_1_(copy_end, id);
}

/* A message between workers, which is counted but not timed. */
TRACER_INLINE_ void tracer_message(int src, int dst, uint64_t bytes)
{
    TRACER_3_(message, src, dst, bytes);
}

/* A timed message between workers is sent. No other one on its way has this `id`. */
TRACER_INLINE_ void tracer_message_send(int src, int dst, uint64_t bytes, uint64_t id)
{
    TRACER_4_(message_send, src, dst, bytes, id);
}

/* The message with this `id` has arrived. */
TRACER_INLINE_ void tracer_message_receive(uint64_t id)
{
    TRACER_1_(message_receive, id);
}

/* This thread enters a state of the runtime, such as "idle" or "fetch". */
TRACER_INLINE_ void tracer_state_begin(const char *state)
{
    TRACER_1_(state_begin, state);
}

/* This thread leaves the state. */
TRACER_INLINE_ void tracer_state_end(const char *state)
{
    TRACER_1_(state_end, state);
}

/* This thread enters a region of the application. Regions may nest. */
TRACER_INLINE_ void tracer_region_begin(const char *name)
{
    TRACER_1_(region_begin, name);
}

/* This thread leaves its innermost region of that name. */
TRACER_INLINE_ void tracer_region_end(const char *name)
{
    TRACER_1_(region_end, name);
}

/* A named moment, with a number of your choice. */
TRACER_INLINE_ void tracer_event(const char *name, int64_t value)
{
    TRACER_2_(event, name, value);
}

/* The quantity `name` is now `value`. */
TRACER_INLINE_ void tracer_counter(const char *name, int64_t value)
{
    TRACER_2_(counter, name, value);
}

#endif
