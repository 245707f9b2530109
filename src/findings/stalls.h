// Stalls: what the threads of one have in common, and which of them are the same again.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "findings/places.h"

namespace stacksnap {

// What a thread was doing.
struct Occupation {
  Cause cause;
  PathId path = 0;
};

struct Stall {
  Duration start{};  // since the first round
  Duration length{};
  Duration unix_time{};
  uint64_t rounds = 0;
  bool open = false;  // it had not ended when its threads were last seen

  std::map<Tid, std::string> threads;
  Occupation at;
  uint64_t lock = 0;  // which one they waited for, as ThreadStep has it
  bool loop = false;  // they did not come back to their poll

  Tid holder = 0;  // for most of it
  std::string holder_name;
  std::optional<Occupation> holder_at;  // also if several held it in turn

  Duration end() const { return start + length; }
};

struct StallGroup {
  Stall longest;  // with the paths that they all share
  uint64_t count = 0;
  Duration total{};
  Duration shortest{};
  Duration first_start{};
  Duration last_start{};
  Duration least_gap = Duration::max();  // from one start to the next
  Duration most_gap{};

  std::optional<Duration> period() const;
  // They fill so much of the time that they are how the program works.
  bool is_steady(Duration now) const;
};

class Stalls {
 public:
  explicit Stalls(const Paths& paths) : paths_(paths) {}

  // One thread's.
  void add(Stall stall);
  // Those that had ended some time before `now`, so that no more threads will join them.
  std::vector<Stall> settle(Duration now);

  // The most time first.
  std::vector<StallGroup> groups(Duration now) const;

 private:
  bool is_alike(const Occupation& one, const Occupation& other) const;
  const StallGroup& file(const Stall& stall);

  const Paths& paths_;
  std::vector<Stall> pending_;
  std::vector<StallGroup> groups_;
};

}  // namespace stacksnap
