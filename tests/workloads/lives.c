/* Begins and ends threads and images, each of which calls mark() once with its number.
 *
 *   lives threads            20 threads, of which the first is there before a tracer attaches
 *   lives exec               becomes this program anew, twice
 *   lives become COMMAND...  becomes another program when it is nudged
 *   lives once               only says its pid
 */

#define _GNU_SOURCE
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "workload.h"

enum { THREADS = 20, IMAGES = 3 };

static int tids[THREADS];
static sem_t may_run;

TRACED void mark(long number) { __asm__ volatile("nop" : : "r"(number)); }

static void *live(void *number)
{
    sem_wait(&may_run);
    tids[(long)number] = gettid();
    mark((long)number);
    return NULL;
}

static void threads(void)
{
    int items = 0;
    sem_init(&may_run, 0, 0);
    for (long number = 0; number < THREADS; number++) {
        pthread_t thread;
        pthread_create(&thread, NULL, live, (void *)number);
        if (number == 0)
            await_tracer();
        sem_post(&may_run);
        pthread_join(thread, NULL);
    }
    printf("{\"pid\":%d,\"tids\":[", getpid());
    for (int i = 0; i < THREADS; i++)
        printf("%s%d", comma(&items), tids[i]);
    puts("]}");
}

static void images(char *program, long number)
{
    char next[16];
    if (number == 0)
        await_tracer();
    mark(number);
    snprintf(next, sizeof next, "%ld", number + 1);
    if (number + 1 < IMAGES)
        execl(program, program, "exec", next, NULL);
    printf("{\"images\":%s}\n", next);
}

int main(int argc, char **argv)
{
    if (!strcmp(argv[1], "threads")) {
        threads();
    } else if (!strcmp(argv[1], "exec")) {
        images(argv[0], argc > 2 ? atol(argv[2]) : 0);
    } else if (!strcmp(argv[1], "become")) {
        await_nudge("ready");
        return execv(argv[2], argv + 2);
    } else {
        mark(0);
        printf("{\"pid\":%d}\n", getpid());
    }
    return 0;
}
