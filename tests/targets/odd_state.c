// odd_state KIND [PROGRAM ARG...]: a spinning thread, beside a thread that is in an odd state.
#include <linux/io_uring.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>

#include "target.h"

static char** arguments;
static volatile int spinning;

FRAME static void* spinner(void* unused) {
  spinning = 1;
  for (;;) burn(1000);
  return unused;
}

// It stays in D state, where it cannot be stopped, until the child gets the test's word.
FRAME static void vfork_parent(void) {
  if (vfork() == 0) {
    say("ready");
    _exit(await_line());
  }
  say("released");
  for (;;) pause();
}

FRAME static void* exec_at_word(void* unused) {
  ready();
  await_line();
  execv(arguments[2], arguments + 2);
  return unused;
}

static void* idle(void* unused) {
  for (;;) pause();
  return unused;
}

// From a thread that is not the leader.
static void* exec_at_once(void* unused) {
  execl("/proc/self/exe", arguments[0], "exec-loop", "again", NULL);
  return unused;
}

FRAME static void* mayfly(void* unused) {
  burn(100000);
  return unused;
}

FRAME static void* churner(void* unused) {
  for (;;) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, mayfly, NULL) == 0) pthread_join(thread, NULL);
  }
  return unused;
}

// Each makes the next, so one that is missed during the attach takes all the rest with it.
FRAME static void* relay(void* unused) {
  pthread_t next;
  burn(20000);
  while (pthread_create(&next, NULL, relay, NULL) != 0) continue;
  pthread_detach(next);
  return unused;
}

static void start(void* (*body)(void*), int count) {
  for (pthread_t thread; count > 0; --count) pthread_create(&thread, NULL, body, NULL);
}

// The kernel adds a thread of its own, to poll the ring.
static void start_ring(void) {
  struct io_uring_params settings = {.flags = IORING_SETUP_SQPOLL, .sq_thread_idle = 50};
  say(syscall(SYS_io_uring_setup, 4, &settings) >= 0 ? "ready" : "no io_uring");
  for (;;) pause();
}

static int is(const char* kind) { return strcmp(arguments[1], kind) == 0; }

int main(int argc, char** argv) {
  arguments = argv;
  allow_tracing();
  if (is("exec-loop")) {
    if (argc == 2) ready();
    start(idle, 20);
    start(exec_at_once, 1);
    idle(NULL);
  }
  start(is("relay") ? relay : spinner, 1);
  while (!is("relay") && !spinning) sched_yield();
  if (is("vfork")) vfork_parent();
  if (is("thread-exec")) start(exec_at_word, 1);
  if (is("uring")) start_ring();
  if (is("crash")) *(volatile int*)(intptr_t)argc = 0;
  if (is("churn")) start(churner, 2);
  if (!is("thread-exec")) ready();
  if (is("main-exits")) pthread_exit(NULL);
  idle(NULL);
}
