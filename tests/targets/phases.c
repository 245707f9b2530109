// phases [SLEEPERS]: at each word from the test, another thread moves on from one sleep to the
// next, and then to a spin. SLEEPERS more threads never wake.
#include <pthread.h>
#include <stdlib.h>

#include "target.h"

FRAME static void first_sleep(void) {
  await_line();
  KEEP_FRAME();
}

FRAME static void second_sleep(void) {
  await_line();
  KEEP_FRAME();
}

FRAME static void last_spin(void) {
  for (;;) burn(1000);
}

static void* mover(void* unused) {
  first_sleep();
  pthread_setname_np(pthread_self(), "moved");
  second_sleep();
  last_spin();
  return unused;
}

static void* idle(void* unused) {
  for (;;) pause();
  return unused;
}

int main(int argc, char** argv) {
  pthread_t thread;
  for (int i = 0; argc > 1 && i < atoi(argv[1]); ++i) pthread_create(&thread, NULL, idle, NULL);
  pthread_create(&thread, NULL, mover, NULL);
  ready();
  idle(NULL);
}
