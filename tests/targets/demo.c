// A small busy program, for `make demo`: for two seconds one thread computes and one mostly waits.
#include <pthread.h>

#include "target.h"

FRAME static void compute(long turns) { burn(turns); }

FRAME static void parse(void) {
  compute(100000);
  KEEP_FRAME();
}

FRAME static void compress(void) {
  compute(300000);
  KEEP_FRAME();
}

FRAME static void serve_request(void) {
  parse();
  compress();
  KEEP_FRAME();
}

FRAME static void* write_log(void* unused) {
  for (;;) usleep(50000);
  return unused;
}

int main(void) {
  pthread_t logger;
  if (pthread_create(&logger, NULL, write_log, NULL) != 0) return 1;
  const int64_t end = now_ns() + 2000000000;
  while (now_ns() < end) serve_request();
  return 0;
}
