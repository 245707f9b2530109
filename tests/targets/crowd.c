// crowd SLEEPERS SPINNERS [DEPTH]: threads that sleep for ever, and threads that never do.
#include <pthread.h>
#include <stdlib.h>

#include "target.h"

static int depth;
static int started;

FRAME static void doze(void) {
  __atomic_add_fetch(&started, 1, __ATOMIC_SEQ_CST);
  for (;;) pause();
}

FRAME static void* sleeper(void* unused) {
  doze();
  KEEP_FRAME();
  return unused;
}

FRAME static void spin(int frames) {
  if (frames > 0) {
    spin(frames - 1);
    KEEP_FRAME();
    return;
  }
  __atomic_add_fetch(&started, 1, __ATOMIC_SEQ_CST);
  for (;;) burn(1000);
}

FRAME static void* spinner(void* unused) {
  spin(depth);
  KEEP_FRAME();
  return unused;
}

int main(int argc, char** argv) {
  const int sleepers = atoi(argv[1]);
  const int all = sleepers + atoi(argv[2]);
  depth = argc > 3 ? atoi(argv[3]) : 0;
  pthread_attr_t small;
  pthread_attr_init(&small);
  pthread_attr_setstacksize(&small, (256 << 10) + depth * 64);
  for (int i = 0; i < all; ++i) {
    pthread_t thread;
    if (pthread_create(&thread, &small, i < sleepers ? sleeper : spinner, NULL) != 0) return 1;
  }
  while (__atomic_load_n(&started, __ATOMIC_SEQ_CST) < all) sched_yield();
  ready();
  await_line();
  return 0;
}
