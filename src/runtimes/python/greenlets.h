// Parked greenlets, as gevent has them. Nothing lists them, so they are sought among all the
// objects that the collector knows.
#pragma once

#include "core/tasks.h"
#include "runtimes/python/functions.h"
#include "runtimes/python/thread_states.h"

namespace stacksnap::python {

class Greenlets {
 public:
  Greenlets(Objects& objects, Functions& functions) : objects_(objects), functions_(functions) {}

  void add_to(TaskList& list, const TaskOrder& order);

 private:
  // Returns false if some may have been missed.
  bool search(Address type);
  std::vector<RawFrame> frames_of(Address greenlet);

  Objects& objects_;
  Functions& functions_;
  Global type_{"greenlet", "greenlet", SIZE_MAX};
  std::vector<std::pair<Address, Address>> found_;  // each with its type
  bool found_all_ = false;
  Time search_due_;
};

}  // namespace stacksnap::python
