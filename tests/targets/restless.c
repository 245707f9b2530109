// Sends itself signals, forks and makes threads, and checks every result. At each word from the
// test it does one more turn, and says how many it has done. It exits at the first fault.
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>

#include "target.h"

static volatile sig_atomic_t received;

static void fail(const char* what) {
  say("%s", what);
  _exit(1);
}

static void receive(int signal, siginfo_t* info, void* context) {
  (void)signal, (void)context;
  if (info->si_code != SI_QUEUE || info->si_pid != getpid()) fail("wrong siginfo");
  if (info->si_value.sival_int != received + 1) fail("a signal was lost or doubled");
  received = received + 1;
}

static void* echo(void* value) { return value; }

static void take_turn(long turn) {
  for (int i = 0; i < 8; ++i) {
    const int next = received + 1;
    pthread_sigqueue(pthread_self(), SIGRTMIN, (union sigval){.sival_int = next});
    if (received != next) fail("a signal was lost");
  }
  const pid_t child = fork();
  if (child == 0 && turn % 2 == 0) raise(SIGUSR1);
  if (child == 0) _exit(turn % 100);
  int status = 0;
  if (waitpid(child, &status, WUNTRACED) != child) fail("waitpid failed");
  if (status != (turn % 2 == 0 ? SIGUSR1 : W_EXITCODE(turn % 100, 0))) fail("wrong exit status");

  pthread_t thread;
  void* result = NULL;
  pthread_create(&thread, NULL, echo, (void*)turn);
  if (pthread_join(thread, &result) != 0 || result != (void*)turn) fail("a thread failed");
}

int main(void) {
  sigaction(SIGRTMIN, &(struct sigaction){.sa_sigaction = receive, .sa_flags = SA_SIGINFO}, NULL);
  ready();
  for (long turn = 1;; ++turn) {
    const int asked = poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, 0) == 1;
    if (asked && !await_line()) return 0;
    take_turn(turn);
    if (asked) say("%ld", turn);
  }
}
