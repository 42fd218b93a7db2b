// Like an interpreter, it has no runtime of its own, and opens one after many system calls.
// Built with -DLIBRARY -fopenmp, it is the module that it opens, on a thread of its own.
#ifdef LIBRARY
static _Atomic long tasks;

long run(void) {
#pragma omp parallel num_threads(2)
#pragma omp single
  for (int task = 0; task < 50; task++) {
#pragma omp task
    tasks++;
  }
  return tasks;
}
#else
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

static void *import(void *path) {
  printf("{\"tasks\":%ld}\n", ((long (*)(void))dlsym(dlopen(path, RTLD_NOW), "run"))());
  return NULL;
}

int main(int argc, char **argv) {
  pthread_t thread;
  for (int call = 0; call < 30000; call++) getppid();
  pthread_create(&thread, NULL, import, argv[1]);
  pthread_join(thread, NULL);
}
#endif
