#include "findings/homes.h"

#include <utility>

namespace stacksnap {
namespace {

constexpr size_t kMostHomes = 32;
constexpr size_t kMostWork = 1000;

// Lower for the likelier home: waits for work lie nearer a thread's entry than waits within it.
std::pair<bool, uint32_t> remoteness(const ThreadPlace& place) {
  return {place.judgement.naps(), place.own};
}

bool lies_within_work(const ThreadPlace& wait, const ThreadPlace& home) {
  // A loop may try a read first, and poll only a call or two deeper.
  if (wait.judgement.polls) return !home.judgement.naps() && wait.own > home.own + 2;
  return remoteness(home) < remoteness(wait) || home.own < wait.own;
}

}  // namespace

void Homes::note_work(Process& process, PlaceId home, PlaceId away) const {
  const Paths& paths = places_.paths();
  const ThreadPlace& place = places_[away];
  const size_t fork = paths.depth(paths.common(places_[home].path, place.path));
  if (place.own <= fork || process.work.size() == kMostWork) return;
  const auto [entry, added] = process.work.try_emplace(paths.prefix(place.path, fork + 1), home);
  if (remoteness(places_[home]) < remoteness(places_[entry->second])) entry->second = home;
}

// A wait that comes only once, as at a thread's start, is no home.
bool Homes::is_better_home(const Past& past, PlaceId place) const {
  const ThreadPlace& here = places_[place];
  const uint64_t visits = past.rests.at(place);
  if (past.home == 0) return visits > 1 || here.judgement.certain() || here.judgement.polls;
  const ThreadPlace& home = places_[past.home];
  const uint64_t at_home = past.rests.at(past.home);
  if (here.path == home.path) return here.judgement > home.judgement;
  if (home.judgement.naps() != here.judgement.naps()) return home.judgement.naps() && visits > 1;
  if (at_home == 1 && visits >= 20) return true;
  return here.own < home.own && visits > 2 && visits * 100 >= at_home;
}

void Homes::learn(Pid pid, Tid tid, PlaceId place, bool woke) {
  Process& process = processes_[pid];
  Past& past = process.threads[tid];
  if (std::exchange(past.last, place) == place && !woke) return;

  const ThreadPlace& here = places_[place];
  // A loop that always has work is never asleep in its poll.
  const bool rests = here.judgement.doing == Doing::Idle || here.judgement.polls;
  if (uint64_t* visits = rests ? entry_for(past.rests, place, kMostHomes) : nullptr) {
    ++*visits;
    if (is_better_home(past, place)) {
      // What it took for work from its old home may lead to the new one.
      std::erase_if(process.work, [&](const auto& work) {
        return work.second == past.home &&
               places_.paths().common(work.first, here.path) == work.first;
      });
      past.home = place;
      for (const auto& [rest, count] : past.rests) note_work(process, place, rest);
    }
  }
  if (past.home != 0) note_work(process, past.home, place);
}

void Homes::forget(Pid pid, Tid tid) {
  Process& process = processes_[pid];
  process.threads.erase(tid);
  if (process.threads.empty()) processes_.erase(pid);
}

Doing Homes::doing(Pid pid, PlaceId place) const {
  const ThreadPlace& here = places_[place];
  const auto process = processes_.find(pid);
  if (here.judgement.doing != Doing::Idle || here.judgement.certain() ||
      process == processes_.end() || process->second.work.empty()) {
    return here.judgement.doing;
  }
  for (PathId at = here.path; at != 0; at = places_.paths().parent(at)) {
    const auto work = process->second.work.find(at);
    if (work == process->second.work.end()) continue;
    if (lies_within_work(here, places_[work->second])) return Doing::Blocked;
  }
  return Doing::Idle;
}

PlaceId Homes::home(Pid pid, Tid tid) const {
  const auto process = processes_.find(pid);
  if (process == processes_.end()) return 0;
  const auto past = process->second.threads.find(tid);
  return past == process->second.threads.end() ? 0 : past->second.home;
}

}  // namespace stacksnap
