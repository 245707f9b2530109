// A piece of work on a thread of its own, whose end can be polled for.
#pragma once

#include <atomic>
#include <functional>
#include <optional>
#include <string>
#include <thread>

#include "os/procfs.h"

namespace stacksnap {

class Job {
 public:
  // Writes to the eventfd `bell` when the work is done.
  Job(const char* name, int bell, std::function<void()> work);
  // Returns only when the kernel has finished with the thread, and so let go of its tracees.
  ~Job();

  bool done() const { return done_; }
  // Once it is done: what it threw.
  const std::optional<std::string>& error() const { return error_; }

  void signal(int number);

  // Whether it has been in one uninterruptible sleep for `limit`, as on a lock that a target holds.
  // Call it several times a second.
  bool is_stuck(Duration limit);

 private:
  std::optional<std::string> error_;
  std::atomic<Tid> tid_ = 0;
  std::atomic<bool> done_ = false;
  std::optional<Schedstat> schedstat_;
  Time asleep_since_;
  std::thread thread_;
};

}  // namespace stacksnap
