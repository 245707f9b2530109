// One process's CPython: the frames and the name of each of its threads.
#pragma once

#include "runtimes/python/frames.h"
#include "runtimes/python/global.h"
#include "runtimes/python/thread_states.h"

namespace stacksnap::python {

// What reading needs, as a value that any thread can be given.
struct Instance {
  std::shared_ptr<const Memory> memory;
  Layout layout;
  Anchors anchors;
};

// Each `id` is a thread's in its own PID namespace.
class Interpreter {
 public:
  Interpreter(Instance runtime, bool wants_lines);
  Interpreter(const Interpreter&) = delete;
  Interpreter& operator=(const Interpreter&) = delete;

  const Instance& runtime() const { return runtime_; }

  // The thread must stand still, and `copy` be of its stack.
  Script read_script(Tid id, const Snapshot& copy);

  // Of the last script that was read.
  const RawFrame& innermost() const { return innermost_; }
  bool is_collecting() const;

  // As the threading module has it; empty if that has none.
  std::string thread_name(Tid id, uint64_t round);

  // The address of the GIL that a sleeper on this futex waits for, or 0.
  Address awaited_gil(Address futex) const;

 private:
  struct State {
    Address address = 0;
    uint64_t pthread = 0;
  };

  std::vector<uint64_t> read_heads(const std::vector<Address>& interpreters) const;
  void find_states(Tid id);
  Script read_known(Tid id, const Snapshot& copy);

  Instance runtime_;
  Objects objects_;
  Functions functions_;

  std::vector<uint64_t> heads_;  // as of the last search
  std::vector<Address> gils_;
  std::vector<Address> collecting_flags_;
  RawFrame innermost_;
  Time whole_search_allowed_;
  std::unordered_map<Address, Address> unread_;         // by interpreter: the state to go on from
  std::unordered_map<Tid, std::vector<State>> states_;  // one for each interpreter that it has used

  Global active_threads_{"threading", "_active", 4096};
  std::vector<Objects::Item> threads_;
  uint64_t threads_read_in_ = 0;  // rounds
  uint64_t searched_in_ = 0;
};

}  // namespace stacksnap::python
