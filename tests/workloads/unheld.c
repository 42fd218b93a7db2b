// Opens and calls three libraries, the second of them while it blocks every signal.
#include <dlfcn.h>
#include <signal.h>
#include <stddef.h>

static void visit(const char *path) { ((void (*)(long))dlsym(dlopen(path, RTLD_NOW), "visit"))(1); }

int main(void) {
  sigset_t all, before;
  sigfillset(&all);
  visit("./libshuffle0.so");
  sigprocmask(SIG_BLOCK, &all, &before);
  visit("./libshuffle1.so");
  sigprocmask(SIG_SETMASK, &before, NULL);
  visit("./libshuffle2.so");
}
