// The locks of the threading and io modules: which one a thread waits for, and who holds it.
#pragma once

#include "core/runtime.h"
#include "runtimes/python/interpreter.h"

namespace stacksnap::python {

// For the tracer.
class Locks {
 public:
  explicit Locks(const Instance& runtime);

  // `frame` is the innermost of the thread that `copy` is of.
  std::optional<RuntimeLock> awaited(const Call& futex, const Snapshot& copy,
                                     const RawFrame& frame);

 private:
  class Blocks;
  struct Found {
    Address object = 0;
    Address word = 0;  // in it, that is the lock or points to it
    std::string type;
    Time until;
  };

  Found check(const Objects& objects, Address object, Address futex, Address parked_on) const;
  Found search(Address futex, Address parked_on, const Snapshot& copy, const RawFrame& frame) const;

  Instance runtime_;
  Objects objects_;
  std::unordered_map<Address, Found> known_;  // by futex
  std::shared_ptr<Blocks> blocks_;            // for the wait stage
};

}  // namespace stacksnap::python
