// Finds one thread's stalls: stretches in one wait, or away from its home, far beyond its habit.
#pragma once

#include <array>
#include <span>
#include <unordered_map>
#include <vector>

#include "findings/stalls.h"

namespace stacksnap {

// A round's time.
struct Tick {
  Duration elapsed{};  // since the first round
  Duration watched{};  // of that, without the gaps in which we took no rounds
  Duration unix_time{};
};

// One sample of the thread.
struct ThreadStep {
  Tick tick;
  PlaceId place = 0;
  // The time since its last sample, less what it or its holder spent without a CPU.
  Duration spent{};
  bool woke = false;  // it is known to have run since
  Tid holder = 0;
  PlaceId holder_place = 0;
  uint64_t lock = 0;  // differs for each lock of each process; 0 if it is not known
};

// How long a thread's stretches have been.
class Habit {
 public:
  void add(Duration length, uint64_t times = 1);
  uint64_t count() const { return count_; }
  // How many were about this long, or longer.
  uint64_t from(Duration length) const;
  // Whether, with this one, no more than one in `among` has come anywhere near its length.
  bool is_rare(Duration length, uint64_t among) const;

 private:
  std::array<uint64_t, 20> by_power_{};  // of two, in ms
  uint64_t count_ = 0;
};

struct StayTotal {
  Duration sum{};
  int64_t count = 0;

  void add(Duration length) { *this = {sum + length, count + 1}; }
  // Taken as lower while there are few.
  Duration mean() const { return sum / (count + 2); }
};
using StayTotals = std::unordered_map<PlaceId, StayTotal>;

class Stretches {
 public:
  struct Context {
    const Places& places;
    PlaceId home = 0;
    Duration period{};          // between rounds
    StayTotals& brief_stays;    // of all threads
    std::vector<Stall>& found;  // without the names of threads
  };

  void add(const ThreadStep& step, Doing doing, const Context& context);
  // The same for a thread that is idle where it was, and has not woken.
  void rest() {
    ++steps_;
    samples_ += has_home_ ? 1 : 0;
    samples_at_home_ += has_home_ ? 1 : 0;
  }
  // The thread is not seen from `tick` on.
  void cut(Tick tick, const Context& context);

 private:
  using Steps = std::span<const ThreadStep>;

  bool stays_on(const ThreadStep& step, const Places& places) const;
  void end_stay(Tick end, const Context& context);
  void end_trip(Tick end, const Context& context);
  bool may_stall_away(Duration length, const ThreadPlace& home) const;
  void search(Steps steps, Tick end, size_t depth, double most_share, const Context& context);
  void count_seen(Steps steps, int sign, const Places& places);

  // A stay is spent in one wait that is not idle.
  std::vector<ThreadStep> stay_;
  Duration quiet_since_{};
  bool just_ran_ = false;
  Habit stays_;
  int64_t steps_ = 0;
  uint64_t runs_ = 0;       // of those
  StayTotals usual_stays_;  // those that were no stalls

  // A trip lasts from one idle wait to the next.
  std::vector<ThreadStep> trip_;
  bool has_home_ = false;
  Duration explained_{};  // as stays, or explained by them
  Habit trips_;
  int64_t samples_ = 0;  // since it has had a home, and outside stalls
  int64_t samples_at_home_ = 0;
  std::vector<int64_t> seen_;  // of those, by a hash of each path that they were in or below
};

}  // namespace stacksnap
