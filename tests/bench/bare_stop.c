// bare_stop TID ROUNDS [HOW]: the least that a ptrace sampler can do, 100 times a second:
// seize, interrupt, poll for the stop, read the registers, detach. With `local` it does so from the
// thread's own CPU, and sleeps for the stop, which cannot come while it polls. With a PID as HOW,
// it also reads that process's CPU clock.
#include <elf.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static void join(pid_t tid) {
  char path[64];
  snprintf(path, sizeof path, "/proc/%d/stat", tid);
  FILE* stat = fopen(path, "r");
  int cpu = 0;
  for (int field = 1; field < 39; ++field) {
    if (fscanf(stat, "%*s") != 0) exit(1);
  }
  if (fscanf(stat, "%d", &cpu) != 1) exit(1);
  fclose(stat);
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(cpu, &one);
  sched_setaffinity(0, sizeof one, &one);
  usleep(90);
}

int main(int argc, char** argv) {
  const pid_t tid = argc >= 3 ? atoi(argv[1]) : 0;
  const pid_t pid = argc > 3 ? atoi(argv[3]) : 0;
  const int local = argc > 3 && pid == 0;
  clockid_t clock = 0;
  if (pid != 0 && clock_getcpuclockid(pid, &clock) != 0) return 1;
  prctl(PR_SET_TIMERSLACK, 1, 0, 0, 0);
  for (int round = atoi(argv[2]); round > 0; --round) {
    usleep(10000);
    if (local) join(tid);
    struct user_regs_struct registers;
    if (ptrace(PTRACE_SEIZE, tid, NULL, NULL) != 0) return 1;
    ptrace(PTRACE_INTERRUPT, tid, NULL, NULL);
    // A thread that waits for our CPU cannot stop while we poll.
    int polls = local ? 0 : 100;
    while (waitpid(tid, NULL, (polls-- > 0 ? WNOHANG : 0) | __WALL) == 0) continue;
    ptrace(PTRACE_GETREGSET, tid, (long)NT_PRSTATUS, &(struct iovec){&registers, sizeof registers});
    ptrace(PTRACE_DETACH, tid, NULL, NULL);
    if (pid != 0) clock_gettime(clock, &(struct timespec){0});
  }
  return 0;
}
