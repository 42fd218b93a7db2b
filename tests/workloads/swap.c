// Loads the library that each line of its input names, in place of the one before, or calls it.
// A line that begins with `!` has its library unloaded again at once.
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

int main(void) {
  char line[256];
  void *library = NULL;
  puts("ready");
  fflush(stdout);
  while (scanf("%255s", line) == 1) {
    if (strcmp(line, "call")) {
      if (library) dlclose(library);
      library = dlopen(line + (line[0] == '!'), RTLD_NOW);
    }
    if (!strcmp(line, "call") || line[0] == '!') ((void (*)(long))dlsym(library, "visit"))(1);
    if (line[0] == '!') dlclose(library), library = NULL;
    printf("did %s\n", line);
    fflush(stdout);
  }
}
