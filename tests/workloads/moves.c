// Moves its own code to other memory, as programs do to get huge pages.
// usage: moves page|all early|late. It moves before it is ready, or after its input has closed.
#define _GNU_SOURCE
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define PAGE 4096
extern char etext, _init;
static volatile long sum;

__attribute__((noinline, aligned(PAGE))) void moved_step(long i) { sum += i; }

static void move(int all) {
  char *start = (char *)((uintptr_t)(all ? &_init : (char *)moved_step) & -PAGE);
  size_t size = all ? (&etext - start + PAGE - 1) & -PAGE : PAGE;
  char *copy = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  memcpy(copy, start, size);
  mprotect(copy, size, PROT_READ | PROT_EXEC);
  mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, start);
}

int main(int argc, char **argv) {
  int all = !strcmp(argv[1], "all"), early = !strcmp(argv[2], "early");
  if (early) move(all);
  puts("ready");
  fflush(stdout);
  while (getchar() != EOF) {}
  if (!early) move(all);
  for (int i = 0; i < 100; i++) moved_step(i);
  printf("{\"sum\":%ld}\n", sum);
}
