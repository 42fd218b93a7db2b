// Calls a coroutine, and a function whose result is a string: its name has an ABI tag, and its
// first argument is hidden.

#include <coroutine>
#include <string>

#include "workload.h"

struct Job {
    struct promise_type {
        Job get_return_object() { return {std::coroutine_handle<promise_type>::from_promise(*this)}; }
        std::suspend_never initial_suspend() { return {}; }
        std::suspend_never final_suspend() noexcept { return {}; }
        void return_void() {}
        void unhandled_exception() {}
    };
    std::coroutine_handle<> handle;
};

TRACED Job serve() { co_await std::suspend_always{}; }
TRACED std::string spell(long number) { return std::to_string(number); }

int main()
{
    long calls = 0;
    for (; calls < 20; calls++) {
        serve().handle.resume();
        spell(calls);
    }
    printf("{\"serve\":%ld,\"spell\":%ld}\n", calls, calls);
}
