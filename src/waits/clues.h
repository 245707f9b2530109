// The facts of a wait that pass, which the tracer notes while the thread still sleeps. That takes a
// few small reads, whatever the target is like. All that can be slow is left to the WaitReader.
#pragma once

#include <functional>

#include "waits/calls.h"
#include "waits/descriptors.h"
#include "waits/pthread_locks.h"

namespace stacksnap {

// A client polls its socket and perhaps a wake-up pipe or two. More would say little.
constexpr size_t kFewDescriptors = 3;

struct WaitClues {
  Wait wait;                                // as far as it is known without a search
  SleepingCall call;                        // has no name outside a call
  std::vector<OpenDescriptor> descriptors;  // if it waits on just a few
  std::vector<int> many_descriptors;        // otherwise, as in an event loop
  std::optional<PthreadLock> lock;
  // For a runtime's lock. Its waiters wake now and then, but cannot get on during the same turn.
  mutable LockTurn turn;
  std::function<LockTurn()> read_turn;

  // Whether somebody may hold what it waits for, which can change while it sleeps on.
  bool may_have_holder() const;
  // Whether a table must be read soon, before a socket is closed.
  bool names_socket() const;
};

// None if it waits for nothing, as in a stop.
std::optional<WaitClues> gather_clues(const Sleeper& sleeper);

// What the memory around a futex word says now.
std::optional<PthreadLock> read_pthread_lock(const SleepingCall& futex);

}  // namespace stacksnap
