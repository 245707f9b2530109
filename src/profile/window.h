// Lets through the samples of one stretch of time: --between, and --last.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <unordered_map>

#include "os/cgroup.h"
#include "profile/survey.h"

namespace stacksnap {

struct WindowOptions {
  std::optional<Duration> from;  // set by any --between
  std::optional<Duration> to;
  std::optional<Duration> last;  // of what those two leave

  bool any() const { return from || last; }
};

// Each of several recordings is cut by its own clock. A base profile is not cut.
class Window {
 public:
  struct Extent {
    Duration started{};  // Unix time
    Duration elapsed{};
    uint64_t rounds = 0;
    uint64_t samples = 0;  // of threads
  };
  // It gets each sample that is let through, with the cgroup that came just before it, if any did.
  using Pass = std::function<void(const Sample&, const Throttling*)>;

  using PassSurvey = std::function<void(const std::shared_ptr<const Survey>&)>;

  Window(WindowOptions options, Pass pass, PassSurvey pass_survey)
      : options_(options), pass_(std::move(pass)), pass_survey_(std::move(pass_survey)) {}

  // When a live run began. A recording begins with its first sample.
  void begin(Duration unix_time) { start_ = newest_ = unix_time; }
  // Throws UsageError for a sample that has no time.
  void add(const Sample& sample);
  void add_throttling(const Throttling& cgroup) { cgroup_ = cgroup; }
  // It goes with the last sample.
  void add_survey(const std::shared_ptr<const Survey>& survey);
  // Passes on what --last has kept. A live run knows how long it `lasted` beyond its last sample.
  void close(Duration lasted = {});

  // Until close(), it passes nothing on.
  bool holds_back() const { return options_.last.has_value(); }
  // Puts the stacks that it has kept into a new table.
  void carry_over(const Stacks& old, Stacks& fresh);

  Extent extent(Duration lasted) const;
  // Of the recordings that have been closed.
  Duration longest() const { return longest_; }

 private:
  struct Kept {
    std::shared_ptr<const SampleOrigin> origin;
    CpuTimes cpu;
    uint64_t count;
    StackId stack;
    bool idle;
    bool queued;
  };
  struct KeptRound {
    Duration unix_time{};
    std::vector<Kept> samples;
    std::map<size_t, Throttling> cgroups;  // by the sample that each came before
    std::shared_ptr<const Survey> survey;
  };

  std::pair<Duration, Duration> bounds(Duration lasted) const;
  void keep(const Sample& sample, const std::optional<Throttling>& cgroup);
  void drop_before(Duration unix_time);
  void pass(const Sample& sample, const Throttling* cgroup);

  WindowOptions options_;
  Pass pass_;
  PassSurvey pass_survey_;
  bool is_open_ = false;  // the last sample was inside
  std::optional<Throttling> cgroup_;
  std::map<uint64_t, KeptRound> base_;
  std::map<uint64_t, KeptRound> rounds_;
  // The latest of each thread, which its next sample shares if nothing has changed.
  std::unordered_map<Tid, std::shared_ptr<const SampleOrigin>> origins_;

  uint32_t recording_ = 0;
  std::optional<Duration> start_;
  Duration newest_{};
  std::optional<std::pair<uint64_t, uint64_t>> passed_;  // the first and the last round
  Extent closed_;
  Duration longest_{};
};

}  // namespace stacksnap
