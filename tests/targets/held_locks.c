// Threads asleep on every kind of lock, each named for what it waits for. The argument chooses:
//   kinds      locks that "owner" holds, and futexes that nobody does
//   orphans    locks whose owner has exited, or stayed behind at a fork
//   cycles     deadlocks, and one cycle that a timeout will break
//   ring N     one deadlock of N threads
//   busy       heavy but healthy contention
#include <linux/futex.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "target.h"

typedef pthread_mutex_t Mutex;
typedef void* Work(void*);

Mutex normal, recursive, errorcheck, adaptive, robust, inheriting, *on_heap, *shared;
Mutex own, first, second, beside_table, beside_join, retaken;
pthread_rwlock_t written, read_only, table;
pthread_cond_t signalled;
pthread_barrier_t half_full, all_hold;
sem_t empty, started;
int retaker_waits;

static pthread_t start(const char* name, Work* work, void* argument) {
  pthread_t thread;
  if (pthread_create(&thread, NULL, work, argument) != 0) abort();
  pthread_setname_np(thread, name);
  return thread;
}

static void init(Mutex* mutex, int (*set)(pthread_mutexattr_t*, int), int value) {
  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  if (set(&attributes, value) != 0 || pthread_mutex_init(mutex, &attributes) != 0) abort();
}

static void* lock(void* mutex) {
  pthread_mutex_lock(mutex);
  return NULL;
}

static void* lock_for_a_day(void* mutex) {
  pthread_mutex_timedlock(mutex, &(struct timespec){.tv_sec = time(NULL) + 86400});
  return NULL;
}

static void* read_lock(void* rwlock) { return (void*)(long)pthread_rwlock_rdlock(rwlock); }
static void* write_lock(void* rwlock) { return (void*)(long)pthread_rwlock_wrlock(rwlock); }
static void* join(void* thread) { return (void*)(long)pthread_join((pthread_t)thread, NULL); }
static void* await_post(void* semaphore) { return (void*)(long)sem_wait(semaphore); }
static void* await_others(void* barrier) { return (void*)(long)pthread_barrier_wait(barrier); }
static void* print(void* file) { return (void*)(long)fputs("text", file); }

static void* await_signal(void* condition) {
  pthread_mutex_lock(&retaken);
  retaker_waits = 1;
  pthread_cond_wait(condition, &retaken);
  return NULL;
}

// Somebody's own lock, which by chance has every byte of a held mutex.
static void* sleep_on_lookalike(void* unused) {
  static int words[10] = {2, 0, 0, 1};
  words[2] = getpid();
  syscall(SYS_futex, words, FUTEX_WAIT_PRIVATE, 2, NULL);
  return unused;
}

static void* hold_all(void* file) {
  Mutex* all[] = {&normal, &recursive,  &recursive, &errorcheck, &adaptive,
                  &robust, &inheriting, on_heap,    shared};
  for (size_t i = 0; i < sizeof all / sizeof *all; ++i) lock(all[i]);
  write_lock(&written);
  read_lock(&read_only);
  flockfile(file);
  for (lock(&retaken); !retaker_waits; lock(&retaken)) pthread_mutex_unlock(&retaken);
  pthread_cond_signal(&signalled);
  sem_post(&started);
  for (;;) pause();
}

