// Findings from the account of time: stalls, contention, collections and calls that keep failing.
#include <algorithm>
#include <cerrno>

#include "findings/finding.h"

namespace stacksnap {
namespace {

// Fewer rounds than this give no share worth a finding.
constexpr uint64_t kRoundsForShare = 20;

double ratio(uint64_t part, uint64_t whole) {
  return static_cast<double>(part) / static_cast<double>(std::max<uint64_t>(whole, 1));
}

// Programs ask in this way whether something is there, or ready.
bool is_ordinary(const std::string& call, int error) {
  constexpr int kOrdinary[] = {EAGAIN,     EINPROGRESS, EINTR,    ETIMEDOUT, ENOTTY, ESPIPE,
                               ECHILD,     EEXIST,      ENODATA,  ENOTDIR,   EINVAL, ENOSYS,
                               EOPNOTSUPP, ENOTCONN,    EALREADY, ETIME};
  return std::ranges::count(kOrdinary, error) > 0 ||
         (error == ENOENT && kind_of_call(call) != CallKind::Connect);
}

}  // namespace

void find_stalls(const Scene& scene, Graph& graph, Found& found) {
  std::set<Tid> shown;
  for (const Actor& actor : scene.actors) {
    if (graph.is_shown(actor)) shown.insert(actor.tid);
  }
  for (const StallGroup& group : scene.stalls) {
    const bool is_shown = group.count == 1 && group.longest.open &&
                          shown.contains(group.longest.threads.begin()->first);
    if (!is_shown) found.push_back({group});
  }
}

void find_contention(const Scene& scene, Graph& graph, Found& found) {
  if (scene.rounds < kRoundsForShare || std::ranges::any_of(found, [](const Finding& other) {
        return !other.is_remark &&
               (!other.chain.links.empty() || std::holds_alternative<StallGroup>(other.symptom) ||
                std::holds_alternative<symptom::Collecting>(other.symptom));
      })) {
    return;
  }
  if (!scene.blockages.empty() && scene.blockages[0].cause.lock() &&
      !scene.blockages[0].cause.guessed) {
    const Blockage& top = scene.blockages[0];
    // The threads of any busy server take turns at its interpreter's lock, wherever they are.
    const bool has_culprit = top.cause.held != Held::Interpreter ||
                             (!top.holders.empty() && !top.holders[0].share.is_rest &&
                              top.holders[0].share.samples * 2 > top.samples);
    const double waiters = ratio(top.samples, scene.rounds);
    if (has_culprit && waiters >= 0.7 && ratio(top.samples, scene.running + scene.blocked) >= 0.4) {
      found.push_back({symptom::Contention{top, waiters}});
    }
  }
  for (const Graph::Group& group : graph.groups([](const Actor& actor) {
         return actor.kind == Actor::Kind::Task &&
                (actor.awaited() == Awaited::Lock || actor.awaited() == Awaited::Permit) &&
                actor.is_blocked();
       })) {
    const auto trend = scene.tasks.find({group[0]->pid, group[0]->place_id});
    if (trend == scene.tasks.end() || scene.surveys < 3 || trend->second.surveys < scene.surveys)
      continue;
    const double waiters = ratio(trend->second.sum, scene.surveys);
    if (waiters >= 3)
      return found.push_back({symptom::Contention{{}, waiters}, graph.chain_from(group)});
  }
}

void find_collecting(const Scene& scene, Graph& graph, Found& found) {
  for (const auto& [pid, process] : scene.processes) {
    const double share = ratio(process.collecting, scene.rounds);
    if (scene.rounds < kRoundsForShare || share < 0.4) continue;
    const auto usual =
        std::ranges::max_element(process.collectors, {}, [](auto& entry) { return entry.second; });
    found.push_back({symptom::Collecting{pid, share, usual->first}});
    for (const Actor& actor : scene.actors) {
      if (actor.pid == pid && actor.awaited() == Awaited::Collection) graph.show(actor);
    }
  }
}

void find_failing_calls(const Scene& scene, Graph& /*graph*/, Found& found) {
  constexpr uint64_t kFewest = 5;
  std::optional<symptom::FailingCall> worst;
  uint64_t most = std::max(kFewest, scene.running / 100) - 1;
  for (const auto& [key, results] : scene.calls) {
    for (const auto& [error, count] : results.failed) {
      if (count <= most || count * 2 < results.all || is_ordinary(key.second, error)) continue;
      // Whoever reads a file finds its end once.
      if (error == EndedCall::kEndOfFile && (count < results.all || count * 10 < scene.rounds))
        continue;
      const ThreadPlace& place = (*scene.places)[key.first];
      worst = {scene.places->paths().prefix(place.path, place.own > 0 ? place.own : SIZE_MAX),
               key.second, error, ratio(count, results.all)};
      most = count;
    }
  }
  if (worst) found.push_back({*worst});
}

}  // namespace stacksnap
