// The lists of interpreters and of their threads' states, and the GIL that they take turns at.
#pragma once

#include "runtimes/python/objects.h"

namespace stacksnap::python {

// The newest first, so the main one is last.
std::vector<Address> list_interpreters(const Objects& objects, Address runtime);

// A thread state's first bytes, which hold all that we read of it. Empty if they cannot be read.
std::string read_state(const Objects& objects, Address state);

// Calls `visit` with the address and bytes of `next` and of each older one, until it returns false.
void visit_states(const Objects& objects, Address next,
                  const std::function<bool(Address, std::string_view)>& visit);

// Numbers of which one is the thread's id in its own PID namespace, and no other is any thread's.
std::vector<Tid> possible_ids(const Objects& objects, std::string_view state);

// Of an int that is set while garbage is being collected.
Address collecting_flag(const Objects& objects, Address runtime, Address interpreter);

Address gil_of(const Objects& objects, Address runtime, Address interpreter);

// Whether a thread that sleeps on this futex waits for the GIL there.
bool is_wait_for_gil(const Objects& objects, Address gil, Address futex);

struct GilHolder {
  std::vector<Tid> ids;   // as possible_ids() has them; empty if it is free
  uint64_t switches = 0;  // how often it has changed hands
};
GilHolder read_gil_holder(const Objects& objects, Address gil);

}  // namespace stacksnap::python
