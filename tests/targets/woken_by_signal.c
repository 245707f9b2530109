// A thread waits in epoll_pwait, the only place where it takes SIGUSR1, and is woken in turn by
// data and by that signal. If a wait outlasts its signal, all progress ends. At each word from the
// test it says how many signals it has had, and how many waits failed with anything but EINTR.
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/epoll.h>

#include "target.h"

static int data[2], answers[2];
static volatile sig_atomic_t signalled;
static long signals, faults;
static pthread_t waiter;

static void note(int number) { signalled = number; }

static void* wait_in_turn(void* unused) {
  static char alternate[1 << 17];
  sigaltstack(&(stack_t){.ss_sp = alternate, .ss_size = sizeof alternate}, NULL);
  const int poller = epoll_create1(0);
  epoll_ctl(poller, EPOLL_CTL_ADD, data[0], &(struct epoll_event){.events = EPOLLIN});
  sigset_t none;
  sigemptyset(&none);
  for (char byte = 0;;) {
    struct epoll_event event;
    if (epoll_pwait(poller, &event, 1, -1, &none) == 1) {
      if (read(data[0], &byte, 1) != 1) return unused;
    } else if (errno != EINTR) {
      __atomic_add_fetch(&faults, 1, __ATOMIC_SEQ_CST);
    }
    if (signalled) __atomic_add_fetch(&signals, 1, __ATOMIC_SEQ_CST);
    if ((byte || signalled) && write(answers[1], &byte, 1) != 1) return unused;
    byte = 0;
    signalled = 0;
  }
}

static void* wake_in_turn(void* unused) {
  for (unsigned turn = 0;; ++turn) {
    char byte = 1;
    const int sent = turn % 4 ? write(data[1], &byte, 1) == 1 : !pthread_kill(waiter, SIGUSR1);
    if (!sent || read(answers[0], &byte, 1) != 1) return unused;
  }
}

int main(void) {
  sigset_t blocked;
  sigemptyset(&blocked);
  sigaddset(&blocked, SIGUSR1);
  sigprocmask(SIG_BLOCK, &blocked, NULL);
  sigaction(SIGUSR1, &(struct sigaction){.sa_handler = note, .sa_flags = SA_ONSTACK}, NULL);
  if (pipe(data) != 0 || pipe(answers) != 0) return 1;
  pthread_t waker;
  pthread_create(&waiter, NULL, wait_in_turn, NULL);
  pthread_create(&waker, NULL, wake_in_turn, NULL);
  ready();
  while (await_line()) {
    say("%ld %ld", __atomic_load_n(&signals, __ATOMIC_SEQ_CST),
        __atomic_load_n(&faults, __ATOMIC_SEQ_CST));
  }
  return 0;
}
