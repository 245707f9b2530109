// What the test targets share: frames that stay frames, and the handshake with the test.
#pragma once

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

// A function that is neither inlined, cloned nor merged with its twin.
#ifdef __clang__
#define FRAME __attribute__((noinline, disable_tail_calls))
#else
#define FRAME __attribute__((noipa))
#endif

// After a call, keeps it from becoming a jump.
#define KEEP_FRAME() __asm__ volatile("" ::: "memory")

// One line to the test, in one write.
__attribute__((format(printf, 1, 2))) static inline void say(const char* format, ...) {
  char line[1024];
  va_list args;
  va_start(args, format);
  int length = vsnprintf(line, sizeof line - 1, format, args);
  va_end(args);
  line[length++] = '\n';
  if (write(STDOUT_FILENO, line, length) != length) _exit(99);
}

// Where Yama is on, only an ancestor may attach unless the target says otherwise.
static inline void allow_tracing(void) { prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0); }

static inline void ready(void) {
  allow_tracing();
  say("ready");
}

// Sleeps until the test sends a line. Returns 0 once the test has closed the pipe.
static inline int await_line(void) {
  char c = 0;
  while (read(STDIN_FILENO, &c, 1) == 1) {
    if (c == '\n') return 1;
  }
  return 0;
}

static inline int64_t now_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

// Computes in the caller's own frame.
__attribute__((always_inline)) static inline void burn(long turns) {
  for (long i = 0; i < turns; ++i) __asm__ volatile("" : "+r"(i));
}
