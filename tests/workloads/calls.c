/* Calls work() from the kinds of process that break tracers. Usage: calls [MODE [WORD]]
 * With a word, it prints that after its first calls, and waits. */

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "workload.h"

static _Atomic long calls;

static TRACED long work(long number)
{
    long result = number % 3 ? number : spin(0) * 0;
    calls++;
    return result;
}

static void *batch(void *unused)
{
    for (long number = 0; number < 100; number++)
        work(number);
    return unused;
}

static void report(void)
{
    printf("{\"work\":%ld}\n", calls);
    fflush(stdout);
}

static void threads(void)
{
    pthread_t all[4];
    for (int i = 0; i < 4; i++)
        pthread_create(&all[i], NULL, batch, NULL);
    for (int i = 0; i < 4; i++)
        pthread_join(all[i], NULL);
}

static void *outlive(void *main_thread)
{
    pthread_join((pthread_t)main_thread, NULL);
    await_nudge("alone");
    threads();
    report();
    exit(0);
}

/* The child says whether its code is as the file has it, once the test has ended the tracer. */
static void fork_and_compare(const char *pristine)
{
    if (fork() == 0) {
        long sum = 0;
        for (long number = 0; number < 100; number++)
            sum += work(number);
        await_nudge(sum == 3267 ? "child: right" : "child: wrong");
        puts(memcmp(pristine, (void *)work, 64) ? "code: probed" : "code: clean");
        exit(0);
    }
    wait(NULL);
}

#define ALLOW(call) \
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)

static void forbid_system_calls(void)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        ALLOW(SYS_write),
        ALLOW(SYS_clock_gettime),
        ALLOW(SYS_exit_group),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
    };
    struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter))
        abort();
}

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "";
    char pristine[64];
    memcpy(pristine, (void *)work, sizeof pristine);
    await_nudge("ready");
    if (!strcmp(mode, "seccomp"))
        forbid_system_calls();
    batch(NULL);
    if (!strcmp(mode, "threads"))
        threads();
    if (!strcmp(mode, "fork"))
        fork_and_compare(pristine);
    if (!strcmp(mode, "fork-all") && fork() == 0) {
        batch(NULL);
        _exit(0);
    }
    if (!strcmp(mode, "fork-all") && wait(NULL) > 0)
        calls *= 2;
    if (argc > 2)
        await_nudge(argv[2]);
    if (!strcmp(mode, "main-exits")) {
        pthread_t heir;
        pthread_create(&heir, NULL, outlive, (void *)pthread_self());
        pthread_exit(NULL);
    }
    report();
    if (!strcmp(mode, "stay"))
        pause();
    return 0;
}
