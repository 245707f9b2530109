// One thread that only computes, in an inlined function, and one that only waits.
#include <pthread.h>
#include <semaphore.h>

#include "target.h"

static sem_t named;

FRAME static void* wait_for_ever(void* unused) {
  pthread_setname_np(pthread_self(), "waiter");
  sem_post(&named);
  pause();
  return unused;
}

FRAME static void compute(void) { burn(INT64_MAX); }

int main(void) {
  pthread_t waiter;
  sem_init(&named, 0, 0);
  pthread_create(&waiter, NULL, wait_for_ever, NULL);
  sem_wait(&named);
  ready();
  compute();
  KEEP_FRAME();
}
