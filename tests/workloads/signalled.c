// Opens a library and signals itself until its input ends, while another thread waits for that end.
// It counts what no tracer may cause: a lost signal, a stray one, and an interrupted system call.
// usage: signalled plain|handler|blocked, which says how it comes to treat SIGCHLD.
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>

static atomic_long taken, stray, interrupted, is_over;

static void count(int signal) { ++*(signal == SIGCHLD ? &stray : &taken); }

static void *await_end(void *unused) {
  struct epoll_event event = {.events = EPOLLIN};
  int set = epoll_create1(0);
  epoll_ctl(set, EPOLL_CTL_ADD, 0, &event);
  while (epoll_wait(set, &event, 1, -1) < 0) interrupted++;
  is_over = 1;
  return unused;
}

static void visit(const char *path) {
  void *library = dlopen(path, RTLD_NOW);
  ((void (*)(long))dlsym(library, "visit"))(1);
  dlclose(library);
}

int main(int argc, char **argv) {
  pthread_t waiter;
  sigset_t set;
  long sent = 0;
  visit("./libshuffle0.so");
  signal(SIGUSR1, count);
  pthread_create(&waiter, NULL, await_end, NULL);
  sigemptyset(&set);
  if (!strcmp(argv[1], "handler")) signal(SIGCHLD, count);
  if (!strcmp(argv[1], "blocked")) sigaddset(&set, SIGCHLD);
  pthread_sigmask(SIG_BLOCK, &set, NULL);
  puts("ready");
  fflush(stdout);
  do {
    visit("./libshuffle0.so");
    for (int turn = 0; turn < 20; turn++, sent++) raise(SIGUSR1);
  } while (!is_over);
  sigpending(&set);
  printf("{\"lost\":%ld,\"stray\":%ld,\"interrupted\":%ld}\n", sent - taken,
         stray + sigismember(&set, SIGCHLD), (long)interrupted);
}
