// Apart from summary.cpp, since the JSON library is slow to compile.
#include <nlohmann/json.hpp>

#include "app/summary.h"

namespace stacksnap {
namespace {

using Json = nlohmann::ordered_json;

// Only the causes that occurred.
Json by_cause(const std::map<std::string_view, uint64_t>& counts) {
  Json object = Json::object();
  for (const auto& [cause, count] : counts) {
    if (count > 0) object[std::string(cause)] = count;
  }
  return object;
}

}  // namespace

std::string summary_json(const Summary& summary) {
  const Tally& tally = summary.tally;
  const auto microseconds = [](Duration time) { return static_cast<double>(time.count()) / 1e3; };
  Json json;
  json["rounds"] = tally.rounds;
  json["rounds_missed"] = tally.missed();
  json["missed"] = by_cause({{"late", tally.missed_late},
                             {"backlog", tally.missed_backlog},
                             {"suspended", tally.missed_suspended}});
  json["elapsed_seconds"] = seconds(tally.elapsed);
  json["cpu_seconds"] = seconds(summary.cpu);
  json["processes"] = tally.processes;
  json["threads"] = tally.threads;
  json["samples"] = summary.samples();
  json["samples_stopped"] = summary.stopped;
  json["samples_peeked"] = summary.peeked;
  json["samples_reused"] = summary.reused;
  json["samples_running_unseen"] = summary.running_unseen;
  json["samples_unproven"] = summary.unproven;
  json["samples_filtered"] = summary.filtered_out;
  json["stops_skidded"] = tally.skidded;
  json["pause_us"]["p50"] = microseconds(summary.pauses.quantile(0.5));
  json["pause_us"]["p99"] = microseconds(summary.pauses.quantile(0.99));
  json["pause_us"]["max"] = microseconds(summary.pauses.max());
  json["incomplete"] = by_cause(summary.incomplete);
  json["lost"] =
      by_cause({{"exited", tally.lost_exited}, {"never_stopped", tally.lost_never_stopped}});
  json["lacking_symbols"] = summary.lacking_symbols;
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

}  // namespace stacksnap
