// Leaves functions by exceptions and long jumps, and has names to demangle.

#include <setjmp.h>

#include "workload.h"

static volatile long returned, unwound, thrown;
static jmp_buf landing;

namespace leave {

[[noreturn]] TRACED void raise(long number)
{
    thrown++;
    throw number;
}

// Its last act is the call that throws.
TRACED void by_throw(long number)
{
    if (number % 4 == 0)
        raise(number);
}

TRACED long by_jump(long number)
{
    if (number % 5 == 0)
        longjmp(landing, 1);
    return number;
}

} // namespace leave

namespace shop {

template <typename T> struct Cart {
    TRACED T add(T item) { return total += item; }
    T total;
};

TRACED long price(int cents) { return returned + cents; }
TRACED long price(const char *name) { return returned + *name; }

} // namespace shop

// Its return shows that whatever it called is over.
TRACED long all_rounds()
{
    for (volatile long number = 0; number < 100; number++) {
        try {
            leave::by_throw(number);
            returned++;
        } catch (long) {
            unwound++;
        }
        if (setjmp(landing))
            unwound++;
        else
            returned += leave::by_jump(number) == number;
    }
    return returned;
}

int main()
{
    await_tracer();
    long sum = all_rounds();
    shop::Cart<long> cart{};
    for (int i = 0; i < 10; i++)
        sum += cart.add(shop::price(i) + shop::price("tea") + shop::price("jam"));
    printf("{\"returned\":%ld,\"unwound\":%ld,\"thrown\":%ld,\"sum\":%ld}\n", returned, unwound, thrown, sum);
}
