// pauses SLEEPERS FRAMES CALLS: the main thread spins, and times its own pauses. A pause is a gap
// in its clock readings across which its count of voluntary switches rose. If CALLS is 1, it makes
// a system call every 5 µs. At each word from the test it says the pauses so far, in nanoseconds.
#include <pthread.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "../targets/target.h"

enum { kMost = 1 << 16, kLeastGapNs = 3000 };

static int64_t pauses[kMost];
static int count;
static int calls;

static long voluntary_switches(void) {
  struct rusage usage;
  getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_nvcsw;
}

FRAME static void spin(void) {
  long switches = voluntary_switches();
  for (int64_t last = now_ns(), called = last;;) {
    if (calls && last - called > 5000) {
      syscall(SYS_getppid);
      called = last;
    }
    const int64_t now = now_ns();
    if (now - last > kLeastGapNs) {
      const long before = switches;
      switches = voluntary_switches();
      if (switches != before && count < kMost) {
        pauses[count] = now - last;
        __atomic_add_fetch(&count, 1, __ATOMIC_SEQ_CST);
      }
    }
    last = now;
  }
}

FRAME static void descend(int frames) {
  volatile char locals[96];
  locals[0] = 0;
  frames > 1 ? descend(frames - 1) : spin();
  locals[1] = locals[0];
}

static void* sleeper(void* unused) {
  for (;;) pause();
  return unused;
}

static void* report(void* unused) {
  ready();
  for (int said = 0; await_line(); fflush(stdout)) {
    for (const int end = __atomic_load_n(&count, __ATOMIC_SEQ_CST); said < end; ++said) {
      printf("%ld ", (long)pauses[said]);
    }
    printf("\n");
  }
  exit(0);
  return unused;
}

int main(int argc, char** argv) {
  if (argc != 4) return 2;
  calls = atoi(argv[3]);
  pthread_t thread;
  for (int i = atoi(argv[1]); i > 0; --i) pthread_create(&thread, NULL, sleeper, NULL);
  pthread_create(&thread, NULL, report, NULL);
  descend(atoi(argv[2]));
}
