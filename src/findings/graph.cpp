// The Graph of scene.h.
#include <algorithm>

#include "findings/ledger.h"
#include "findings/scene.h"

namespace stacksnap {
namespace {

using namespace std::chrono_literals;

constexpr size_t kLongestChain = 8;

// What equal actors have in common. A child or a peer may be each one's own.
auto likeness(const Actor& actor) {
  const bool has_lock = actor.wait && actor.awaited() == Awaited::Lock;
  const bool is_task = actor.kind == Actor::Kind::Task;
  return std::tuple(
      actor.kind, actor.runs() ? actor.function : actor.place_id, actor.place.cause,
      actor.is_trouble, actor.sampled ? 0 : actor.pid, has_lock ? actor.wait->holder : 0,
      has_lock && is_task ? actor.wait->identity : 0, actor.is_deadlocked() ? actor.tid : 0);
}

uint64_t size_of(const Graph::Group& group) {
  uint64_t count = 0;
  for (const Actor* actor : group) count += actor->count;
  return count;
}

// The program's function that makes the wait.
PathId caller_of(const Actor& actor, const Paths& paths) {
  return paths.prefix(actor.place.path, actor.place.own - (actor.judgement().guessed ? 1 : 0));
}

}  // namespace

Actor merged(const Graph::Group& group) {
  Actor all = **std::ranges::min_element(group, {}, [](const Actor* actor) {
    return actor->since <= 0ns ? Duration::max() : actor->since;
  });
  all.count = size_of(group);
  for (const Actor* actor : group) {
    if (actor->request != all.request && !all.request.ends_with(" and others"))
      all.request += " and others";
    if (actor->name != all.name)
      all.name = pool_name(actor->name) == pool_name(all.name) ? pool_name(all.name) : "";
  }
  return all;
}

Graph::Graph(const Scene& scene) : scene_(scene) {
  for (const Actor& actor : scene.actors) {
    if (actor.tid != 0) threads_[actor.tid] = &actor;
  }
  for (const Group& group : groups([](const Actor&) { return true; })) {
    std::map<Pid, Group> parts;
    for (const Actor* actor : group) parts[actor->pid].push_back(actor);
    for (auto& [pid, part] : parts) processes_[pid].push_back(std::move(part));
  }
}

std::vector<Graph::Group> Graph::groups(const std::function<bool(const Actor&)>& wanted) const {
  std::map<decltype(likeness(Actor())), size_t> places;
  std::vector<Group> found;
  for (const Actor& actor : scene_.actors) {
    if (!wanted(actor)) continue;
    const auto [place, is_new] = places.try_emplace(likeness(actor), found.size());
    (is_new ? found.emplace_back() : found[place->second]).push_back(&actor);
  }
  std::ranges::stable_sort(found, std::greater(), size_of);
  return found;
}

Graph::Group Graph::alike(const Actor& actor) const {
  for (const Group& group : processes_.at(actor.pid)) {
    if (likeness(*group[0]) == likeness(actor)) return group;
  }
  return {&actor};
}

// Of the threads and tasks of a process that another waits for.
const Actor* Graph::most_telling(Pid pid, const Actor& waiter) const {
  const auto groups = processes_.find(pid);
  if (groups == processes_.end()) return nullptr;
  const auto rank = [&](const Group& group) {
    const Actor& actor = *group[0];
    const bool began_with_it = waiter.since != Duration() && actor.since + 20ms >= waiter.since;
    return std::tuple(actor.is_deadlocked(), &actor != &waiter, !actor.is_runtimes_own,
                      actor.is_trouble, actor.runs(), actor.is_blocked(),
                      actor.holder() != 0 && !actor.judgement().certain(),
                      began_with_it && !actor.judgement().certain(), actor.tid == pid);
  };
  return std::ranges::max_element(groups->second, {}, rank)->front();
}

// Whoever holds the lock does not wait for it, nor for work. Only a clear favourite is named.
const Actor* Graph::probable_holder(const Actor& waiter) const {
  if (!waiter.sampled || (waiter.wait && waiter.wait->holder_is > HolderIs::Present &&
                          waiter.wait->holder_is != HolderIs::Readers))
    return nullptr;
  const uint64_t lock = waiter.wait ? waiter.wait->identity : 0;
  const Actor* best = nullptr;
  std::pair<int, uint64_t> best_score;
  bool is_tie = false;
  for (const Group& group : processes_.at(waiter.pid)) {
    const auto is_other = [&](const Actor* actor) {
      return actor != &waiter && !(lock != 0 && actor->wait && actor->wait->identity == lock);
    };
    const auto other = std::ranges::find_if(group, is_other);
    if (other == group.end()) continue;
    const Actor& actor = **other;
    if (actor.place.own == 0 || actor.is_runtimes_own || actor.judgement().certain()) continue;
    // A task's lock is not held by a thread that runs none, nor by one of another age.
    if (actor.kind == Actor::Kind::Connection ||
        (!actor.runs() && !actor.is_long && actor.awaited() != Awaited::Sleep))
      continue;
    int score = actor.place_id == waiter.place_id                                        ? 2
                : !actor.is_idle()                                                       ? 4
                : actor.awaited() == Awaited::Sleep || actor.awaited() == Awaited::Input ? 3
                                                                                         : 0;
    if (score == 3 && actor.tid == actor.pid) score = 1;
    if (std::ranges::count(actor.may_hold, lock) > 0) score += 8;
    // One that is stuck with many others is more likely a victim too.
    const std::pair total(score, UINT64_MAX - size_of(group));
    is_tie = total == best_score || (is_tie && total < best_score);
    if (score > 0 && total > best_score) std::tie(best, best_score) = std::pair(&actor, total);
  }
  return is_tie ? nullptr : best;
}

Graph::Next Graph::next(const Actor& actor) const {
  const Wait& wait = actor.wait ? *actor.wait : Wait();
  if (wait.holder == 0) {
    if (actor.awaited() != Awaited::Lock || actor.judgement().guessed || !actor.is_long) return {};
    return {actor.judgement().reenters ? &actor : probable_holder(actor), Link::Is::Holder, true};
  }
  // A server that waits for its clients is as it should be.
  if (wait.holder_is != HolderIs::Present ||
      (wait.held == Held::Peer && actor.is_idle() &&
       (actor.judgement().certain() || actor.judgement().polls))) {
    return {};
  }
  const Link::Is is = wait.held == Held::Peer ? Link::Is::OtherEnd
                      : wait.is_for_lock()    ? Link::Is::Holder
                                              : Link::Is::Awaited;
  if (wait.held_by_process()) return {most_telling(wait.holder_process, actor), is};
  const auto holder = threads_.find(wait.holder);
  return {holder != threads_.end() ? holder->second : nullptr, is, wait.holder_is_guessed};
}

// As in a pool whose threads take turns at accept. The lock is taken where work is waited for.
bool Graph::queues_for_work(const Actor& actor) const {
  if (actor.is_deadlocked() || actor.judgement().context >= Meaning::Request) return false;
  const Paths& paths = scene_.places->paths();
  const auto waits_for_work = [&](const Actor& other) {
    if (!other.is_idle() || other.judgement().naps()) return false;
    const size_t shared = paths.depth(paths.common(caller_of(actor, paths), other.place.path));
    const size_t depth = paths.depth(caller_of(actor, paths));
    return other.judgement().certain() || other.judgement().polls
               ? shared + 2 >= depth && shared > 0
               : shared == depth && depth > 0;
  };
  if (actor.holder() != 0) {
    const Actor* holder = next(actor).actor;
    if (holder == nullptr) return false;
    // A pool's main thread gets there by a path of its own.
    const PathId caller = caller_of(actor, paths);
    const PathId other = paths.prefix(holder->place.path, holder->place.own);
    for (PathId at = other; caller != 0 && at != 0 && holder->judgement().certain();
         at = paths.parent(at)) {
      if (paths.innermost(at).name == paths.innermost(caller).name) return true;
    }
    return waits_for_work(*holder);
  }
  const auto is_leader = [&](const Group& group) {
    return waits_for_work(*group[0]) && size_of(group) == 1 &&
           paths.common(caller_of(actor, paths), group[0]->place.path) == caller_of(actor, paths);
  };
  return std::ranges::any_of(processes_.at(actor.pid), is_leader);
}

Chain Graph::chain_from(const Group& group) {
  Chain chain{{{merged(group)}}};
  shown_.insert(group.begin(), group.end());
  std::set<const Actor*> passed{group[0]};
  for (const Actor* at = group[0]; chain.links.size() < kLongestChain;) {
    const Next to = next(*at);
    if (to.actor == nullptr) break;
    if (!passed.insert(to.actor).second) {
      // A poll ends if any of its descriptors stirs.
      chain.is_cycle = at->awaited() != Awaited::Events;
      break;
    }
    const Group members = to.is == Link::Is::OtherEnd ? alike(*to.actor) : Group{to.actor};
    chain.links.push_back({merged(members), to.is, to.guessed});
    shown_.insert(members.begin(), members.end());
    at = to.actor;
  }
  return chain;
}

}  // namespace stacksnap
