// Threads that sleep in a frame that grows, over the remains of earlier calls of the same function.
// Each says which functions it is really in, and then all stay asleep.
//   dead_frames THREADS SEED
#include <alloca.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>

#include "target.h"

struct walk {
  unsigned seed;
  int steps_left;
  int for_real;
  char path[256];
};

typedef void step(struct walk*);
step left, right, grows, grows_by_pointer;
static step* volatile pointers[] = {left, right, grows_by_pointer};

// Always inlined, so that the calls are the caller's own.
__attribute__((always_inline)) static inline void go_on(struct walk* w, const char* here) {
  strcat(strcat(w->path, " "), here);
  const int choice = rand_r(&w->seed) % 6;
  if (w->steps_left-- <= 0 ? choice % 2 : choice == 0) {
    grows(w);
  } else if (w->steps_left < 0) {
    pointers[2](w);
  } else if (choice == 1) {
    left(w);
  } else if (choice == 2) {
    right(w);
  } else {
    pointers[choice - 3](w);
  }
  KEEP_FRAME();
}

__attribute__((always_inline)) static inline void grow(struct walk* w, const char* here) {
  // Nothing clears it. The last call's is large enough to cover all the earlier ones.
  char* room = alloca(w->for_real ? 4096 + rand_r(&w->seed) % 4096 : rand_r(&w->seed) % 64 + 1);
  if (w->steps_left > 0) {
    go_on(w, here);
  } else if (w->for_real) {
    say("%ld%s %s", (long)syscall(SYS_gettid), w->path, here);
    pause();
    _exit(0);
  }
  __asm__ volatile("" : : "r"(room) : "memory");
}

FRAME void left(struct walk* w) { go_on(w, "left"); }

FRAME void right(struct walk* w) {
  char locals[96];
  __asm__ volatile("" : : "r"(locals) : "memory");
  go_on(w, "right");
}

FRAME void grows(struct walk* w) { grow(w, "grows"); }
FRAME void grows_by_pointer(struct walk* w) { grow(w, "grows_by_pointer"); }

FRAME void* begin(void* seed) {
  struct walk w = {.seed = (uintptr_t)seed};
  for (int round = 0; round <= 4; ++round) {
    w.for_real = round == 4;
    w.steps_left = rand_r(&w.seed) % (w.for_real ? 4 : 8);
    w.path[0] = '\0';
    go_on(&w, "begin");
  }
  return NULL;
}

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  ready();
  pthread_attr_t small;
  pthread_attr_init(&small);
  pthread_attr_setstacksize(&small, 1 << 18);
  srand(atoi(argv[2]));
  pthread_t thread;
  for (int i = atoi(argv[1]); i > 0; --i)
    pthread_create(&thread, &small, begin, (void*)(long)rand());
  return await_line();
}
