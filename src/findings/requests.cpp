// Findings about clients: requests with no answer, and connections that are not accepted.
//
// A long poll or a one-way stream looks unanswered too. So a request is a finding only if something
// agrees with it: it is unread, or a thread or a task waits on its behalf.
#include <algorithm>

#include "findings/finding.h"
#include "waits/connections.h"

namespace stacksnap {
namespace {

using namespace std::chrono_literals;

struct Port {
  Connections waiting;
  std::set<Pid> servers;
};

std::vector<Port> ports_with(const Scene& scene, Connections::Kind kind) {
  std::vector<Connections> groups;
  std::map<std::string, std::set<Pid>> servers;
  for (const ProcessFacts& process : scene.survey->processes) {
    for (const Connections& group : process.connections) {
      if (group.kind != kind) continue;
      add_connections(groups, group);
      servers[group.on].insert(process.pid);
    }
  }
  std::ranges::stable_sort(groups, std::greater(), &Connections::count);
  std::vector<Port> ports;
  ports.reserve(groups.size());
  for (const Connections& group : groups) ports.push_back({group, servers[group.on]});
  return ports;
}

// The kernel's two clocks are a tick apart, and drift.
bool began_with(const Scene& scene, const Actor& actor, const Connections& requests) {
  return !actor.since_is_bound && std::ranges::any_of(requests.since, [&](Duration since) {
    return actor.since >= since - 10ms && actor.since <= since + 300ms + (scene.now - since) / 50;
  });
}

// A pool waits for work in its threads' outermost function, and an event loop in its poll.
bool may_be_at_work(const Actor& actor) {
  return actor.place.own > (actor.awaited() == Awaited::Condition ? 1 : 0) &&
         !actor.judgement().polls;
}

// What shows that threads work for the requests, by its strength. Some kinds are equally strong.
enum class Evidence : uint8_t {
  None = 0,
  RunsInLibrary = 1,
  AsOldAndEnough = 1,  // in a young process, its idle threads are as old as its first requests
  RunsInProgram = 2,
  AsManyAsleep = 2,  // a loop that sleeps between its tries has no age, so only the numbers agree
  AsOldAndAsMany = 3,
  Blocked = 4,
};

// `agrees`: they began to wait when the requests came. `serves`: a server's library called them.
Evidence evidence_for(const Scene& scene, const Actor& all, const Connections& requests,
                      bool agrees, bool serves) {
  const bool is_old = all.is_long || scene.age(all) > kLongWait / 2;
  if (all.runs()) {
    // While others are answered, a busy thread is only busy. Threads that share an interpreter
    // take turns, so there it is the process that has been busy for long.
    const auto process = scene.processes.find(all.pid);
    const bool has_lasted =
        is_old || scene.rounds == 1 ||
        (process != scene.processes.end() && process->second.active >= scene.rounds);
    if (!has_lasted || requests.answered > 0) return Evidence::None;
    return all.place.own > 0 ? Evidence::RunsInProgram : Evidence::RunsInLibrary;
  }
  if (all.is_trouble || (all.is_blocked() && (serves || all.stays || (is_old && agrees))))
    return Evidence::Blocked;
  if (is_old && agrees && may_be_at_work(all) && all.count <= 2 * requests.count) {
    if (all.count == requests.count) return Evidence::AsOldAndAsMany;
    return all.count + requests.unread >= requests.count ? Evidence::AsOldAndEnough
                                                         : Evidence::None;
  }
  const bool as_many_sleep = all.awaited() == Awaited::Sleep && all.place.own > 0 &&
                             requests.by_client + requests.streams == 0 &&
                             all.count == requests.count &&
                             (all.count > 1 || all.kind == Actor::Kind::Process);
  return as_many_sleep ? Evidence::AsManyAsleep : Evidence::None;
}

// Those that most likely work for the requests, and whether that is only a guess.
std::pair<Graph::Group, bool> handlers_of(const Scene& scene, const Graph& graph,
                                          const Port& port) {
  const Connections& requests = port.waiting;
  std::pair<Graph::Group, bool> best;
  std::tuple<Evidence, bool, uint64_t> best_rank;
  for (Graph::Group& group : graph.groups([&](const Actor& actor) {
         // A runtime's own pool may do the work of requests, as libuv's does.
         const bool may_work = !actor.is_runtimes_own || (actor.runs() && actor.is_long);
         return port.servers.contains(actor.pid) && may_work && !actor.judgement().certain();
       })) {
    const Actor all = merged(group);
    const auto began_then = [&](const Actor* actor) { return began_with(scene, *actor, requests); };
    // Not every request shows: the kernel cannot order two messages of the same tick.
    const bool agrees = std::ssize(group) <= 2 * std::ranges::count_if(group, began_then);
    const bool serves = all.judgement().context >= Meaning::Request;
    const Evidence evidence = evidence_for(scene, all, requests, agrees, serves);
    const std::tuple rank(evidence, agrees || serves,
                          std::min<uint64_t>(all.count, requests.count));
    if (evidence == Evidence::None || rank <= best_rank) continue;
    best_rank = rank;
    const bool is_confirmed =
        scene.rounds > 1 && (agrees || serves || (all.runs() && all.tid == all.pid));
    best = {std::move(group), evidence < Evidence::AsOldAndAsMany && !is_confirmed};
  }
  return best;
}

// A request is not whole while its server waits for more of it.
int64_t unfinished(const Scene& scene, const Port& port) {
  return std::ranges::count_if(scene.actors, [&](const Actor& actor) {
    return port.servers.contains(actor.pid) && actor.reads_from_client() &&
           began_with(scene, actor, port.waiting);
  });
}

}  // namespace

void find_unanswered(const Scene& scene, Graph& graph, Found& found) {
  for (const Port& port : ports_with(scene, Connections::Kind::Request)) {
    const Connections& requests = port.waiting;
    const Duration age =
        requests.since.empty() ? Duration() : scene.survey->time - requests.since[0];
    if (age < kLongWait / 2) continue;
    const auto [handlers, guessed] = handlers_of(scene, graph, port);
    const bool is_stuck = !handlers.empty() && (handlers[0]->is_trouble || age >= kLongWait);
    const bool is_unread = requests.unread > 0 && age >= kLongWait;
    // Every age in a finding is as of the end of the run, which may be after the last survey.
    Finding finding{.symptom = symptom::Unanswered{requests, scene.now - requests.since[0]},
                    .is_remark = !is_stuck && !is_unread};
    if (finding.is_remark &&
        (age < kLongWait ||
         requests.by_client + requests.streams + unfinished(scene, port) >= requests.count))
      continue;
    // A deadlock that has been shown needs no second telling.
    if (is_stuck && !graph.is_shown(*handlers[0])) finding.chain = graph.chain_from(handlers);
    if (!finding.chain.links.empty()) finding.chain.links[0].guessed = guessed;
    finding.titles = titles_beside(scene, finding.chain);
    found.push_back(std::move(finding));
  }
}

void find_accept_queues(const Scene& scene, Graph& graph, Found& found) {
  for (const Port& port : ports_with(scene, Connections::Kind::Unaccepted)) {
    const Connections& queue = port.waiting;
    const Duration age = queue.since.empty() ? Duration() : scene.survey->time - queue.since[0];
    // A Unix socket has no times, but a queue that every survey has seen is no passing one.
    const auto seen = scene.queues_since.find({*port.servers.begin(), queue.on});
    const bool has_lasted =
        seen != scene.queues_since.end() && scene.survey->time - seen->second >= kLongWait;
    const bool has_cause =
        std::ranges::any_of(found, [](const Finding& other) { return !other.is_remark; });
    if (age < kLongWait / 2 && !(queue.since.empty() && (has_lasted || has_cause))) continue;
    Finding finding{
        symptom::AcceptQueue{queue, queue.since.empty() ? age : scene.now - queue.since[0]}};
    // Whoever should accept is busy with something else.
    const auto is_busy = [&](const Actor& actor) {
      return (port.servers.contains(actor.pid) || actor.kind == Actor::Kind::Process) &&
             actor.sampled && actor.place.own > 0 && !actor.is_runtimes_own &&
             (actor.judgement().certain()
                  ? actor.kind == Actor::Kind::Process && actor.reads_from_client()
                  : !actor.judgement().polls);
    };
    std::vector<Graph::Group> busy =
        has_cause ? std::vector<Graph::Group>() : graph.groups(is_busy);
    std::stable_partition(busy.begin(), busy.end(),
                          [](const Graph::Group& group) { return group[0]->reads_from_client(); });
    if (!busy.empty()) finding.chain = graph.chain_from(busy[0]);
    found.push_back(std::move(finding));
  }
}

}  // namespace stacksnap
