// Takes a survey of the targets: their connections, limits and rivals, and what the processes that
// they wait for are doing. It can take long, so it is not for the tracer.
#pragma once

#include <set>

#include "core/survey.h"
#include "waits/connections.h"
#include "waits/outsiders.h"

namespace stacksnap {

class Surveyor {
 public:
  explicit Surveyor(WaitReader& reader) : reader_(reader) {}

  // `targets` has a live thread of each process. `awaited` are those that their threads wait for.
  SurveyFacts take(const std::map<Pid, Tid>& targets, std::set<Pid> awaited,
                   std::vector<Outsider>& outsiders);

 private:
  FoundConnections find_connections(const std::map<Pid, Tid>& targets, SurveyFacts& facts);
  void ask_client(FoundConnection& found, Outsiders& clients);
  std::vector<Rival> find_rivals(const std::map<Pid, Tid>& targets);

  WaitReader& reader_;
  std::unordered_map<Pid, uint64_t> cpu_ticks_;  // of every process, at the last survey
};

}  // namespace stacksnap
