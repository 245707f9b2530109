// Apart from summary.cpp, since the JSON library is slow to compile.
#include <nlohmann/json.hpp>

#include "app/summary.h"

namespace stacksnap {
namespace {

using Json = nlohmann::ordered_json;

// Only the causes that occurred.
Json by_cause(const std::map<std::string_view, uint64_t>& causes) {
  Json object = Json::object();
  for (const auto& [cause, count] : causes) {
    if (count > 0) object[std::string(cause)] = count;
  }
  return object;
}

}  // namespace

std::string summary_json(const Summary& summary) {
  const TraceCounts& counts = summary.counts;
  const auto microseconds = [](Duration time) { return static_cast<double>(time.count()) / 1e3; };
  Json json;
  json["rounds"] = counts.rounds;
  json["rounds_missed"] = counts.missed();
  json["missed"] = by_cause({{"late", counts.missed_late},
                             {"backlog", counts.missed_backlog},
                             {"suspended", counts.missed_suspended}});
  json["elapsed_seconds"] = seconds(counts.elapsed);
  json["cpu_seconds"] = seconds(summary.cpu);
  json["processes"] = counts.processes;
  json["threads"] = counts.threads;
  json["births_missed"] = counts.births_missed;
  json["births_guessed"] = counts.births_guessed;
  json["samples"] = summary.samples();
  json["samples_stopped"] = summary.stopped;
  json["samples_peeked"] = summary.peeked;
  json["samples_perf"] = summary.from_perf;
  json["samples_borrowed"] = counts.borrowed;
  json["samples_user_time"] = counts.user_time_only;
  json["perf_records_lost"] = counts.records_lost;
  json["samples_reused"] = summary.reused;
  json["samples_running_unseen"] = summary.running_unseen;
  json["samples_unproven"] = summary.unproven;
  uint64_t unread = 0;
  for (const auto& [mark, count] : summary.script_unread) unread += count;
  json["samples_script_unread"] = unread;
  json["task_samples"] = summary.task_samples;
  json["task_weight"] = summary.task_weight;
  json["active_weight"] = counts.active_stride;
  json["idle_weight"] = counts.idle_stride;
  json["wakes_noticed_late"] = counts.wakes_late;
  json["samples_filtered"] = summary.filtered_out;
  json["stops_skidded"] = counts.skidded;
  json["stops_late"] = counts.stops_late;
  json["pause_us"]["p50"] = microseconds(summary.pauses.quantile(0.5));
  json["pause_us"]["p99"] = microseconds(summary.pauses.quantile(0.99));
  json["pause_us"]["max"] = microseconds(summary.pauses.max());
  json["longest_wait_us"] = microseconds(counts.longest_wait.time);
  json["calls_restarted"] = counts.calls_restarted;
  json["calls_finished"] = counts.calls_finished;
  json["calls_unrepaired"] = counts.calls_unrepaired;
  json["incomplete"] = by_cause(summary.incomplete);
  json["lost"] =
      by_cause({{"exited", counts.lost_exited}, {"never_stopped", counts.lost_never_stopped}});
  json["lacking_symbols"] = summary.lacking_symbols;
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

}  // namespace stacksnap
