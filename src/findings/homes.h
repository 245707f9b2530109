// What a thread's past adds to a judgement. Its home is the wait that it keeps coming back to for
// more work. What it calls on leaving that is work, and a wait in there is not idle.
#pragma once

#include <map>
#include <unordered_map>

#include "findings/places.h"

namespace stacksnap {

class Homes {
 public:
  explicit Homes(const Places& places) : places_(places) {}

  // For each sample of a thread, in order. `woke`: it has run since the last one.
  void learn(Pid pid, Tid tid, PlaceId place, bool woke);
  // For a thread that has ended.
  void forget(Pid pid, Tid tid);

  // What one thread has shown holds for all of its process.
  Doing doing(Pid pid, PlaceId place) const;
  // 0 until it has one.
  PlaceId home(Pid pid, Tid tid) const;

 private:
  struct Past {
    PlaceId last = 0;
    PlaceId home = 0;
    std::map<PlaceId, uint64_t> rests;  // where it has looked idle, with its visits
  };
  struct Process {
    std::unordered_map<Tid, Past> threads;
    std::unordered_map<PathId, PlaceId> work;  // with the home that was left for it
  };

  bool is_better_home(const Past& past, PlaceId place) const;
  void note_work(Process& process, PlaceId home, PlaceId away) const;

  const Places& places_;
  std::unordered_map<Pid, Process> processes_;
};

}  // namespace stacksnap
