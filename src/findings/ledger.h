// Where the time of all threads went: running, blocked and behind whom, or idle.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "findings/main_paths.h"

namespace stacksnap {

// A thread's name with a star for each number: "worker-*".
std::string pool_name(std::string_view thread);

// What a holder was doing while others waited.
struct Blame {
  Cause cause;  // the holder's own
  PathShare share;
};

// One thing that threads were blocked on.
struct Blockage {
  Cause cause;
  uint64_t samples = 0;
  std::vector<PathShare> waiters;
  std::vector<Blame> holders;  // as far as they were sampled in the same rounds
  std::string holder_name;     // its pool's, if they were all of one
};

// The threads of one pool that were mostly idle in one place.
struct IdlePool {
  std::string name;
  PlaceId place = 0;
  uint64_t threads = 0;
  uint64_t samples = 0;
};

class Ledger {
 public:
  explicit Ledger(const Places& places) : places_(places) {}

  // `ran`: it has had a CPU since its last sample.
  void add_running(PlaceId place, bool ran);
  // `holder` is where the holder was, or 0.
  void add_blocked(PlaceId place, uint64_t samples, PlaceId holder = 0,
                   const std::string& holder_name = "");
  // Forgets those, and returns how many they were.
  uint64_t take_blocked(PlaceId place);
  // Once for each thread.
  void add_idle(const std::string& thread, PlaceId mostly, uint64_t samples);

  const PathCounts& running() const { return running_; }
  // Without the samples that most likely waited for one.
  PathCounts on_cpu() const;
  // Both with the most samples first.
  std::vector<Blockage> blocked() const;
  std::vector<IdlePool> idle() const;

 private:
  const Places& places_;
  PathCounts running_;
  PathCounts on_cpu_;
  std::map<std::pair<PlaceId, PlaceId>, uint64_t> blocked_;  // by the waiter's and the holder's
  std::map<Cause, std::string> holder_names_;                // empty if they differ
  std::map<std::pair<std::string, PathId>, IdlePool> idle_;
};

}  // namespace stacksnap
