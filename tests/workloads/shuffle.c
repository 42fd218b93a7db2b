// Loads, unloads, forks, execs and starts threads at random, and counts its calls of `visit`.
// Built with -DLIBRARY, it is one of the libraries. usage: shuffle SEED STEPS [follower]
#ifdef LIBRARY
volatile long visited;
void visit(long library) { visited += library; }
#else
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define LIBRARIES 4
static void *handles[LIBRARIES];
// All processes and images share it, through a file.
static atomic_long *calls;

static void *visit_all(void *unused) {
  for (int library = 0; library < LIBRARIES; library++)
    if (handles[library]) {
      ((void (*)(long))dlsym(handles[library], "visit"))(library);
      ++*calls;
    }
  return unused;
}

static void toggle(int library) {
  char path[32];
  sprintf(path, "./libshuffle%d.so", library);
  if (handles[library]) dlclose(handles[library]);
  handles[library] = handles[library] ? NULL : dlopen(path, RTLD_NOW);
}

static void *toggle_and_visit(void *library) {
  toggle((long)library);
  return visit_all(NULL);
}

int main(int argc, char **argv) {
  unsigned seed = atoi(argv[1]);
  int steps = atoi(argv[2]), is_follower = argc > 3;
  int file = open("calls", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
  if (ftruncate(file, sizeof *calls)) return 1;
  calls = mmap(NULL, sizeof *calls, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  while (steps-- > 0) {
    int roll = rand_r(&seed) % 20;
    if (roll < 9) toggle(roll % LIBRARIES);
    if (roll >= 9 && roll < 14) {
      pthread_t thread;
      pthread_create(&thread, NULL, toggle_and_visit, (void *)(long)(roll % LIBRARIES));
      pthread_join(thread, NULL);
    }
    if (roll == 14 || roll == 15) {
      pthread_t threads[3];
      for (int i = 0; i < 3; i++) pthread_create(&threads[i], NULL, visit_all, NULL);
      for (int i = 0; i < 3; i++) pthread_join(threads[i], NULL);
    }
    if ((roll == 16 || roll == 17) && !fork()) seed *= 31, steps /= 3, is_follower = 1;
    if (roll == 18) {
      char next[16], left[16];
      sprintf(next, "%d", rand_r(&seed));
      sprintf(left, "%d", steps);
      execl(argv[0], argv[0], next, left, is_follower ? "follower" : NULL, NULL);
    }
    visit_all(NULL);
  }
  while (wait(NULL) > 0) {}
  if (!is_follower) printf("{\"calls\":%ld}\n", (long)*calls);
}
#endif
