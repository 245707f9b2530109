// Three threads in a deadlock, one queued behind them, and an idle pool of any size.
#include <pthread.h>
#include <stdlib.h>

#include <mutex>

#include "target.h"

namespace bank {

std::mutex ledger, vault, journal;
pthread_barrier_t all_hold_one;
pthread_mutex_t queue_lock = PTHREAD_MUTEX_INITIALIZER;
pthread_cond_t queue_filled = PTHREAD_COND_INITIALIZER;

FRAME void transfer(std::mutex& from, std::mutex& to) {
  const std::lock_guard first(from);
  pthread_barrier_wait(&all_hold_one);
  const std::lock_guard second(to);
}

void* teller(void*) { return transfer(ledger, vault), nullptr; }
void* guard(void*) { return transfer(vault, journal), nullptr; }
void* auditor(void*) { return transfer(journal, ledger), nullptr; }

void* reporter(void*) {
  pthread_barrier_wait(&all_hold_one);
  const std::lock_guard lock(ledger);
  return nullptr;
}

void* worker(void*) {
  pthread_mutex_lock(&queue_lock);
  for (;;) pthread_cond_wait(&queue_filled, &queue_lock);
}

}  // namespace bank

static pthread_t start(const char* name, void* (*work)(void*)) {
  pthread_t thread;
  if (pthread_create(&thread, nullptr, work, nullptr) != 0) abort();
  pthread_setname_np(thread, name);
  return thread;
}

int main(int argc, char** argv) {
  pthread_barrier_init(&bank::all_hold_one, nullptr, 4);
  const pthread_t teller = start("teller", bank::teller);
  start("guard", bank::guard);
  start("auditor", bank::auditor);
  start("reporter", bank::reporter);
  for (int i = 0; i < (argc > 1 ? atoi(argv[1]) : 0); ++i) {
    char name[24];
    snprintf(name, sizeof name, "worker-%d", i);
    start(name, bank::worker);
  }
  ready();
  pthread_join(teller, nullptr);
}
