// The main thread and a worker of TBB wait and work in each of its ways.

#include <oneapi/tbb/mutex.h>
#include <tbb/global_control.h>
#include <tbb/queuing_mutex.h>
#include <tbb/spin_mutex.h>
#include <tbb/task_arena.h>
#include <tbb/task_group.h>

#include "episodes.h"

static volatile int is_held, sink;

static TRACED void await_holder()
{
    while (!is_held)
        usleep(1000);
    is_held = 0;
}

static TRACED void hold()
{
    is_held = 1;
    outlast_episode();
}

template <class Mutex> struct Contest {
    Mutex mutex;
    tbb::task_group group;

    Contest()
    {
        group.run([this] {
            typename Mutex::scoped_lock lock(mutex);
            hold();
        });
        await_holder();
    }

    ~Contest() { group.wait(); }
};

static TRACED void at_mutexes()
{
    {
        Contest<tbb::spin_mutex> contest;
        NEXT_LINE_IS("spin_mutex");
        tbb::spin_mutex::scoped_lock lock(contest.mutex);
    }
    {
        Contest<tbb::queuing_mutex> contest;
        NEXT_LINE_IS("queuing_mutex");
        tbb::queuing_mutex::scoped_lock lock(contest.mutex);
    }
    Contest<tbb::mutex> contest;
    NEXT_LINE_IS("mutex");
    tbb::mutex::scoped_lock lock(contest.mutex);
}

static TRACED void work()
{
    NEXT_LINE_IS("task");
    while (is_under_way) sink = 1;
}

static TRACED void at_group()
{
    tbb::task_group group;
    group.run([] { hold(); });
    await_holder();
    NEXT_LINE_IS("group");
    group.wait();

    group.run([] { work(); });
    outlast_episode();
    group.wait();

    group.run([] { THEN_IDLE("idle"); });
    outlast_episode();
    group.wait();
}

int main()
{
    tbb::global_control width(tbb::global_control::max_allowed_parallelism, 2);
    tbb::task_arena(2).execute([] {
        at_mutexes();
        at_group();
    });
    print_episodes();
}
