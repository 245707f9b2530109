// What CPython's runtime leads to: its interpreters, their modules, their threads' states, and the
// GIL that those take turns at.
#pragma once

#include <functional>

#include "core/wait.h"
#include "runtimes/python/objects.h"

namespace stacksnap::python {

// The newest first, so the main one is last.
std::vector<Address> list_interpreters(const Objects& objects);

// A variable of one of the main interpreter's modules, which may not have been imported yet.
class Global {
 public:
  // One search looks at no more than `most` modules, and the next goes on from there.
  Global(std::string_view module, std::string_view name, size_t most)
      : module_(module), name_(name), most_(most) {}

  // Its value, or 0. It is sought again now and then, since the interpreter may be started anew.
  Address find(Objects& objects);

 private:
  std::string_view module_;
  std::string_view name_;
  size_t most_;
  size_t index_ = 0;
  Address value_ = 0;
  Time due_;
};

// A thread state's first bytes, which hold all that we read of it. Empty if they cannot be read.
std::string read_state(const Objects& objects, Address state);

// Calls `visit` with the address and bytes of `next` and of each older one, until it returns false.
void visit_states(const Objects& objects, Address next,
                  const std::function<bool(Address, std::string_view)>& visit);

// Numbers of which one is the thread's id in its own PID namespace, and no other is any thread's.
std::vector<Tid> possible_ids(const Objects& objects, std::string_view state);

// Of an int that is set while garbage is being collected.
Address collecting_flag(const Objects& objects, Address interpreter);

Address gil_of(const Objects& objects, Address interpreter);

// Whether a thread that sleeps on this futex waits for the GIL there.
bool is_wait_for_gil(const Objects& objects, Address gil, Address futex);

// Its number is how often the GIL has changed hands.
LockTurn read_gil_turn(const Objects& objects, Address gil);

}  // namespace stacksnap::python
