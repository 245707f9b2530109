// Findings about who waits for whom: deadlocks, long waits, and waits that may be normal.
#include <algorithm>

#include "findings/finding.h"

namespace stacksnap {
namespace {

// More would hide the rest of the answer. The sections below it have them all.
constexpr size_t kMostOfAKind = 3;

bool is_endless_lock(const Actor& actor) {
  return actor.awaited() == Awaited::Lock && actor.is_trouble && !actor.has_timeout();
}

// The members of the cycle that `start` leads to, if each waits for a lock with no timeout.
Graph::Group cycle_from(const Graph& graph, const Actor& start) {
  constexpr size_t kLongest = 16;
  Graph::Group path;
  for (const Actor* at = &start; at != nullptr && is_endless_lock(*at) && path.size() < kLongest;
       at = graph.next(*at).actor) {
    if (const auto again = std::ranges::find(path, at); again != path.end())
      return {again, path.end()};
    path.push_back(at);
  }
  return {};
}

void add_deadlock(const Scene& scene, Graph& graph, const Graph::Group& members, bool guessed,
                  Found& found) {
  symptom::Deadlock deadlock{Duration::max()};
  Chain chain{.is_cycle = true};
  for (const Actor* member : members) {
    deadlock.age = std::min(deadlock.age, scene.age(*member));
    chain.links.push_back({*member, Link::Is::Holder, guessed});
    graph.show(*member);
  }
  const std::set<const Actor*> stuck(members.begin(), members.end());
  const auto is_blocked = [&](const Actor& actor) {
    return !graph.is_shown(actor) && !actor.is_deadlocked() && actor.awaited() == Awaited::Lock;
  };
  for (const Graph::Group& group :
       found.size() < kMostOfAKind ? graph.groups(is_blocked) : std::vector<Graph::Group>()) {
    if (!stuck.contains(graph.next(*group[0]).actor)) continue;
    deadlock.behind += merged(group).count;
    for (const Actor* actor : group) graph.show(*actor);
  }
  found.push_back({deadlock, std::move(chain)});
}

bool is_whole_pool(const Scene& scene, const Actor& member) {
  const auto pool_of = [](const Actor& actor) {
    return actor.name.substr(0, actor.name.find_last_not_of("0123456789") + 1);
  };
  return member.judgement().context == Meaning::Job && !member.has_timeout() &&
         std::ranges::all_of(scene.actors, [&](const Actor& other) {
           return other.pid != member.pid || pool_of(other) != pool_of(member) ||
                  (other.awaited() == Awaited::Future && other.is_long);
         });
}

// A server's main thread may await its shutdown in this way too, but then another one listens.
bool is_forsaken(const Scene& scene, const Actor& waiter) {
  const auto has_nothing_to_do = [](const Actor& other) {
    const Judgement& its = other.judgement();
    const bool will_wake = other.wait && (other.wait->endpoint >= Endpoint::Outgoing ||
                                          other.wait->kind == CallKind::Sleep);
    return its.awaited == Awaited::Future || other.is_runtimes_own ||
           (its.doing == Doing::Idle && its.context == Meaning::None &&
            its.awaited != Awaited::Sleep && !will_wake);
  };
  return waiter.awaited() == Awaited::Future && waiter.is_long && !waiter.is_trouble &&
         !waiter.has_timeout() && scene.rounds > 1 && scene.running * 50 < scene.rounds &&
         std::ranges::all_of(scene.actors, has_nothing_to_do) &&
         std::ranges::any_of(scene.actors, [](const Actor& other) {
           return other.judgement().certain() && !other.is_runtimes_own;
         });
}

// Chains are told from their start, so one that another leads to comes after it.
void add_chains(const Scene& scene, Graph& graph, const std::function<bool(const Actor&)>& wanted,
                bool is_remark, Found& found) {
  std::vector<Graph::Group> groups =
      graph.groups([&](const Actor& actor) { return !graph.is_shown(actor) && wanted(actor); });
  constexpr size_t kMostCompared = 256;
  groups.resize(std::min(groups.size(), kMostCompared));
  std::set<const Actor*> awaited;
  for (const Graph::Group& group : groups) awaited.insert(graph.next(*group[0]).actor);
  std::stable_partition(groups.begin(), groups.end(), [&](const Graph::Group& group) {
    return std::ranges::none_of(group, [&](const Actor* actor) { return awaited.contains(actor); });
  });
  size_t added = 0;
  for (const Graph::Group& group : groups) {
    if (graph.is_shown(*group[0]) || added++ >= kMostOfAKind) continue;
    // Whoever waits for what has been told needs no line. Nor does a report list idle pipelines.
    const Actor* end = group[0];
    for (size_t i = 0; is_remark && i < kMostCompared && graph.next(*end).actor != nullptr; ++i)
      end = graph.next(*end).actor;
    if (is_remark && scene.rounds > 1 &&
        (graph.is_shown(*end) || (end->is_idle() && group[0]->is_idle())))
      continue;
    Chain chain = graph.chain_from(group);
    std::vector<Title> titles = titles_beside(scene, chain);
    found.push_back(
        {symptom::LongWait{is_whole_pool(scene, *group[0]), is_forsaken(scene, *group[0])},
         std::move(chain), std::move(titles), is_remark});
  }
}

}  // namespace

void find_deadlocked(const Scene& scene, Graph& graph, Found& found) {
  // A wait for any of several children leads to no one of them, so cycles are grown both ways.
  std::multimap<const Actor*, const Actor*> neighbours;
  const Actor* last = nullptr;
  for (const Actor& actor : scene.actors) {
    if (!actor.is_deadlocked()) continue;
    const Actor* next = graph.next(actor).actor;
    const Actor* other = next != nullptr && next->is_deadlocked() ? next : last;
    if (other != nullptr) neighbours.insert({{&actor, other}, {other, &actor}});
    last = &actor;
  }
  for (const Actor& start : scene.actors) {
    if (!start.is_deadlocked() || graph.is_shown(start)) continue;
    Graph::Group members;
    for (Graph::Group due{&start}; !due.empty();) {
      const Actor* member = due.back();
      due.pop_back();
      if (member == nullptr || graph.is_shown(*member)) continue;
      graph.show(*members.emplace_back(member));
      for (auto [at, end] = neighbours.equal_range(member); at != end; ++at)
        due.push_back(at->second);
      // The holder of a deadlocked thread's lock is in the cycle, whatever its last look showed.
      const Actor* next = graph.next(*member).actor;
      if (next != nullptr && member->is_deadlocked() &&
          (next->is_deadlocked() || member->awaited() == Awaited::Lock))
        due.push_back(next);
    }
    add_deadlock(scene, graph, members, false, found);
  }

  std::vector<Graph::Group> groups = graph.groups(
      [&](const Actor& actor) { return !graph.is_shown(actor) && is_endless_lock(actor); });
  constexpr size_t kMostTried = 16;
  for (const Graph::Group& group : std::span(groups).first(std::min(groups.size(), kMostTried))) {
    const Graph::Group cycle = cycle_from(graph, *group[0]);
    if (!cycle.empty() && !graph.is_shown(*cycle[0]))
      add_deadlock(scene, graph, cycle, true, found);
  }
}

void find_long_waits(const Scene& scene, Graph& graph, Found& found) {
  add_chains(
      scene, graph,
      [&](const Actor& actor) {
        // A full pipe whose reader is at work is only back pressure.
        const Actor* reader = actor.awaited() == Awaited::Room ? graph.next(actor).actor : nullptr;
        if (reader != nullptr && reader->runs() && !reader->is_trouble) return false;
        if (actor.tid == actor.pid && is_forsaken(scene, actor)) return true;
        // The troubles of a process that is not sampled count only if they hold us up.
        return actor.is_trouble && (actor.sampled || actor.awaited() == Awaited::Room);
      },
      false, found);
}

void find_other_waits(const Scene& scene, Graph& graph, Found& found) {
  // A thread's idle wait says little of a process that has others at work.
  std::set<Pid> at_work;
  for (const auto& [pid, process] : scene.processes) {
    if (process.active * 10 > scene.rounds) at_work.insert(pid);
  }
  add_chains(
      scene, graph,
      [&](const Actor& actor) {
        if ((scene.rounds > 1 && !actor.is_long) || actor.is_runtimes_own ||
            (!actor.sampled && actor.awaited() != Awaited::Room))
          return false;
        if (actor.kind == Actor::Kind::Connection)
          return actor.is_long && actor.connections->streams == 0;
        if (!actor.wait || actor.kind == Actor::Kind::Task) return false;
        if (actor.is_blocked() && actor.awaited() == Awaited::Lock)
          return scene.processes.size() > 1 || actor.wait->held_by_process();
        if (actor.is_blocked() && actor.awaited() == Awaited::Reply && actor.is_long)
          return actor.tid == actor.pid;
        const Actor* next = actor.wait->held_by_process() ? graph.next(actor).actor : nullptr;
        return next != nullptr &&
               (actor.is_blocked() || (!at_work.contains(actor.pid) && !next->runs()));
      },
      true, found);
}

std::vector<Title> titles_beside(const Scene& scene, const Chain& chain) {
  const Actor* last = chain.links.empty() ? nullptr : &chain.links.back().actor;
  const ProcessFacts* own = last != nullptr ? scene.survey->facts_of(last->pid) : nullptr;
  if (own == nullptr || own->title.empty()) return {};
  // Those that serve a client as it does: their titles begin alike, and go on for as long.
  const auto start_of = [](const std::string& title) {
    return title.substr(0, title.find(' ', title.find(' ') + 1));
  };
  std::map<std::string, Title> titles;
  for (const ProcessFacts& process : scene.survey->processes) {
    if (process.title.empty() || start_of(process.title) != start_of(own->title)) continue;
    Title& title = titles.try_emplace(pool_name(process.title), Title{process.title, process.pid})
                       .first->second;
    if (++title.count > 1) title.text = pool_name(process.title);
  }
  std::vector<Title> found;
  found.reserve(titles.size());
  for (auto& [pattern, title] : titles) found.push_back(std::move(title));
  // The odd one out is the likeliest cause.
  std::ranges::stable_sort(found, {}, &Title::count);
  found.resize(found.size() > 1 ? std::min(found.size(), kMostOfAKind + 1) : 0);
  return found;
}

}  // namespace stacksnap
