// fibers THREADS KB spin|nap [home]: each thread runs KB deep on a stack at the low end of a large
// heap, or on its own. It answers a line with the longest gap that a spinning one saw, in µs.
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#include "target.h"

enum { HEAP = 400 << 20, SPARE = 64 << 10 };
static int depth, naps, at_home;
static char* heap;
static pthread_barrier_t all_deep;
static volatile int64_t longest_ns;

FRAME static void at_bottom(void) {
  pthread_barrier_wait(&all_deep);
  for (int64_t before = now_ns();;) {
    if (naps) usleep(20000);
    const int64_t now = now_ns();
    if (now - before > longest_ns) longest_ns = now - before;
    before = now;
  }
}

FRAME static int descend(int left) {
  volatile char frame[1000];
  frame[0] = 1;
  left > 0 ? (void)descend(left - 1) : at_bottom();
  return frame[0];
}

FRAME static void fiber_entry(void) {
  descend(depth);
  KEEP_FRAME();
}

static void* run(void* index) {
  if (at_home) fiber_entry();
  const size_t size = depth * (size_t)1024 + SPARE;
  ucontext_t fiber;
  getcontext(&fiber);
  fiber.uc_stack = (stack_t){.ss_sp = heap + (size_t)index * size, .ss_size = size};
  fiber.uc_link = NULL;
  makecontext(&fiber, fiber_entry, 0);
  setcontext(&fiber);
  return NULL;
}

int main(int argc, char** argv) {
  if (argc < 4) return 2;
  const long threads = atol(argv[1]);
  depth = atoi(argv[2]);
  naps = strcmp(argv[3], "nap") == 0;
  at_home = argc > 4;
  heap = malloc(HEAP);
  pthread_barrier_init(&all_deep, NULL, threads + 1);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, (at_home ? depth * (size_t)1024 : 0) + 4 * (size_t)SPARE);
  for (long i = 0; i < threads; ++i) pthread_create(&(pthread_t){0}, &attributes, run, (void*)i);
  pthread_barrier_wait(&all_deep);
  ready();
  while (await_line()) {
    say("%ld", (long)(longest_ns / 1000));
    longest_ns = 0;
  }
  return 0;
}
