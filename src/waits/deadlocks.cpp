#include "waits/deadlocks.h"

#include <algorithm>
#include <set>
#include <thread>
#include <utility>

#include "os/descriptor.h"
#include "os/procfs.h"

namespace stacksnap {
namespace {

// A mutex that is used as a signal looks deadlocked until another thread unlocks it.
constexpr auto kWatchTime = std::chrono::milliseconds(20);
constexpr auto kSettleTime = std::chrono::milliseconds(100);
constexpr auto kWatchStep = std::chrono::milliseconds(1);

// A number that stays the same for as long as the thread cannot have got on, or none if it has.
// Mostly that is how often it has left a CPU, which, unlike schedstat, every kernel counts.
std::optional<uint64_t> standstill_of(const WaitClues& clues) {
  if (clues.read_turn) {
    return clues.read_turn() == clues.turn ? std::optional(clues.turn.number) : std::nullopt;
  }
  const SleepingCall& call = clues.call;
  const std::string status = read_status(call.tid);
  const auto willing = status_number(status, "voluntary_ctxt_switches");
  const auto forced = status_number(status, "nonvoluntary_ctxt_switches");
  return willing && forced && still_in(call) ? std::optional(*willing + *forced) : std::nullopt;
}

// A stop or a signal wakes even a deadlocked thread, which needs a CPU to go back to sleep.
void let_settle(const SleepingCall& call, Time deadline) {
  while (read_syscall(call.pid, call.tid).value_or(SyscallInfo{}).running &&
         Clock::now() < deadline) {
    std::this_thread::sleep_for(kWatchStep);
  }
}

// The threads that could end a wait. Any thread of a process can release its file locks, or use its
// pipes.
std::vector<Tid> releasers(const Wait& wait) {
  if (wait.timed || wait.holder_is != HolderIs::Present) return {};
  if (!wait.held_by_process())
    return wait.holder != 0 ? std::vector{wait.holder} : std::vector<Tid>();
  std::vector<Tid> all;
  for (const Pid pid : wait.holders) {
    const std::vector<Tid> threads = list_ids(proc_path(pid, "task"));
    if (threads.empty()) return {};
    all.insert(all.end(), threads.begin(), threads.end());
  }
  return all;
}

// Appends the threads that `start` leads to and that are not yet `seen`, each after those that it
// leads to. With a stack of its own, as a chain may be as long as there are threads.
void walk(const WaitGraph& graph, Tid start, std::set<Tid>& seen, std::vector<Tid>& order) {
  std::vector<std::pair<Tid, size_t>> path;
  if (seen.insert(start).second) path.emplace_back(start, 0);
  while (!path.empty()) {
    const Tid tid = path.back().first;
    const size_t edge = path.back().second++;
    const auto edges = graph.find(tid);
    if (edges == graph.end() || edge == edges->second.size()) {
      order.push_back(tid);
      path.pop_back();
    } else if (seen.insert(edges->second[edge]).second) {
      path.emplace_back(edges->second[edge], 0);
    }
  }
}

}  // namespace

// Kosaraju's strongly connected components, of which we keep those that have no way out.
std::vector<std::vector<Tid>> find_deadlocks(const WaitGraph& graph) {
  WaitGraph reversed;
  std::set<Tid> seen;
  std::vector<Tid> order;
  for (const auto& [waiter, holders] : graph) {
    for (const Tid holder : holders) reversed[holder].push_back(waiter);
    walk(graph, waiter, seen, order);
  }

  std::vector<std::vector<Tid>> deadlocks;
  seen.clear();
  for (auto start = order.rbegin(); start != order.rend(); ++start) {
    std::vector<Tid> group;
    walk(reversed, *start, seen, group);
    std::sort(group.begin(), group.end());
    const auto inside = [&](Tid tid) {
      return std::binary_search(group.begin(), group.end(), tid);
    };
    const auto trapped = [&](Tid tid) {
      const auto edges = graph.find(tid);
      return edges != graph.end() && !edges->second.empty() &&
             std::all_of(edges->second.begin(), edges->second.end(), inside);
    };
    if (!group.empty() && std::all_of(group.begin(), group.end(), trapped)) {
      deadlocks.push_back(std::move(group));
    }
  }
  return deadlocks;
}

std::vector<Tid> Deadlocks::releasers_now(const Waiter& waiter) {
  if (waiter.clues->read_turn || !waiter.clues->turn.holder_ids.empty())
    return releasers(*waiter.wait);
  const SleepingCall& call = waiter.clues->call;
  const auto clues =
      gather_clues({call.pid, call.tid, State::Sleeping, call.call, call.pc, call.memory});
  return clues ? releasers(reader_.read(*clues, *waiter.space)) : std::vector<Tid>();
}

// A round's waits are read one after another, so they can form a cycle that never existed. Here
// every holder is read again while no member runs at all, which makes them true at one instant.
bool Deadlocks::stays_deadlocked(std::span<const Waiter* const> members, Time watch_until) {
  Switches switches;
  bool known = true;
  for (const Waiter* member : members) {
    const auto count = standstill_of(*member->clues);
    if (!count) return false;
    switches[member->clues->call.tid] = *count;
    const auto before = deadlocked_before_.find(member->clues->call.tid);
    known = known && before != deadlocked_before_.end() && before->second == *count;
  }

  reader_.forget_holders();
  const auto has_peer = [](const Waiter* member) { return member->wait->held == Held::Peer; };
  if (!known && std::ranges::any_of(members, has_peer)) reader_.forget_peers();
  const auto may_time_out = [&](const Waiter* member) {
    return member->wait->kind != CallKind::Poll &&
           std::ranges::any_of(member->clues->descriptors, [&](const OpenDescriptor& descriptor) {
             return descriptor.socket_inode != 0 &&
                    has_socket_timeout(member->clues->call.pid, descriptor.number).value_or(true);
           });
  };
  if (!known && std::ranges::any_of(members, may_time_out)) return false;
  const auto is_member = [&](Tid tid) { return switches.contains(tid); };
  for (const Waiter* member : members) {
    const std::vector<Tid> others = releasers_now(*member);
    if (others != releasers(*member->wait) || !std::ranges::all_of(others, is_member)) return false;
    if (!known && !std::ranges::all_of(reader_.lock_sharers(member->clues->call.tid), is_member)) {
      return false;
    }
  }

  const auto has_not_run = [&](const Waiter* member) {
    return standstill_of(*member->clues) == switches[member->clues->call.tid];
  };
  while (std::ranges::all_of(members, has_not_run)) {
    if (known || Clock::now() >= watch_until) {
      deadlocked_.merge(switches);
      return true;
    }
    std::this_thread::sleep_for(kWatchStep);
  }
  return false;
}

void Deadlocks::mark(std::span<const Waiter> waiters) {
  deadlocked_before_ = std::exchange(deadlocked_, {});
  std::map<Tid, const Waiter*> by_tid;
  for (const Waiter& waiter : waiters) by_tid[waiter.clues->call.tid] = &waiter;
  WaitGraph graph;
  for (const auto& [tid, waiter] : by_tid) {
    const Wait& wait = *waiter->wait;
    if (by_tid.contains(wait.holders.empty() ? wait.holder : wait.holders[0]))
      graph[tid] = releasers(wait);
  }
  const std::vector<std::vector<Tid>> cycles = find_deadlocks(graph);

  // One wait of each kind serves every cycle, however many there are.
  const Time settled_by = Clock::now() + kSettleTime;
  for (const std::vector<Tid>& cycle : cycles) {
    for (const Tid tid : cycle) let_settle(by_tid[tid]->clues->call, settled_by);
  }
  const Time watch_until = Clock::now() + kWatchTime;
  for (const std::vector<Tid>& cycle : cycles) {
    std::vector<const Waiter*> members;
    members.reserve(cycle.size());
    for (const Tid tid : cycle) members.push_back(by_tid[tid]);
    if (!stays_deadlocked(members, watch_until)) continue;
    for (const Waiter* member : members) member->wait->deadlock = true;
  }
}

}  // namespace stacksnap
