// TBB's algorithms, on lambdas and a class that say where they are.

#include <tbb/parallel_for.h>
#include <tbb/parallel_reduce.h>
#include <tbb/task_group.h>

#include "located.h"

using Range = tbb::blocked_range<int>;

static volatile double sink;

struct Scale {
    static constexpr int line = __LINE__ + 1;
    void operator()(const Range &range) const
    {
        sink = range.size();
    }
};

TRACED void fill(int count)
{
    NEXT_LINE();
    tbb::parallel_for(0, count, [](int i) {
        sink = i;
    });
    note("Scale::operator()", Scale::line);
    tbb::parallel_for(Range(0, count), Scale());
}

TRACED void sum(int count)
{
    NEXT_LINE();
    sink = tbb::parallel_reduce(Range(0, count), 0.0, [](const Range &range, double total) {
        return total + range.size() * sink;
    }, [](double a, double b) { return a + b; });
}

int main()
{
    fill(100);
    sum(100);
    tbb::task_group group;
    NEXT_LINE();
    group.run([] {
        sink = 1;
    });
    group.wait();
    print_places();
}
