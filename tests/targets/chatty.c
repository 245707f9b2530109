// chatty MICROSECONDS THREADS: computes for that long between cheap system calls.
// Says what share of the time it computes, as timed alone before any sampling.
#include <pthread.h>
#include <stdlib.h>
#include <sys/syscall.h>

#include "target.h"

static long turns = 1000;

FRAME static void compute(void) { burn(turns); }

FRAME static void call(void) {
  syscall(SYS_getppid);
  KEEP_FRAME();
}

// The least of many tries, which no other load can raise.
static double nanoseconds_for(void (*work)(void)) {
  int64_t least = INT64_MAX;
  for (int attempt = 0; attempt < 100; ++attempt) {
    const int64_t start = now_ns();
    for (int i = 0; i < 20; ++i) work();
    const int64_t took = now_ns() - start;
    if (took < least) least = took;
  }
  return (double)least / 20;
}

FRAME static void* chatter(void* unused) {
  for (;;) {
    compute();
    call();
  }
  return unused;
}

int main(int argc, char** argv) {
  (void)argc;
  turns = (long)(atof(argv[1]) * 1000 * (double)turns / nanoseconds_for(compute));
  const double computing = nanoseconds_for(compute);
  const double calling = nanoseconds_for(call);
  for (int i = 1; i < atoi(argv[2]); ++i) {
    pthread_t thread;
    pthread_create(&thread, NULL, chatter, NULL);
  }
  ready();
  say("%f", computing / (computing + calling));
  chatter(NULL);
}
