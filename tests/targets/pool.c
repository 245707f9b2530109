// pool THREADS JOB_MICROSECONDS: that many threads wait for jobs, and the longest sleeper takes
// each. At the first word from the test, jobs start to come, about 100 a second. If they have no
// length, there is one, which says when it began and never ends.
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>

#include "target.h"

static sem_t jobs;
static int64_t length;
static int64_t worked;

FRAME static void work(void) {
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  if (length == 0) say("%ld.%09ld", (long)now.tv_sec, now.tv_nsec);
  const int64_t start = now_ns();
  while (length == 0 || now_ns() - start < length) burn(2000);
  __atomic_add_fetch(&worked, now_ns() - start, __ATOMIC_RELAXED);
}

FRAME static void* worker(void* unused) {
  for (;;) {
    if (sem_wait(&jobs) == 0) work();
  }
  return unused;
}

FRAME static void* feeder(void* unused) {
  do {
    usleep(random() % 20000);
    sem_post(&jobs);
  } while (length != 0);
  for (;;) pause();
  return unused;
}

int main(int argc, char** argv) {
  (void)argc;
  length = atol(argv[2]) * 1000;
  sem_init(&jobs, 0, 0);
  pthread_attr_t small;
  pthread_attr_init(&small);
  pthread_attr_setstacksize(&small, 256 << 10);
  pthread_t thread;
  for (int i = 0; i < atoi(argv[1]); ++i) {
    if (pthread_create(&thread, &small, worker, NULL) != 0) return 1;
  }
  ready();
  if (await_line()) pthread_create(&thread, &small, feeder, NULL);
  // To each further word it answers with the nanoseconds of work so far.
  while (await_line()) say("%ld", (long)__atomic_load_n(&worked, __ATOMIC_RELAXED));
  return 0;
}
