/* A work-stealing runtime that marks its own events. It counts primes, by splitting a range.
 *
 *   cc -O2 -pthread -I sdk/include examples/work_stealing.c -o work_stealing
 *   sudo tracer run -- ./work_stealing
 *   analyzer report
 */

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <tracer_sdk.h>
#include <unistd.h>

/* The tasks form a binary tree: task n splits into 2n and 2n + 1, and a leaf counts one slice. */
enum { WORKERS = 4, LEAVES = 1024, TASKS = 2 * LEAVES - 1, SLICE = 4096 };

static struct worker {
    pthread_t thread;
    pthread_mutex_t lock;
    int queue[TASKS], oldest, end;
} workers[WORKERS];

static atomic_int finished, steals, primes;

static void spawn(int self, int task)
{
    struct worker *worker = &workers[self];
    tracer_task_submit(task, task < LEAVES ? "split" : "count", 0);
    if (task > 1)
        tracer_dependency(task / 2, task, 0);
    tracer_task_ready(task);
    pthread_mutex_lock(&worker->lock);
    worker->queue[worker->end++] = task;
    pthread_mutex_unlock(&worker->lock);
}

/* A worker takes its own newest task, or else another's oldest. Returns 0 if there is none. */
static int take(int self)
{
    for (int distance = 0; distance < WORKERS; distance++) {
        int owner = (self + distance) % WORKERS, task = 0;
        struct worker *worker = &workers[owner];
        pthread_mutex_lock(&worker->lock);
        if (worker->oldest < worker->end)
            task = worker->queue[owner == self ? --worker->end : worker->oldest++];
        pthread_mutex_unlock(&worker->lock);
        if (task && owner != self) {
            tracer_steal(self, owner, task);
            steals++;
        }
        if (task)
            return task;
    }
    return 0;
}

static int count_primes(int from, int to)
{
    int count = 0;
    for (int number = from; number < to; number++) {
        int divisor = 2;
        while (divisor * divisor <= number && number % divisor)
            divisor++;
        count += number > 1 && divisor * divisor > number;
    }
    return count;
}

static void *work(void *worker)
{
    int self = (struct worker *)worker - workers;
    tracer_worker_start(self, NULL, "CPU", self, TRACER_UNKNOWN, TRACER_UNKNOWN);
    while (finished < TASKS) {
        int task = take(self);
        if (!task) {
            tracer_state_begin("idle");
            usleep(200);
            tracer_state_end("idle");
            continue;
        }
        tracer_task_start(task, NULL, self);
        if (task >= LEAVES)
            primes += count_primes((task - LEAVES) * SLICE, (task - LEAVES + 1) * SLICE);
        tracer_task_end(task);
        if (task < LEAVES) {
            spawn(self, 2 * task);
            spawn(self, 2 * task + 1);
        }
        finished++;
    }
    return NULL;
}

int main(void)
{
    for (int i = 0; i < WORKERS; i++)
        pthread_mutex_init(&workers[i].lock, NULL);
    spawn(0, 1);
    for (int i = 0; i < WORKERS; i++)
        pthread_create(&workers[i].thread, NULL, work, &workers[i]);
    for (int i = 0; i < WORKERS; i++)
        pthread_join(workers[i].thread, NULL);
    printf("{\"primes\":%d,\"tasks\":%d,\"steals\":%d}\n", primes, finished, steals);
    return 0;
}
