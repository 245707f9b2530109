// Takes the samples of a run as they come, and gives what it has found. It depends on nothing but
// them, so that a recording gives what the live run did, and its memory has a limit.
#pragma once

#include <functional>
#include <map>
#include <unordered_map>

#include "findings/homes.h"
#include "findings/ledger.h"
#include "findings/stretches.h"
#include "os/cgroup.h"

namespace stacksnap {

// Fewer samples than this say little.
constexpr uint64_t kHandful = 20;

struct Findings {
  Pid pid = 0;  // the lowest of the first round
  std::string process;
  uint64_t processes = 0;
  uint64_t threads = 0;
  uint64_t always_blocked = 0;  // threads
  uint64_t rounds = 0;
  Duration period{};     // what a sample stands for; 0 if there was one round
  Duration unwatched{};  // in gaps between rounds

  uint64_t running = 0;  // samples
  uint64_t blocked = 0;
  uint64_t idle = 0;
  uint64_t missing = 0;  // between others of their thread, as filters leave them
  CpuTimes cpu;          // during the run
  bool has_cpu = false;
  std::optional<Throttling> throttling;  // during the run, of the cgroup that had the most

  std::map<Tid, Stall> deadlocked;  // each with its one thread, and no times
  std::vector<StallGroup> stalls;
  std::vector<PathShare> running_paths;
  uint64_t in_running_paths = 0;  // the samples that they are shares of
  bool starved = false;           // so they leave out the waits for a CPU
  std::vector<Blockage> blockages;
  std::vector<IdlePool> pools;
  uint64_t runtimes_idle = 0;  // threads that ran none of the program's code, and are in no pool
};

class Finder {
 public:
  // `ended` is called for each stall about a second after it, but not from finish().
  Finder(const Stacks& stacks, std::function<void(const Stall&)> ended);

  void add(const Sample& sample);
  void add_throttling(const Throttling& cgroup);
  // Call it before the stacks are numbered anew.
  void forget_stacks() { places_.forget_stacks(); }
  // Once, after the last sample.
  Findings finish();

  const Places& places() const { return places_; }

 private:
  struct Watched {
    Pid pid = 0;
    Tid tid = 0;
    std::string name;
    bool runtimes_own = true;  // in every sample
    uint64_t arrived = 0;      // the round of its latest sample, which may still be queued
    uint64_t round = 0;        // of the latest that has been counted, as the rest is
    CpuTimes cpu;
    ThreadStep step;
    uint64_t blocked = 0;  // samples
                           // Whether these were idle is decided last, when most is known.
    std::map<PlaceId, uint64_t> rests;
    Stretches stretches;
  };
  struct Moment {
    Watched* thread;
    PlaceId place;
    Tid holder;
    uint64_t lock;
    CpuTimes cpu;
  };
  struct Queued {
    Duration unix_time{};
    std::vector<Moment> moments;
  };

  void count_oldest_round();
  void advance(uint64_t round, Duration unix_time);
  void take_step(const Moment& moment, uint64_t round);
  void count(Watched& thread);
  void cut(Watched& thread);
  void pass_on_stalls(const Watched& thread);
  void retire(Watched& thread);
  void retire_those_before(uint64_t round);
  Stretches::Context context(const Watched& thread);

  Places places_;
  Homes homes_{places_};
  Ledger ledger_{places_};
  Stalls stalls_{places_.paths()};
  std::function<void(const Stall&)> ended_;
  Findings findings_;

  std::map<Tid, Watched> threads_;
  std::unordered_map<Tid, Watched*> by_tid_;  // the same, for each sample
  std::unordered_map<Pid, uint64_t> threads_by_process_;
  // A thread that is slow to stop comes late, and a waiter must meet its holder's sample.
  std::map<uint64_t, Queued> queue_;
  size_t queued_ = 0;
  uint64_t round_ = 0;
  Tick now_;
  Duration period_{};  // of late
  StayTotals brief_stays_;
  std::vector<Stall> found_;
  std::map<std::string, std::pair<Throttling, Throttling>> cgroups_;  // first and last
};

}  // namespace stacksnap
