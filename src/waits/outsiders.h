// Follows waits to the threads that a round has not brought, and reads from /proc what those wait
// for in turn. None is attached to.
#pragma once

#include <deque>
#include <set>

#include "waits/deadlocks.h"

namespace stacksnap {

// For one round's waiters.
class Outsiders {
 public:
  // Unless `whole`, it goes only as far as a deadlock could.
  Outsiders(WaitReader& reader, bool whole) : reader_(reader), whole_(whole) {}

  // Appends those that wait for somebody too, of all that `waiters[start]` leads to.
  void follow(std::vector<Waiter>& waiters, size_t start);

  // These two are for a `whole` one. The first reads a process once.
  std::vector<const Outsider*> threads_of(Pid pid);
  // All that `processes` lead to, but for `targets`. Equal threads are one, and texts are clean.
  std::vector<Outsider> list_from(const std::set<Pid>& processes,
                                  const std::map<Pid, Tid>& targets);

 private:
  struct Entry {
    Outsider thread;
    WaitClues clues;
  };

  bool read_process(Pid pid, std::vector<Waiter>& waiters);

  WaitReader& reader_;
  bool whole_;
  std::map<Pid, bool> is_stuck_;
  std::deque<Entry> entries_;
  AddressSpace no_space_;
};

}  // namespace stacksnap
