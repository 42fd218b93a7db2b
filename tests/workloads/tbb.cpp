// A oneTBB program that counts its tasks, and which slot made and ran each. Usage: tbb MODE

#include <atomic>
#include <map>
#include <mutex>
#include <set>
#include <stdexcept>
#include <string>
#include <thread>
#include <unistd.h>

#include <tbb/global_control.h>
#include <tbb/task_arena.h>
#include <tbb/task_group.h>

#include "workload.h"

constexpr int SLOTS = 3;

static std::atomic<long> leaves, branches, throwers, moved[SLOTS][SLOTS];
static long caught;

struct Counted {
    int creator = tbb::this_task_arena::current_thread_index();

    void count(std::atomic<long> &total) const
    {
        int self = tbb::this_task_arena::current_thread_index();
        total++;
        moved[self][creator] += self != creator;
        spin(100000);
    }
};

struct Leaf : Counted {
    void operator()() const { count(leaves); }
};

struct Branch : Counted {
    int depth;

    void operator()() const
    {
        count(branches);
        tbb::task_group group;
        for (int side = 0; side < 2 && depth > 0; side++)
            group.run(Branch{{}, depth - 1});
        group.wait();
    }
};

struct Thrower : Counted {
    void operator()() const
    {
        count(throwers);
        throw std::runtime_error("thrown in a task");
    }
};

static void work(const std::string &mode)
{
    for (int round = 0; round < 10; round++) {
        tbb::task_group group;
        for (int i = 0; i < 40; i++)
            group.run(Leaf{});
        // A throw cancels those of the others that have not started.
        if (mode == "throw")
            group.run(Thrower{});
        else
            group.run(Branch{{}, 4});
        try {
            group.wait();
        } catch (const std::runtime_error &) {
            caught++;
        }
    }
}

static std::mutex guests_lock;
static std::set<int> guests;
static std::map<std::pair<int, int>, long> runs;

static bool are_all_in()
{
    std::lock_guard<std::mutex> hold(guests_lock);
    return guests.size() == 4;
}

// None ends until both slots of both arenas are in use.
struct Guest {
    int creator = gettid();

    void operator()() const
    {
        {
            std::lock_guard<std::mutex> hold(guests_lock);
            guests.insert(gettid());
            runs[{gettid(), creator}]++;
        }
        do
            usleep(1000);
        while (!are_all_in());
    }
};

static void invite()
{
    tbb::task_group group;
    for (int i = 0; i < 30; i++)
        group.run(Guest{});
    group.wait();
}

// Two threads use an arena each, and then each other's. Prints which thread made and ran the tasks.
static void share_arenas()
{
    tbb::task_arena arenas[] = {tbb::task_arena(2), tbb::task_arena(2)};
    std::atomic<int> halfway{0};
    auto host = [&](int own) {
        arenas[own].execute(invite);
        for (halfway++; halfway < 2;)
            usleep(1000);
        arenas[1 - own].execute(invite);
    };
    std::thread other(host, 1);
    host(0);
    other.join();

    int items = 0;
    printf("[");
    for (auto [threads, count] : runs)
        printf("%s{\"runner\":%d,\"creator\":%d,\"count\":%ld}", comma(&items), threads.first,
               threads.second, count);
    puts("]");
}

int main(int argc, char **argv)
{
    if (argc != 2)
        return 2;
    tbb::global_control threads(tbb::global_control::max_allowed_parallelism, SLOTS);
    tbb::task_arena arena(SLOTS);
    arena.initialize();
    await_tracer();
    if (std::string(argv[1]) == "arenas") {
        share_arenas();
        return 0;
    }
    arena.execute([&] { work(argv[1]); });

    int items = 0;
    printf("{\"Leaf\":%ld,\"Branch\":%ld,\"Thrower\":%ld,\"caught\":%ld,\"moved\":[", leaves.load(),
           branches.load(), throwers.load(), caught);
    for (int thief = 0; thief < SLOTS; thief++)
        for (int victim = 0; victim < SLOTS; victim++)
            if (moved[thief][victim])
                printf("%s{\"thief\":%d,\"victim\":%d,\"count\":%ld}", comma(&items), thief, victim,
                       moved[thief][victim].load());
    puts("]}");
}