static void kinds(void) {
  on_heap = calloc(1, sizeof *on_heap);
  shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  init(&recursive, pthread_mutexattr_settype, PTHREAD_MUTEX_RECURSIVE);
  init(&errorcheck, pthread_mutexattr_settype, PTHREAD_MUTEX_ERRORCHECK);
  init(&adaptive, pthread_mutexattr_settype, PTHREAD_MUTEX_ADAPTIVE_NP);
  init(&robust, pthread_mutexattr_setrobust, PTHREAD_MUTEX_ROBUST);
  init(shared, pthread_mutexattr_setpshared, PTHREAD_PROCESS_SHARED);
  pthread_barrier_init(&half_full, NULL, 2);
  if (fork() == 0) {
    allow_tracing();
    pthread_setname_np(pthread_self(), "shared");
    while (pthread_mutex_trylock(shared) == 0) {
      pthread_mutex_unlock(shared);
      usleep(1000);
    }
    lock(shared);
  }
  FILE* file = fopen("/dev/null", "w");
  static pthread_cond_t idle;
  static Mutex beside_idle;
  start("retaken", await_signal, &signalled);
  const pthread_t owner = start("owner", hold_all, file);
  sem_wait(&started);
  start("normal", lock, &normal);
  start("timed", lock_for_a_day, &normal);
  start("recursive", lock, &recursive);
  start("errorcheck", lock, &errorcheck);
  start("adaptive", lock, &adaptive);
  start("robust", lock, &robust);
  start("inheriting", lock, &inheriting);
  start("on_heap", lock, on_heap);
  start("reader", read_lock, &written);
  start("writer", write_lock, &written);
  start("after_readers", write_lock, &read_only);
  start("joiner", join, (void*)owner);
  start("semaphore", await_post, &empty);
  start("barrier", await_others, &half_full);
  start("stdio", print, file);
  start("lookalike", sleep_on_lookalike, NULL);
  pthread_setname_np(pthread_self(), "condition");
  lock(&beside_idle);
  ready();
  pthread_cond_wait(&idle, &beside_idle);
}

static void orphans(void) {
  lock(&first);
  if (fork() == 0) {
    allow_tracing();
    pthread_setname_np(pthread_self(), "forked");
    lock(&first);
  }
  join((void*)start("gone", lock, &normal));
  start("orphan", lock, &normal);
}

// Takes one lock, waits until every such thread has, and then takes another.
struct Steps {
  Work* take;
  void* held;
  Work* then;
  void* wanted;
};

static void* two_steps(void* argument) {
  const struct Steps* steps = argument;
  steps->take(steps->held);
  pthread_barrier_wait(&all_hold);
  return steps->then(steps->wanted);
}

static void cycles(void) {
  static struct Steps self = {lock, &own, lock, &own};
  static struct Steps writer = {write_lock, &table, lock, &beside_table};
  static struct Steps reader = {lock, &beside_table, read_lock, &table};
  static struct Steps joined = {await_post, &started, lock, &beside_join};
  static struct Steps joiner = {lock, &beside_join, join, NULL};
  static struct Steps patient = {lock, &first, lock, &second};
  static struct Steps impatient = {lock, &second, lock_for_a_day, &first};
  pthread_barrier_init(&all_hold, NULL, 7);
  sem_post(&started);
  start("self", two_steps, &self);
  start("writer", two_steps, &writer);
  start("reader", two_steps, &reader);
  joiner.wanted = (void*)start("joined", two_steps, &joined);
  start("joiner", two_steps, &joiner);
  start("patient", two_steps, &patient);
  start("impatient", two_steps, &impatient);
}

static void ring(int size) {
  Mutex* locks = calloc(size, sizeof *locks);
  struct Steps* steps = calloc(size, sizeof *steps);
  pthread_barrier_init(&all_hold, NULL, size);
  for (int i = 0; i < size; ++i) {
    steps[i] = (struct Steps){lock, &locks[i], lock, &locks[(i + 1) % size]};
    start("ring", two_steps, &steps[i]);
  }
}

// Every thread takes each lock in turn, so that waits read at different moments form cycles.
static void* contend(void* seed) {
  Mutex* locks[] = {&first, &second, &inheriting};
  for (unsigned state = (uintptr_t)seed;;) {
    Mutex* mutex = locks[rand_r(&state) % 3];
    lock(mutex);
    usleep(1);
    pthread_mutex_unlock(mutex);
  }
}

int main(int argc, char** argv) {
  sem_init(&empty, 0, 0);
  sem_init(&started, 0, 0);
  init(&inheriting, pthread_mutexattr_setprotocol, PTHREAD_PRIO_INHERIT);
  const char* scene = argc > 1 ? argv[1] : "";
  if (strcmp(scene, "kinds") == 0) kinds();
  if (strcmp(scene, "orphans") == 0) orphans();
  if (strcmp(scene, "cycles") == 0) cycles();
  if (strcmp(scene, "ring") == 0) ring(atoi(argv[2]));
  for (long i = 0; strcmp(scene, "busy") == 0 && i < 12; ++i) start("busy", contend, (void*)i);
  ready();
  return await_line();
}
