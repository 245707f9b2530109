// For each line, makes a child that asks to be traced, and answers 1 if that worked. With -DRAW it
// does not import ptrace.
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "target.h"

#ifdef RAW
#define ptrace(...) syscall(SYS_ptrace, __VA_ARGS__)
#endif

int main(void) {
  ready();
  while (await_line()) {
    const pid_t child = fork();
    if (child == 0) {
      ptrace(PTRACE_TRACEME, 0, NULL, NULL);
      _exit(raise(SIGSTOP));
    }
    waitpid(child, NULL, WUNTRACED);
    say("%d", ptrace(PTRACE_CONT, child, NULL, NULL) == 0);
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
  }
  return 0;
}
