// Forbids itself restart_syscall, which it never makes, on pain of death. It then works and sleeps
// in turn, with a child that ends meanwhile, until its input is closed.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <stddef.h>
#include <sys/syscall.h>

#include "target.h"

int main(void) {
  if (fork() == 0) return usleep(200000);
  struct sock_filter rules[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_restart_syscall, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, rules}) != 0) return 99;
  ready();
  for (struct pollfd input = {STDIN_FILENO, POLLIN, 0}; input.revents == 0;) {
    for (const int64_t start = now_ns(); now_ns() - start < 200000;) continue;
    if (poll(&input, 1, 1) < 0) return 3;
  }
  return 0;
}
