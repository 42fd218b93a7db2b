/* Lets a thread say what it is about to do, and where, and has another keep it at that for a while. */

#ifndef EPISODES_H
#define EPISODES_H

#include <pthread.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "workload.h"

static struct {
    const char *name, *function;
    int line, tid;
    clockid_t clock;
    long from_ns;
} episode;

/* It is set from when an episode begins until its thread may go on. */
static volatile int is_under_way;
static int episode_count;

static TRACED void begin_episode(const char *name, const char *function, int line)
{
    episode.name = name, episode.function = function, episode.line = line;
    episode.tid = syscall(SYS_gettid);
    pthread_getcpuclockid(pthread_self(), &episode.clock);
    episode.from_ns = now_ns();
    __sync_synchronize();
    is_under_way = 1;
}

/* The episode takes place on the next line. */
#define NEXT_LINE_IS(name) begin_episode(name, __func__, __LINE__ + 1)

/* The thread returns to its runtime, and is then in none of the program's code. */
#define THEN_IDLE(name) begin_episode(name, "", 0)

static inline long used_ns(void)
{
    struct timespec used;
    clock_gettime(episode.clock, &used);
    return used.tv_sec * 1000000000L + used.tv_nsec;
}

static inline int is_asleep(void)
{
    char text[512];
    snprintf(text, sizeof text, "/proc/self/task/%d/stat", episode.tid);
    FILE *file = fopen(text, "r");
    int result = fgets(text, sizeof text, file) && strrchr(text, ')')[2] == 'S';
    fclose(file);
    return result;
}

/* Awaits an episode, and ends it once its thread has run for 30 ms or has settled down to sleep. */
static TRACED void outlast_episode(void)
{
    while (!is_under_way)
        usleep(1000);
    long enough_ns = used_ns() + 30000000;
    for (int looks = 0; looks < 3 && used_ns() < enough_ns; looks = is_asleep() ? looks + 1 : 0)
        usleep(5000);
    printf("%s{\"name\": \"%s\", \"function\": \"%s\", \"line\": %d, \"tid\": %d, "
           "\"from_ns\": %ld, \"until_ns\": %ld}",
           episode_count++ ? "," : "[", episode.name, episode.function, episode.line, episode.tid,
           episode.from_ns, now_ns());
    is_under_way = 0;
}

static inline void print_episodes(void)
{
    puts("]");
}

#endif
