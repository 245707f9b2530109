// The end of the line, for live runs and saved profiles alike: filters, then every output.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "app/output_file.h"
#include "findings/idleness.h"
#include "formats/format.h"
#include "formats/writer.h"
#include "profile/app_view.h"
#include "profile/filters.h"
#include "profile/window.h"

namespace stacksnap {

struct OutputSpec {
  std::string path;  // "-" is stdout
  Format format = &kFolded;
  bool app_frames = false;  // as --frames app
  bool tasks = false;
};

struct OutputOptions {
  std::vector<OutputSpec> specs;
  FilterOptions filters;
  bool lines = false;
  double frequency = 0;  // 0 for saved profiles
  std::string base;
  bool may_read_keys = false;
  std::vector<Root> by;
  bool active = false;
  bool on_cpu = false;
  bool off_cpu = false;
  WindowOptions window;
  std::string stats;  // the path of --stats

  bool needs(FormatSpec::Trait trait) const;
  bool all_have(FormatSpec::Trait trait) const;
  bool asks_what_is_idle() const { return active || needs(FormatSpec::kIdle); }
};

// Used by one thread at a time, but for the members that say otherwise.
class Outputs {
 public:
  // Throws if an output cannot be opened. An earlier file is replaced by finish(), or by the first
  // flush() that has written something to take its place.
  explicit Outputs(const OutputOptions& options);
  Outputs(const Outputs&) = delete;

  Stacks& stacks() { return stacks_; }

  // When a live run began, before its first sample.
  void begin(Duration unix_time);

  // These throw Error when a write fails. A reader that has closed its pipe is no failure.
  // add() returns false for a sample that the filters or --active have no use for.
  bool add(const Sample& sample);
  void add_throttling(const Throttling& cgroup);
  void add_survey(const std::shared_ptr<const Survey>& survey);
  void flush(const RunInfo& run);
  void finish(const RunInfo& run);
  void write_stats(std::string_view json);

  // Just after a flush: if no output needs past stacks, empties stacks() and returns true.
  bool forget_stacks();

  // Both by the filters and by --active.
  uint64_t filtered_out() const { return filtered_out_ + idle_samples_; }
  bool kept_tasks() const { return kept_tasks_; }
  uint64_t idle_samples_dropped() const { return idle_samples_; }
  uint64_t idle_tasks_dropped() const { return idle_tasks_; }
  // After finish(): what --last or --between has let through, if either was given.
  std::optional<Window::Extent> window() const;

  // Any thread: the outputs that are pipes or sockets, to be watched for a reader that leaves.
  std::vector<int> pipes() const;
  // Any thread: how long the write that is now under way has made no progress.
  Duration blocked_for() const;
  // Any thread: from now on a pipe that stays full counts as closed, so that the other outputs can
  // be finished.
  void stop_waiting();

 private:
  struct Output {
    OutputSpec spec;
    std::unique_ptr<OutputFile> file;
    std::unique_ptr<Writer> writer;
  };

  void require_apart(const OutputFile& file, const std::string& path) const;
  bool is_live() const { return options_.frequency > 0; }
  bool holds_back() const { return window_ && window_->holds_back(); }
  bool is_in_wanted_state(const Sample& sample);
  void warn_of_base(std::string_view option);
  void write(const Sample& sample);
  RunInfo described(RunInfo run, Format format) const;

  OutputOptions options_;
  Stacks stacks_;
  Filters filters_{options_.filters, options_.lines, stacks_};
  bool judges_ = options_.asks_what_is_idle();
  Idleness idleness_{stacks_};
  Idleness base_idleness_{stacks_};
  std::optional<Window> window_;
  AppView app_view_{stacks_};
  std::vector<Output> outputs_;
  std::optional<OutputFile> stats_;
  std::optional<ThrottleWatch> throttle_watch_;
  uint64_t filtered_out_ = 0;
  bool kept_tasks_ = false;
  uint64_t idle_samples_ = 0;
  uint64_t idle_tasks_ = 0;
  bool warned_of_base_ = false;
};

}  // namespace stacksnap
