// The main thread waits and works in the ways of C++'s library, most of which is in its headers.

#include <algorithm>
#include <barrier>
#include <mutex>
#include <thread>

#include "episodes.h"

static int numbers[4096];

int main()
{
    std::mutex mutex;
    std::barrier barrier(2);
    std::thread other([&] {
        mutex.lock();
        barrier.arrive_and_wait();
        outlast_episode(), mutex.unlock();
        outlast_episode(), barrier.arrive_and_wait();
        outlast_episode();
        outlast_episode();
    });
    barrier.arrive_and_wait();
    NEXT_LINE_IS("mutex");
    std::lock_guard guard(mutex);
    NEXT_LINE_IS("barrier");
    barrier.arrive_and_wait();
    NEXT_LINE_IS("sort");
    while (is_under_way) std::sort(numbers, numbers + 4096);
    NEXT_LINE_IS("join");
    other.join();
    print_episodes();
}
