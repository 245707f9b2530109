// Threads with one stack, which a dump shows once below the lines that say what they wait for.
#pragma once

#include <set>

#include "findings/judgement.h"
#include "formats/dump_text.h"

namespace stacksnap {

// In the order in which they are shown.
enum class Interest : uint8_t {
  Deadlocked,
  Running,
  Uninterruptible,
  Locked,
  Blocked,
  Idle,
  RuntimesOwn
};

Interest interest_of(const SampleOrigin& origin, const Judgement& judgement);

class DumpBlock {
 public:
  void add(const Sample& sample);

  const std::map<Tid, std::string>& threads() const { return all_.names; }
  const std::set<Pid>& processes() const { return processes_; }
  uint64_t samples() const { return all_.samples; }

  // With `sampled`, the lines count the samples of several rounds.
  std::string heading(Interest interest, const Palette& palette, bool sampled) const;

 private:
  // Threads with the same wait.
  struct Group {
    std::map<Tid, std::string> names;
    uint64_t samples = 0;

    void add(const Group& more);
  };

  std::vector<std::pair<std::string, Group>> lines() const;

  // By what they do, and then by the detail of it, such as which pipe they read.
  std::map<std::string, std::map<std::string, Group>> groups_;
  Group all_;
  std::set<Pid> processes_;
};

}  // namespace stacksnap
