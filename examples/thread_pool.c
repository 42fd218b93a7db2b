/* A thread pool that knows nothing of the tracer. thread_pool.toml describes it.
 *
 *   cc -O2 -fno-inline -pthread examples/thread_pool.c -o thread_pool
 *   sudo tracer run --profile examples/thread_pool.toml -- ./thread_pool
 *   analyzer report
 */

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { WORKERS = 3, JOBS = 300, BLOCK = 4096 };

struct job {
    const char *name; /* offset 0 */
    struct job *next;
    char input[BLOCK];
};

struct worker {
    int id;   /* offset 0 */
    int node; /* offset 4 */
    struct job *queue;
    char scratch[BLOCK];
    pthread_t thread;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct worker workers[WORKERS];
static struct job jobs[JOBS];
static atomic_long started, steals, bytes_fetched;

void pool_push(struct worker *worker, struct job *job)
{
    pthread_mutex_lock(&lock);
    job->next = worker->queue;
    worker->queue = job;
    pthread_mutex_unlock(&lock);
}

struct job *pool_pop(struct worker *worker)
{
    pthread_mutex_lock(&lock);
    struct job *job = worker->queue;
    if (job)
        worker->queue = job->next;
    pthread_mutex_unlock(&lock);
    return job;
}

/* Returns NULL if the victim has nothing. */
struct job *pool_steal(struct worker *thief, struct worker *victim)
{
    struct job *job = thief == victim ? NULL : pool_pop(victim);
    steals += job != NULL;
    return job;
}

/* Brings a job's input from node 0 to the worker's own. */
void pool_fetch(struct worker *worker, struct job *job, size_t bytes)
{
    memcpy(worker->scratch, job->input, bytes);
    bytes_fetched += bytes;
}

void pool_run(struct worker *worker, struct job *job)
{
    started++;
    usleep(strlen(job->name) * 50 + worker->scratch[0]);
}

void *pool_worker(void *argument)
{
    struct worker *self = argument;
    while (started < JOBS) {
        struct job *job = pool_pop(self);
        for (int victim = 0; !job && victim < WORKERS; victim++)
            job = pool_steal(self, &workers[victim]);
        if (job) {
            pool_fetch(self, job, BLOCK - (job - jobs));
            pool_run(self, job);
        }
    }
    return NULL;
}

int main(void)
{
    for (int i = 0; i < JOBS; i++) {
        jobs[i].name = i % 3 ? "hash" : "compress";
        pool_push(&workers[0], &jobs[i]);
    }
    for (int i = 0; i < WORKERS; i++)
        workers[i].id = i, workers[i].node = 1 + i;
    for (int i = 0; i < WORKERS; i++)
        pthread_create(&workers[i].thread, NULL, pool_worker, &workers[i]);
    for (int i = 0; i < WORKERS; i++)
        pthread_join(workers[i].thread, NULL);
    printf("{\"tasks\":%ld,\"steals\":%ld,\"bytes\":%ld}\n", started, steals, bytes_fetched);
    return 0;
}
