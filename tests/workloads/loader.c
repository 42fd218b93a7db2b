/* Loads each library that it is given, and calls it 100 times. Usage: loader early|late LIBRARY... */

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "workload.h"

int main(int argc, char **argv)
{
    int is_late = !strcmp(argv[1], "late");
    void *libraries[8];
    if (is_late)
        await_nudge("ready");
    for (int i = 2; i < argc; i++)
        if (!(libraries[i] = dlopen(argv[i], RTLD_NOW)))
            abort();
    await_nudge(is_late ? "loaded" : "ready");

    long calls = 0;
    for (int i = 2; i < argc; i++) {
        long (*work)(long) = dlsym(libraries[i], "plugin_work");
        long (*parse)(const char *) = dlsym(libraries[i], "plugin_parse");
        for (int turn = 0; turn < 100; turn++, calls++)
            work(parse("12"));
    }
    printf("{\"plugin_work\":%ld,\"plugin_parse\":%ld}\n", calls, calls);
    return 0;
}
