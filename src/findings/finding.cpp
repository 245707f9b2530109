#include "findings/finding.h"

#include <algorithm>

namespace stacksnap {
namespace {

// The worst first. An earlier one takes the actors that it explains.
constexpr void (*kFinders[])(const Scene&, Graph&, Found&) = {
    find_deadlocked,    find_collecting, find_unanswered,    find_long_waits,
    find_failing_calls, find_shortages,  find_accept_queues, find_stalls,
    find_contention,    find_growth,     find_other_waits};

BlindSpots blind_spots(const Scene& scene) {
  BlindSpots blind{.tasks = scene.survey->troubles};
  for (const ProcessFacts& process : scene.survey->processes) {
    // A newborn is not sampled until the next round.
    const ProcessFacts* then = scene.first_survey->facts_of(process.pid);
    if (process.unsampled_children > 0 && then != nullptr && then->unsampled_children > 0 &&
        scene.first_survey->processes.size() == 1) {
      blind.children.emplace_back(process.pid, process.unsampled_children);
    }
    if (process.sockets_unseen) blind.sockets.push_back(process.pid);
  }
  for (const auto& [pid, process] : scene.processes) {
    for (const auto& [runtime, samples] : process.unread) {
      if (samples * 2 > scene.rounds) blind.runtimes.insert(runtime);
    }
  }
  if (scene.stackless * 4 > scene.running)
    blind.stackless = static_cast<double>(scene.stackless) / static_cast<double>(scene.running);
  return blind;
}

}  // namespace

Answer find_answer(const Scene& scene) {
  Answer answer{.blind = blind_spots(scene)};
  Graph graph(scene);
  for (const auto find : kFinders) find(scene, graph, answer.findings);
  std::stable_partition(answer.findings.begin(), answer.findings.end(),
                        [](const Finding& finding) { return !finding.is_remark; });
  return answer;
}

}  // namespace stacksnap
