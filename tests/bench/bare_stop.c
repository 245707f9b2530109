// bare_stop TID ROUNDS: the least that a ptrace sampler can do, 100 times a second: interrupt,
// poll for the stop, read the registers, resume.
#include <elf.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char** argv) {
  const pid_t tid = argc == 3 ? atoi(argv[1]) : 0;
  if (ptrace(PTRACE_SEIZE, tid, NULL, NULL) != 0) return 1;
  for (int round = atoi(argv[2]); round > 0; --round) {
    usleep(10000);
    struct user_regs_struct registers;
    ptrace(PTRACE_INTERRUPT, tid, NULL, NULL);
    while (waitpid(tid, NULL, WNOHANG | __WALL) == 0) continue;
    ptrace(PTRACE_GETREGSET, tid, (long)NT_PRSTATUS, &(struct iovec){&registers, sizeof registers});
    ptrace(PTRACE_CONT, tid, NULL, NULL);
  }
  return 0;
}
