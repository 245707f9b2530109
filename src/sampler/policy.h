// Which threads a round looks at. It reads no clock and no /proc, so it is tested by simulation.
//
// A look stands for the rounds until the next one. Each thread has its turn once in so many rounds,
// its stride, whatever it does. So a long stride is coarse, but favours no kind of work.
#pragma once

#include <cstddef>

#include "core/ids.h"

namespace stacksnap {

// What the policy keeps of a thread.
struct History {
  uint32_t phase = 0;      // of its turns
  bool quiet = false;      // it seldom runs; the others are active
  bool must_look = false;  // its last sample no longer holds
  int wakes = 0;           // while quiet, with no long rest between them
  Time ran_at;             // when it was last seen to have run, or was born
};

// The stride of active threads, which keeps a round within its share of the time.
class Budget {
 public:
  explicit Budget(double frequency);

  void note(size_t looks, Duration took);
  uint64_t stride(size_t active_threads);

 private:
  Duration limit_;
  Duration cost_{};  // of a look
  uint64_t stride_ = 1;
};

// For one process. While its quiet threads all sleep, none is looked at: the process's CPU clock
// shows that. But the clock is a tick late, and a brief wake is over by then. So while wakes keep
// coming, as in a pool, the quiet threads take turns instead.
class Policy {
 public:
  struct Situation {
    uint64_t round = 0;
    Time now;
    double frequency = 100;
    size_t active = 0;
    size_t quiet = 0;
    uint64_t active_stride = 1;
    bool sweeps = false;  // names or states are wanted, which can change with no run
  };
  void begin_round(const Situation& situation);

  // If it asks, the answer must come before any question about a quiet thread.
  bool asks_clock() const;
  enum class Verdict { Unknown, Woke, Slept, SurelySlept };
  void note_clock(Verdict verdict);

  bool is_due(const History& thread) const;
  // For one that is not sampled, and whose name alone is watched.
  bool is_swept(const History& thread) const;

  struct Seen {
    bool has_run = false;  // since its last look, or runs now
    bool rests = false;    // it sleeps, and its sample holds until it wakes
  };
  void note_look(History& thread, Seen seen);

  bool takes_turns() const { return mode_ == Mode::Turns; }
  // Whether the last round took the quiet threads for asleep on the clock's word.
  bool trusted_clock() const { return trusted_clock_; }
  uint64_t quiet_stride() const { return quiet_stride_; }

 private:
  enum class Mode { Each, ByClock, Turns };

  uint64_t stride_for(size_t in_a_round) const;
  uint64_t sweep_stride() const;
  void note_wake();

  Situation now_;
  Mode mode_ = Mode::Each;
  uint64_t quiet_stride_ = 1;
  bool trusted_clock_ = false;
  Time woke_at_;  // a quiet thread, in the last two rounds in which any did
  Time woke_before_;
};

}  // namespace stacksnap
