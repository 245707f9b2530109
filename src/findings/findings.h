// Takes the samples of a run as they come, and gives the scene at its end. It depends on nothing
// but them, so that a recording gives what the live run did, and its memory has a limit.
#pragma once

#include <functional>
#include <map>
#include <unordered_map>

#include "findings/homes.h"
#include "findings/scene.h"
#include "findings/stretches.h"

namespace stacksnap {

// Fewer samples than this say little.
constexpr uint64_t kHandful = 20;

// With the rest of the account of time.
struct Findings : Scene {
  Pid pid = 0;  // the lowest of the first round
  std::string process;
  uint64_t process_count = 0;
  uint64_t threads = 0;
  Duration unwatched{};  // in gaps between rounds
  uint64_t missing = 0;  // samples between others of their thread, as filters leave them
  bool has_cpu = false;

  std::vector<PathShare> running_paths;
  uint64_t in_running_paths = 0;  // the samples that they are shares of
  bool starved = false;           // so they leave out the waits for a CPU
  std::vector<IdlePool> pools;
  uint64_t runtimes_idle = 0;  // threads that ran none of the program's code, and are in no pool
};

class Finder {
 public:
  // `ended` is called for each stall about a second after it, but not from finish().
  Finder(const Stacks& stacks, std::function<void(const Stall&)> ended);

  void add(const Sample& sample);
  void add_throttling(const Throttling& cgroup);
  void add_survey(const std::shared_ptr<const Survey>& survey);
  // Call it before the stacks are numbered anew.
  void forget_stacks();
  // Once, after the last sample. The result refers to this.
  const Findings& finish();

  const Paths& paths() const { return places_.paths(); }

 private:
  // A thread's last sample, which may still be queued.
  struct Latest {
    uint64_t round = 0;
    PlaceId place = 0;
    StackId stack = kEmptyStack;  // until `site` has been taken from it
    Frame site;
    std::string request;
    std::optional<Wait> wait;
    Duration since{};
    bool since_is_bound = false;
    Duration here_since{};             // at this place
    std::array<PlaceId, 16> ran_at{};  // in turn, while it runs
  };
  struct Watched {
    Pid pid = 0;
    Tid tid = 0;
    uint64_t round = 0;  // of the latest that has been counted
    CpuTimes cpu;
    ThreadStep step;
    uint64_t* rest = nullptr;  // its count in `rests`, if that step was idle
    Tallies* process = nullptr;
    Latest latest;
    std::string name;
    bool runtimes_own = true;  // in every sample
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

  void note_news(Watched& thread, const Sample& sample, Duration time);
  void tally(Watched& thread, const Sample& sample);
  void count_oldest_round();
  void advance(uint64_t round, Duration unix_time);
  bool rests_on(const Moment& moment, uint64_t round);
  void take_step(const Moment& moment, uint64_t round);
  void count(Watched& thread);
  void cut(Watched& thread);
  void pass_on_stalls(const Watched& thread);
  void retire(Watched& thread);
  void retire_those_before(uint64_t round);
  Stretches::Context context(const Watched& thread);
  Actor actor_of(const Watched& thread) const;
  void settle_by_scene();

  const Stacks& stacks_;
  Places places_;
  Homes homes_{places_};
  Ledger ledger_{places_};
  Stalls stalls_{places_.paths()};
  std::function<void(const Stall&)> ended_;
  Findings findings_;

  std::map<Tid, Watched> threads_;
  std::unordered_map<Tid, Watched*> by_tid_;  // the same, for each sample
  std::unordered_map<Pid, uint64_t> threads_by_process_;
  std::set<PlaceId> handling_;  // they look idle, but have requests waiting on them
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
