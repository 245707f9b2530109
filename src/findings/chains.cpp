#include "findings/chains.h"

#include <algorithm>
#include <set>

namespace stacksnap {
namespace {

bool is_deadlocked(const Party& party) { return party.wait && party.wait->deadlock; }

// Of a process's threads, or of several holders, the least is the one that explains most.
auto rank_of(const Party* party) {
  return std::tuple(!is_deadlocked(*party), party->judgement.doing, party->tid != party->pid,
                    party->tid);
}

bool has_blocked(const Chain& chain) {
  return std::ranges::any_of(
      chain, [](const Party* party) { return party->judgement.doing == Doing::Blocked; });
}

bool begins_chain(const Party& party, bool with_locks) {
  if (!party.wait || !leads_on(party)) return false;
  if (!party.sampled) return party.wait->writes;
  return with_locks || party.wait->held_by_process() || party.wait->holder_process != party.pid;
}

}  // namespace

bool leads_on(const Party& party) {
  if (!party.wait || party.wait->holder == 0 || party.wait->deadlock) return false;
  const Judgement& judgement = party.judgement;
  if (party.wait->held != Held::Peer) return party.wait->held == Held::Child || judgement.lock();
  // A server that waits for its clients is as it should be.
  return judgement.doing != Doing::Idle || !(judgement.certain() || judgement.polls);
}

void Parties::add(const SampleOrigin& origin, const Judgement& judgement) {
  const auto put = [&](const Party& party) {
    const auto [entry, is_new] = threads_.try_emplace(party.tid, party);
    if (is_new) by_process_.emplace(party.pid, &entry->second);
    // A deadlock does not end, though the look that proves it may fail.
    if (party.sampled ? !entry->second.sampled || !is_deadlocked(entry->second)
                      : !entry->second.sampled) {
      entry->second = party;
    }
  };
  const Identity& who = origin.identity;
  // Among processes, a main thread goes by its process's name.
  const bool has_lock_wait = origin.wait && judgement.lock() && !origin.wait->held_by_process();
  put({{who.pid, who.tid, who.tid == who.pid && !has_lock_wait ? who.process : who.best_name(),
        origin.state, origin.wait},
       judgement,
       true});
  if (!origin.wait || !origin.wait->beyond || origin.wait->beyond == last_beyond_) return;
  last_beyond_ = origin.wait->beyond;
  for (const Outsider& thread : *last_beyond_) put({thread, judge({}, thread.state, thread.wait)});
}

// The most telling first.
std::vector<const Party*> Parties::awaited_by(const Party& party) const {
  std::vector<const Party*> found;
  if (!party.wait || party.wait->holder_is != HolderIs::Present) return found;
  if (const auto holder = threads_.find(party.wait->holder);
      holder != threads_.end() && party.wait->holders.empty()) {
    return {&holder->second};
  }
  for (const Pid pid : party.wait->holders) {
    for (auto [at, end] = by_process_.equal_range(pid); at != end; ++at)
      found.push_back(at->second);
  }
  std::ranges::sort(found, {}, [&](const Party* other) {
    return std::pair(other->pid == party.pid, rank_of(other));
  });
  return found;
}

std::vector<Chain> Parties::deadlocks() const {
  std::vector<Chain> cycles;
  std::set<const Party*> seen;
  for (const auto& [tid, start] : threads_) {
    Chain cycle;
    for (Chain next{&start}; !next.empty();) {
      const Party* member = next.back();
      next.pop_back();
      if (!is_deadlocked(*member) || !seen.insert(member).second) continue;
      cycle.push_back(member);
      const Chain awaited = awaited_by(*member);
      next.insert(next.end(), awaited.rbegin(), awaited.rend());
    }
    if (!cycle.empty()) cycles.push_back(std::move(cycle));
  }
  return cycles;
}

Chain Parties::chain_from(const Party& head) const {
  Chain chain{&head};
  while (true) {
    const Party& last = *chain.back();
    const Chain awaited = leads_on(last) ? awaited_by(last) : Chain();
    if (awaited.empty() || std::ranges::count(chain, awaited.front()) > 0) return chain;
    chain.push_back(awaited.front());
  }
}

std::vector<Chain> Parties::chains(bool with_locks) const {
  // A thread's idle wait says little of a process that has others at work.
  std::set<Pid> at_work;
  for (const auto& [tid, party] : threads_) {
    if (party.judgement.doing != Doing::Idle) at_work.insert(party.pid);
  }
  std::vector<Chain> all;
  for (const auto& [tid, party] : threads_) {
    if (!begins_chain(party, with_locks)) continue;
    Chain chain = chain_from(party);
    if (has_blocked(chain) || !at_work.contains(party.pid)) all.push_back(std::move(chain));
  }
  // The longest have the others within them.
  std::ranges::stable_sort(all, std::greater(), &Chain::size);
  std::set<const Party*> told;
  std::erase_if(all, [&](const Chain& chain) {
    if (told.contains(chain.front())) return true;
    told.insert(chain.begin(), chain.end());
    return false;
  });
  std::stable_partition(all.begin(), all.end(), has_blocked);
  return all;
}

}  // namespace stacksnap
