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
        if (whole_) thread.wait->since = reader_.clock().asleep_since(pid, tid);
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

std::vector<const Outsider*> Outsiders::threads_of(Pid pid) {
  std::vector<Waiter> waiters;
  if (pid != 0 && is_stuck_.size() < kMostProcesses && is_stuck_.try_emplace(pid).second)
    read_process(pid, waiters);
  std::vector<const Outsider*> threads;
  for (const Entry& entry : entries_) {
    if (entry.thread.pid == pid) threads.push_back(&entry.thread);
  }
  return threads;
}

std::vector<Outsider> Outsiders::list_from(const std::set<Pid>& processes,
                                           const std::map<Pid, Tid>& targets) {
  constexpr size_t kMostKinds = 8;  // in a process
  std::vector<Outsider> all;
  std::vector<Pid> due(processes.begin(), processes.end());
  for (size_t i = 0; i < due.size(); ++i) {
    if (targets.contains(due[i]) || is_stuck_.contains(due[i])) continue;
    const size_t first = all.size();
    for (const Outsider* read : threads_of(due[i])) {
      Outsider thread = *read;
      const auto gist = [](const Outsider& of) {
        const Wait wait = of.wait.value_or(Wait());
        return std::tuple(of.state, wait.call, wait.on, wait.holder);
      };
      if (thread.wait) thread.wait->clean();
      const auto known =
          std::find_if(all.begin() + static_cast<long>(first), all.end(),
                       [&](const Outsider& other) { return gist(other) == gist(thread); });
      if (known != all.end()) {
        ++known->count;
      } else if (all.size() - first < kMostKinds) {
        // A server does not wait for its clients.
        if (thread.wait && thread.wait->endpoint < Endpoint::Accepted)
          std::ranges::copy(thread.wait->holders, std::back_inserter(due));
        thread.name = clean_text(read_stat(thread.pid, thread.pid).value_or(Stat()).name);
        all.push_back(std::move(thread));
      }
    }
  }
  return all;
}

}  // namespace stacksnap
