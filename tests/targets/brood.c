// brood COUNT MICROSECONDS: starts that many children in turn. Each runs exec, and then works for
// that long by the clock. At the end it says for how many seconds they worked in all.
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include "target.h"

FRAME static int64_t child_work(int64_t length) {
  const int64_t start = now_ns();
  while (now_ns() - start < length) burn(2000);
  return now_ns() - start;
}

int main(int argc, char** argv) {
  (void)argc;
  if (strcmp(argv[1], "child") == 0) {
    const int64_t worked = child_work(atol(argv[2]) * 1000);
    return write(STDOUT_FILENO, &worked, sizeof worked) != sizeof worked;
  }
  int line[2];
  if (pipe(line) != 0) return 1;
  int64_t total = 0;
  for (int i = 0; i < atoi(argv[1]); ++i) {
    if (fork() == 0) {
      dup2(line[1], STDOUT_FILENO);
      execl(argv[0], argv[0], "child", argv[2], NULL);
      _exit(1);
    }
    int status = 1;
    int64_t worked = 0;
    wait(&status);
    if (status != 0 || read(line[0], &worked, sizeof worked) != sizeof worked) return 1;
    total += worked;
  }
  say("%f", (double)total / 1e9);
  return 0;
}
