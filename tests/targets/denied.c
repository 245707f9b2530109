// denied ioctl|ptrace|perf_event_open|sched_setattr|nondumpable [COMMAND...]: runs a command on a
// kernel that seems to lack one thing, or waits as a process that may not be read.
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <string.h>
#include <sys/syscall.h>

#include "target.h"

#ifdef KILLS
#define REFUSAL SECCOMP_RET_KILL_PROCESS
#else
#define REFUSAL SECCOMP_RET_ERRNO
#endif

int main(int argc, char** argv) {
  if (argc == 2) {
    prctl(PR_SET_DUMPABLE, 0, 0, 0, 0);
    ready();
    return await_line();
  }
  const int is_ioctl = strcmp(argv[1], "ioctl") == 0;
  const int is_ptrace = strcmp(argv[1], "ptrace") == 0;
  const int is_perf = strcmp(argv[1], "perf_event_open") == 0;
  const unsigned number = is_ioctl    ? SYS_ioctl
                          : is_ptrace ? SYS_ptrace
                          : is_perf   ? SYS_perf_event_open
                                      : SYS_sched_setattr;
  const unsigned error = is_ioctl ? ENOTTY : is_ptrace || is_perf ? EPERM : ENOSYS;
  struct sock_filter rules[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, REFUSAL | error),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, rules}) != 0) return 99;
  execvp(argv[2], argv + 2);
  return 98;
}
