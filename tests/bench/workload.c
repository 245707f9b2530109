// workload KIND THREADS...: does work whose true shares it knows from its own clock. At each word
// from the test it says its totals so far: the turns of work done, then nanoseconds in each part.
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>

#include "../targets/target.h"

enum { kParts = 10, kMillisecond = 1000000 };

static int64_t totals[kParts + 1];

static void add(int index, int64_t amount) {
  __atomic_add_fetch(&totals[index], amount, __ATOMIC_RELAXED);
}

// part_N computes until `end`, and is credited with all of the time that it took.
#define PART(n)                             \
  FRAME static void part_##n(int64_t end) { \
    const int64_t start = now_ns();         \
    while (now_ns() < end) burn(1500);      \
    add(n, now_ns() - start);               \
  }
// clang-format off
PART(1) PART(2) PART(3) PART(4) PART(5) PART(6) PART(7) PART(8) PART(9) PART(10)
static void (*const parts[])(int64_t) = {part_1, part_2, part_3, part_4, part_5,
                                         part_6, part_7, part_8, part_9, part_10};
// clang-format on

static void sleep_until(int64_t end) {
  const struct timespec time = {end / 1000000000, end % 1000000000};
  clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &time, NULL);
}

FRAME static void cycle(void) {
  const int64_t period = 10 * kMillisecond;
  const int64_t start = (now_ns() / period + 1) * period;
  sleep_until(start);
  part_1(start + 2 * kMillisecond);
  part_2(start + 5 * kMillisecond);
}

FRAME static void ladder(void) {
  for (int i = 0; i < kParts; ++i) parts[i](now_ns() + (i + 1) * 100000);
}

FRAME static void waker(void) {
  sleep_until(now_ns() + 5 * kMillisecond + random() % (10 * kMillisecond));
  part_1(now_ns() + 200000);
}

// Like a lightly loaded server's thread: a request about every 20 ms.
FRAME static void server(void) {
  poll(NULL, 0, 10 + (int)(random() % 20));
  part_1(now_ns() + 100000);
}

FRAME static void busy(void) { burn(100000); }

// Goes down a random path, so that hardly any stack is ever seen twice.
static void wander(int frames);
#define TURN(name)                     \
  FRAME static void name(int frames) { \
    wander(frames - 1);                \
    KEEP_FRAME();                      \
  }
// clang-format off
TURN(north) TURN(east) TURN(south) TURN(west)
static void (*const turns[])(int) = {north, east, south, west};
// clang-format on

FRAME static void wander(int frames) {
  if (frames == 0) return busy();
  turns[random() % 4](frames);
}

FRAME static void wanderer(void) { wander(30); }

FRAME static void sleeper(void) { pause(); }

static sem_t jobs;

// They take jobs in the order in which they fell asleep, so each wake is of the longest sleeper.
FRAME static void pool(void) {
  sem_wait(&jobs);
  part_1(now_ns() + 200000);
}

FRAME static void slow_pool(void) {
  sem_wait(&jobs);
  part_1(now_ns() + 30 * kMillisecond);
}

// A job about every 10 ms.
FRAME static void feeder(void) {
  sleep_until(now_ns() + random() % (20 * kMillisecond));
  sem_post(&jobs);
}

FRAME static void slow_feeder(void) {
  sleep_until(now_ns() + random() % (200 * kMillisecond));
  sem_post(&jobs);
}

FRAME static void rare(void) {
  sleep_until(now_ns() + 2500L * kMillisecond + random() % (100 * kMillisecond));
  part_1(now_ns() + 30 * kMillisecond);
}

static void* repeat(void* work) {
  for (;; add(0, 1)) ((void (*)(void))work)();
  return NULL;
}

int main(int argc, char** argv) {
  const struct {
    const char* name;
    void (*work)(void);
  } kinds[] = {{"cycle", cycle},
               {"ladder", ladder},
               {"waker", waker},
               {"server", server},
               {"busy", busy},
               {"wanderer", wanderer},
               {"sleeper", sleeper},
               {"pool", pool},
               {"slow_pool", slow_pool},
               {"feeder", feeder},
               {"slow_feeder", slow_feeder},
               {"rare", rare}};
  sem_init(&jobs, 0, 0);
  for (int arg = 1; arg + 1 < argc; arg += 2) {
    for (size_t kind = 0; kind < sizeof kinds / sizeof *kinds; ++kind) {
      const int threads = strcmp(argv[arg], kinds[kind].name) == 0 ? atoi(argv[arg + 1]) : 0;
      pthread_t thread;
      for (int i = 0; i < threads; ++i)
        pthread_create(&thread, NULL, repeat, (void*)kinds[kind].work);
    }
  }
  ready();
  while (await_line()) {
    for (int i = 0; i <= kParts; ++i)
      printf("%ld ", (long)__atomic_load_n(&totals[i], __ATOMIC_RELAXED));
    printf("\n");
    fflush(stdout);
  }
  return 0;
}
