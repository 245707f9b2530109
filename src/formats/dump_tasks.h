// The part of a dump that lists one process's tasks.
#pragma once

#include "formats/dump_text.h"
#include "profile/sample.h"

namespace stacksnap {

// "5,000 goroutines".
std::string tasks_text(uint64_t count, const std::string& noun);

class DumpTasks {
 public:
  // `frames` are the sample's, and `stack` is their text, which must outlive this.
  void add(const Sample& sample, std::span<const Frame* const> frames, const std::string* stack);

  bool empty() const { return groups_.empty() && runtimes_own_.empty(); }
  // "108 goroutines"; empty unless their runtime says what they wait for.
  std::string total_text() const { return total_ == 0 ? "" : tasks_text(total_, noun_); }

  // With `sampled`, the counts are of several rounds.
  std::string text(const Palette& palette, bool sampled) const;

 private:
  struct Group {
    uint64_t count = 0;
    bool locked_out = false;
    Waited waited;
  };

  std::map<std::tuple<std::string, std::string, const std::string*>, Group> groups_;
  std::map<std::string, uint64_t> runtimes_own_;  // by state
  uint64_t total_ = 0;
  std::string noun_;
};

}  // namespace stacksnap
