#include "waits/outsiders.h"

#include <algorithm>

#include "core/text.h"
#include "os/procfs.h"

namespace stacksnap {
namespace {

constexpr size_t kMostProcesses = 64;
constexpr size_t kMostThreads = 64;  // of each

}  // namespace

// Returns whether all of its threads wait for somebody.
bool Outsiders::read_process(Pid pid, std::vector<Waiter>& waiters) {
  std::shared_ptr<const ProcessMemory> memory;
  size_t count = 0;
  bool stuck = true;
  visit_ids(proc_path(pid, "task"), [&](Tid tid) {
    if (std::ranges::any_of(waiters, [&](auto& waiter) { return waiter.clues->call.tid == tid; })) {
      return true;
    }
    const auto stat = read_stat(pid, tid);
    if (!stat || stat->dead()) return true;
    auto& [thread, clues] = entries_.emplace_back(Entry{{pid, tid, stat->name, stat->state()}});
    const auto where = read_syscall(pid, tid);
    // One that is stuck in the kernel may hold the lock on its memory.
    if (where && !where->running && thread.state == State::Sleeping) {
      if (!memory) memory = std::make_shared<ProcessMemory>(tid);
      if (auto found = gather_clues({pid, tid, thread.state, where->call, where->pc, memory})) {
        clues = std::move(*found);
        thread.wait = reader_.read(clues, no_space_);
      }
    }
    const bool waits = thread.wait && !thread.wait->holders.empty();
    if (waits) waiters.push_back({&clues, &no_space_, &*thread.wait});
    stuck = stuck && waits && !thread.wait->timed;
    return (whole_ || stuck) && thread.state != State::Uninterruptible && ++count < kMostThreads;
  });
  return stuck;
}

void Outsiders::follow(std::vector<Waiter>& waiters, size_t start) {
  for (size_t at = start, next = waiters.size(); at < waiters.size(); at = next++) {
    const Wait& wait = *waiters[at].wait;
    if (wait.timed && !whole_) return;
    for (const Pid pid : wait.holders) {
      if (!is_stuck_.contains(pid)) {
        if (is_stuck_.size() == kMostProcesses) return;
        is_stuck_[pid] = read_process(pid, waiters);
      }
      if (!is_stuck_[pid] && !whole_) return;
    }
  }
}

std::vector<Outsider> Outsiders::list() const {
  std::vector<Outsider> all;
  for (const Entry& entry : entries_) {
    Outsider& thread = all.emplace_back(entry.thread);
    thread.name = clean_text(thread.name);
    if (thread.wait) thread.wait->clean();
  }
  return all;
}

}  // namespace stacksnap
