/* The main thread waits and works in each of the C library's ways, while another keeps it there. */

#include <semaphore.h>

#include "episodes.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
static pthread_spinlock_t spinlock;
static pthread_barrier_t barrier;
static sem_t semaphore;
static int ends[2];
static volatile size_t size = 1 << 20;
static char from[1 << 20], to[1 << 20];

static void *other(void *unused)
{
    pthread_mutex_lock(&mutex);
    pthread_rwlock_wrlock(&rwlock);
    pthread_spin_lock(&spinlock);
    flockfile(stderr);
    sem_post(&semaphore);
    outlast_episode(), pthread_mutex_unlock(&mutex);
    outlast_episode(), pthread_cond_signal(&condition);
    outlast_episode(), pthread_rwlock_unlock(&rwlock);
    outlast_episode(), pthread_spin_unlock(&spinlock);
    outlast_episode(), funlockfile(stderr);
    outlast_episode(), pthread_barrier_wait(&barrier);
    outlast_episode(), sem_post(&semaphore);
    outlast_episode(), (void)!write(ends[1], "", 1);
    for (int left = 5; left > 0; left--)
        outlast_episode();
    return NULL;
}

static TRACED void wait_in_every_way(void)
{
    NEXT_LINE_IS("mutex");
    pthread_mutex_lock(&mutex);
    NEXT_LINE_IS("condition");
    pthread_cond_wait(&condition, &mutex);
    NEXT_LINE_IS("rwlock");
    pthread_rwlock_rdlock(&rwlock);
    NEXT_LINE_IS("spinlock");
    pthread_spin_lock(&spinlock);
    NEXT_LINE_IS("stream");
    fflush(stderr);
    NEXT_LINE_IS("barrier");
    pthread_barrier_wait(&barrier);
    NEXT_LINE_IS("semaphore");
    sem_wait(&semaphore);
    NEXT_LINE_IS("read");
    (void)!read(ends[0], to, 1);
    NEXT_LINE_IS("pause");
    while (is_under_way) __builtin_ia32_pause();
}

static TRACED void work_in_every_way(void)
{
    NEXT_LINE_IS("work");
    while (is_under_way) size |= 1;
    NEXT_LINE_IS("memcpy");
    while (is_under_way) memcpy(to, from, size);
    NEXT_LINE_IS("clock");
    for (struct timespec now; is_under_way;) clock_gettime(CLOCK_MONOTONIC, &now);
}

int main(void)
{
    pthread_t thread;
    pthread_spin_init(&spinlock, 0);
    pthread_barrier_init(&barrier, NULL, 2);
    sem_init(&semaphore, 0, 0);
    if (pipe(ends) || pthread_create(&thread, NULL, other, NULL))
        return 1;
    sem_wait(&semaphore);
    wait_in_every_way();
    work_in_every_way();
    NEXT_LINE_IS("join");
    pthread_join(thread, NULL);
    print_episodes();
    return to[1];
}
