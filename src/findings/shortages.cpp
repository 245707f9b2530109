// Findings about what a process runs short of: descriptors, CPUs and memory, and what grows.
#include <algorithm>
#include <utility>

#include "findings/finding.h"

namespace stacksnap {
namespace {

void find_starvation(const Scene& scene, Found& found) {
  const double ran = seconds(scene.cpu.ran);
  const double queued = seconds(scene.cpu.queued);
  if (scene.elapsed < kLongWait / 2 || queued < 0.15 * seconds(scene.elapsed)) return;
  symptom::Starved starved{queued / (ran + queued)};
  if (scene.throttling && scene.throttling->throttled * 4 >= scene.throttling->periods)
    starved.throttling = scene.throttling;

  std::map<std::string, std::pair<Rival, uint64_t>> by_name;
  double others = 0;
  for (const auto& [pid, rival] : scene.rivals) {
    auto& [all, count] = by_name.try_emplace(rival.name, Rival{pid, rival.name}, 0).first->second;
    all.ran += rival.ran;
    ++count;
    others += seconds(rival.ran);
  }
  for (const auto& [name, rival] : by_name) starved.rivals.push_back(rival);
  std::ranges::stable_sort(starved.rivals, std::greater(),
                           [](const auto& rival) { return rival.first.ran; });
  // A full machine is no finding by itself: a program's own threads and its clients can fill one.
  const bool is_pushed_out =
      starved.share >= 0.55 && (others >= 1.3 * ran || ran < 0.2 * seconds(scene.elapsed));
  if (is_pushed_out || starved.throttling) found.push_back({std::move(starved)});
}

}  // namespace

void find_shortages(const Scene& scene, Graph& /*graph*/, Found& found) {
  std::optional<symptom::Paging> paging;
  bool is_at_limit = false;
  const double span = seconds(scene.survey->time - scene.first_survey->time);
  for (const ProcessFacts& now : scene.survey->processes) {
    if (now.descriptor_limit > 0 &&
        now.descriptors + 1 + now.descriptors / 100 >= now.descriptor_limit &&
        !std::exchange(is_at_limit, true)) {
      found.push_back({symptom::DescriptorLimit{now.pid, now.descriptor_limit}});
    }
    const ProcessFacts* then = scene.first_survey->facts_of(now.pid);
    const auto tallies = scene.processes.find(now.pid);
    if (span <= 0 || then == nullptr || tallies == scene.processes.end()) continue;
    uint64_t in_kernel = 0;
    for (const auto& [place, samples] : tallies->second.active_at) {
      const Cause& cause = (*scene.places)[place].cause;
      in_kernel += cause.kind == CallKind::Fault ? samples : 0;
    }
    const symptom::Paging its{
        now.pid,
        static_cast<double>(now.major_faults - std::min(now.major_faults, then->major_faults)) /
            span,
        seconds(now.memory_stall - then->memory_stall) / span};
    // Even from the fastest disk, so many take a tenth of a thread's time.
    constexpr double kManyFaults = 2000;
    const bool is_felt = tallies->second.active * 10 >= scene.rounds &&
                         (its.stalled >= 0.1 || its.faults >= kManyFaults ||
                          (its.faults >= 20 && in_kernel * 10 >= tallies->second.active));
    if (is_felt && (!paging || its.faults > paging->faults)) paging = its;
  }
  if (paging) found.push_back({*paging});
  find_starvation(scene, found);
}

void find_growth(const Scene& scene, Graph& graph, Found& found) {
  constexpr uint64_t kFewestSurveys = 4;
  constexpr uint64_t kLeastGrowth = 15;
  for (const auto& [key, trend] : scene.tasks) {
    if (scene.surveys < kFewestSurveys || trend.last < trend.first + kLeastGrowth ||
        trend.rises * 5 < (scene.surveys - 1) * 4)
      continue;
    const std::vector<Graph::Group> groups =
        graph.groups([&, pid = key.first, place = key.second](const Actor& actor) {
          return actor.pid == pid &&
                 (place == 0 ? actor.kind == Actor::Kind::Thread : actor.place_id == place);
        });
    if (!groups.empty())
      found.push_back({symptom::Growth{trend.first, trend.last}, graph.chain_from(groups[0])});
  }
}

}  // namespace stacksnap
