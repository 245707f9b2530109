// The tracer: attaches, takes rounds on schedule, and lets go.
#pragma once

#include <atomic>

#include "os/command.h"
#include "sampler/channel.h"
#include "sampler/schedule.h"
#include "targets/plan.h"

namespace stacksnap {

class Tracer {
 public:
  // `command`, if there is one, is the only target, and is released by run().
  Tracer(const Plan& plan, Channel& channel, Command* command);
  ~Tracer();

  // Call it on a thread of its own, and end that thread afterwards: its exit lets go of every
  // target, and unlike a detach it wakes no sleeper. Unless it is_over(), it was only interrupted,
  // and may be run again, on another thread.
  void run();
  // After each run, once its thread has ended. No target waits for this, which can take long.
  void clear_up();

  // The rest is for any thread.
  //
  // Send the tracer's thread a SIGCHLD to wake it.
  enum class Order { Sample, Pause, End };
  void order(Order order);
  // Whether it takes no rounds and has sent all, but stays for a call that it is finishing.
  bool lingers() const { return lingers_; }
  bool is_over() const { return is_over_; }
  // Once it is over: why, if it failed.
  const std::optional<std::string>& error() const { return error_; }

 private:
  struct Parts;

  void attach_targets();
  void attach_found(std::vector<std::string>& failures);
  bool attach_newcomer();
  void attach_again();

  Time ends_at() const;
  bool sample();
  bool wait_until(Time deadline);
  bool targets_gone();
  void collect_owed();
  void start();
  void take_rounds();
  bool linger();

  const Plan& plan_;
  Channel& channel_;
  Command* command_;
  TraceCounts counts_;
  std::unique_ptr<Parts> parts_;  // of one run

  std::optional<Schedule> schedule_;
  Time started_;
  std::atomic<bool> interrupted_ = false;
  std::atomic<Order> order_ = Order::Sample;
  std::atomic<bool> lingers_ = false;
  std::atomic<bool> is_over_ = false;
  std::optional<std::string> error_;

  // What an interrupted run leaves for the next: each process with its start.
  struct Left {
    Pid pid;
    uint64_t started;
    bool followed;
  };
  std::vector<Left> left_;
  // In clock ticks since boot. A descendant that is younger is ours to sample.
  uint64_t followed_until_ = 0;
};

}  // namespace stacksnap
