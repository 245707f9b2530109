// shop MODE: a program with a known fault, or none. It says "ready".
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#define KEPT __attribute__((noinline, optimize("no-optimize-sibling-calls")))

static pthread_mutex_t accounts = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t ledger = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t has_job = PTHREAD_COND_INITIALIZER;
static pthread_barrier_t both;
static volatile long sink;

static void ready(void) {
  puts("ready");
  fflush(stdout);
}

static void start(void* (*run)(void*), int count) {
  for (pthread_t thread; count > 0; --count) pthread_create(&thread, NULL, run, NULL);
}

KEPT static void* transfer(void* unused) {
  pthread_mutex_lock(&accounts);
  pthread_barrier_wait(&both);
  pthread_mutex_lock(&ledger);
  return unused;
}

KEPT static void* refund(void* unused) {
  pthread_mutex_lock(&ledger);
  pthread_barrier_wait(&both);
  pthread_mutex_lock(&accounts);
  return unused;
}

KEPT static void on_signal(int number) {
  const time_t now = number;
  struct tm parts;
  localtime_r(&now, &parts);
}

KEPT static void save_snapshot(void) {
  pthread_mutex_lock(&ledger);
  usleep(400000);
  pthread_mutex_unlock(&ledger);
}

KEPT static void* serve_orders(void* unused) {
  for (;;) {
    pthread_mutex_lock(&ledger);
    ++sink;
    pthread_mutex_unlock(&ledger);
    usleep(2000);
  }
  return unused;
}

KEPT static void* write_log(void* unused) {
  for (;;) {
    pthread_mutex_lock(&ledger);
    usleep(2000);
    pthread_mutex_unlock(&ledger);
    usleep(100);
  }
  return unused;
}

// Only its name speaks of a lock.
KEPT static void* deadlock_watcher(void* unused) {
  pthread_mutex_lock(&accounts);
  for (;;) pthread_cond_wait(&has_job, &accounts);
  return unused;
}

// It waits to be put in its cgroup first.
KEPT static void scan_index(void) {
  enum { kSize = 96 << 20, kPiece = 1 << 20 };
  static char piece[kPiece] = {1};
  getchar();
  const int file = open("index", O_RDWR | O_CREAT, 0600);
  for (int at = 0; at < kSize; at += kPiece) sink = write(file, piece, kPiece) + fdatasync(file);
  char* index = mmap(NULL, kSize, PROT_READ, MAP_SHARED, file, 0);
  madvise(index, kSize, MADV_RANDOM);
  ready();
  for (;;) sink += index[random() % kSize];
}

int main(int argc, char** argv) {
  const char* mode = argv[argc - 1];
  pthread_barrier_init(&both, NULL, 2);
  ready();
  if (strcmp(mode, "deadlock") == 0) {
    start(transfer, 1);
    start(refund, 1);
  } else if (strcmp(mode, "signal") == 0) {
    signal(SIGALRM, on_signal);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL);
    for (;;) on_signal(0);
  } else if (strcmp(mode, "periodic") == 0) {
    start(serve_orders, 3);
    for (;; usleep(600000)) save_snapshot();
  } else if (strcmp(mode, "contention") == 0) {
    start(write_log, 6);
  } else if (strcmp(mode, "paging") == 0) {
    scan_index();
  } else {
    start(deadlock_watcher, 4);
  }
  pause();
}
