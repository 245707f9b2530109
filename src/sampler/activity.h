// What a thread has been doing, whether its last snapshot still holds, and so how it is to be
// counted next. Nothing here touches a process.
#pragma once

#include "os/procfs.h"
#include "sampler/policy.h"
#include "targets/per_thread.h"

namespace stacksnap {

// What a look at a thread has shown.
struct Look {
  State state = State::Running;
  bool has_snapshot = false;             // the worker has got one from it
  std::optional<Schedstat> holds_while;  // the thread has not run as long as this is its schedstat
  uint64_t replay = 0;                   // Life::replay_number(): it is in one call all that time
};

class Activity {
 public:
  History history;
  // Its process, while it is in that one's list of quiet threads.
  Process* listed_in = nullptr;

  void note_schedstat(const Schedstat& now, Time time);
  const Schedstat& schedstat() const { return schedstat_; }
  Time looked_at() const { return looked_at_; }
  // Whether it has been seen to run, or was born during the run.
  bool has_ever_run() const { return ran_lately_ || history.ran_at != Time(); }
  // Whether it has run since the last call.
  bool take_has_run() { return std::exchange(ran_lately_, false); }

  // The share of recent time that it was running or runnable.
  double busy() const { return busy_; }
  // Only such a thread will be in the same state at a later look.
  bool always_busy() const { return busy_ > 0.9; }
  // Whether it has lately waited for a CPU longer than it has run, and most likely does so now.
  bool is_contended() const { return queueing_ns_ > 0; }
  bool queues() const { return is_contended() && state() == State::Running; }

  const Look& last_look() const { return look_; }
  State state() const { return look_.state; }
  // It sleeps, and its sample holds until it wakes.
  bool rests() const { return look_.holds_while && state() != State::Running; }
  void saw(const Look& look) {
    look_ = look;
    history.must_look = false;
    note_change();
  }
  // It has been woken, and waits for a CPU with its stack as it was.
  void note_woken() { look_.state = State::Running; }
  // It has run, or what we would say of it has changed.
  void expire() {
    look_.holds_while.reset();
    history.must_look = true;
    note_change();
  }

  // Returns when its pauses will again have taken no more than `share` of its recent time.
  Time note_pause(Duration pause, double share, Time now);

  // Our arrival on its CPU took it off, at no fair moment, and it has not run since.
  void note_preempted_by_us(std::optional<Schedstat> schedstat) { preempted_by_us_ = schedstat; }
  const std::optional<Schedstat>& preempted_by_us() const { return preempted_by_us_; }

 private:
  void note_change() const {
    if (listed_in != nullptr) ++listed_in->changes;
  }

  Look look_;
  Schedstat schedstat_;
  Time looked_at_;
  bool ran_lately_ = false;
  Time rested_at_;
  double busy_ = 1;
  double queueing_ns_ = 0;
  std::optional<Schedstat> preempted_by_us_;
};

using Activities = PerThread<Activity>;

// What is known of a thread now. Each read of /proc is made only when the choice has come to
// depend on it.
struct Evidence {
  bool stop_awaited = false;
  bool owed_rounds = false;
  uint64_t replay = 0;
  Schedstat schedstat;
  std::optional<State> state;  // if the user asks for states
  bool running = false;        // a peek has been tried, and found it so
  bool may_stop = false;
};

enum class Way {
  Defer,  // the round is owed to the next stack that it shows
  Reuse,  // its last snapshot
  Peek,   // if that finds it running, choose again
  Stop,
  Unseen,  // it must not be stopped: a clock event shows its stack, or it counts as [running]
};
Way choose_way(const Activity& activity, const Evidence& now);

}  // namespace stacksnap
