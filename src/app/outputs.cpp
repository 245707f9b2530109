#include "app/outputs.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "app/console.h"
#include "core/error.h"
#include "core/text.h"

namespace stacksnap {

bool OutputOptions::all_have(FormatSpec::Trait trait) const {
  return std::ranges::all_of(specs,
                             [&](const OutputSpec& spec) { return spec.format->has(trait); });
}

bool OutputOptions::needs(FormatSpec::Trait trait) const {
  return std::ranges::any_of(specs,
                             [&](const OutputSpec& spec) { return spec.format->has(trait); });
}

void Outputs::warn_of_base(std::string_view option) {
  if (std::exchange(warned_of_base_, true)) return;
  say(
      fmt::format("{0} leaves a base of folded text whole, so the comparison is fair only if that "
                  "was made with {0} too; a base of jsonl needs no such care",
                  option));
}

// A live run takes no others, but a saved profile has them.
bool Outputs::is_in_wanted_state(const Sample& sample) {
  if (options_.on_cpu == options_.off_cpu || (is_live() && !sample.in_base)) return true;
  const auto state =
      sample.origin != nullptr ? sample.origin->state : state_root(stacks_, sample.stack);
  if (state) return (*state == State::Running) == options_.on_cpu;
  const std::string_view option = options_.on_cpu ? "--on-cpu" : "--off-cpu";
  if (sample.in_base) {
    warn_of_base(option);
    return true;
  }
  throw UsageError(fmt::format(
      "{} needs the state of each sample, and the stacks of this file show none; record with -o "
      "FILE.jsonl, or with --by state",
      option));
}

void Outputs::write(const Sample& sample) {
  const auto stack = is_in_wanted_state(sample) ? filters_.apply(sample.stack) : std::nullopt;
  const bool is_task = sample.origin != nullptr && sample.origin->task;
  const bool has_script = sample.origin != nullptr && sample.origin->has_script;
  const uint64_t count = sample.in_base ? 0 : sample.count;
  if (!stack) {
    filtered_out_ += is_task ? 0 : count;
    return;
  }
  if (options_.active && sample.in_base && sample.origin == nullptr) warn_of_base("--active");
  const bool dropped = options_.active && sample.idle;
  // Those of a saved profile are counted with its other samples.
  if (dropped) (is_task && is_live() ? idle_tasks_ : idle_samples_) += count;
  kept_tasks_ = kept_tasks_ || (is_task && !dropped);
  Sample shaped = sample;
  for (Output& output : outputs_) {
    // A report tells idle time apart by itself, and finds stalls by it.
    if ((is_task && !output.spec.tasks) || (dropped && output.spec.format != &kReport)) continue;
    shaped.whole = *stack;
    shaped.stack = output.spec.app_frames && has_script ? app_view_.apply(*stack) : *stack;
    shaped.queued =
        sample.queued && output.spec.format->has(FormatSpec::kIdle) && options_.base.empty();
    if (shaped.queued && output.spec.format == &kSvg) {
      shaped.stack = stacks_.push(
          shaped.stack, stacks_.intern({.name = "[waiting for a CPU]", .kind = FrameKind::Mark}));
    }
    output.writer->add(shaped);
  }
}

RunInfo Outputs::described(RunInfo run, Format format) const {
  run.filtered_out = filtered_out_ + (format == &kReport ? 0 : idle_samples_);
  run.warn = say;
  if (!window_) return run;
  const Window::Extent extent = window_->extent(run.elapsed);
  run.rounds = extent.rounds;
  run.started = extent.started;
  run.elapsed = extent.elapsed;
  return run;
}

Outputs::Outputs(const OutputOptions& options) : options_(options) {
  if (options.window.any()) {
    window_.emplace(
        options.window,
        [this](const Sample& sample, const Throttling* cgroup) {
          for (Output& output : outputs_) {
            if (cgroup != nullptr) output.writer->add_throttling(*cgroup);
          }
          write(sample);
        },
        [this](const std::shared_ptr<const Survey>& survey) {
          for (Output& output : outputs_) output.writer->add_survey(survey);
        });
  }
  for (const OutputSpec& spec : options.specs) {
    auto file = std::make_unique<OutputFile>(spec.path);
    if (spec.format == &kPprof && file->terminal() >= 0) {
      throw UsageError("pprof is binary, and is not written to a terminal; use -o FILE.pb.gz");
    }
    require_apart(*file, spec.path);
    WriterSetup setup{stacks_,
                      *file,
                      options.lines,
                      options.frequency,
                      nullptr,
                      !options.base.empty(),
                      options.may_read_keys,
                      options.by,
                      spec.app_frames};
    if (is_live() && !holds_back()) setup.tell = say;
    if (is_live() && (spec.format == &kJsonl || spec.format == &kReport)) throttle_watch_.emplace();
    auto writer = spec.format->make(setup);
    outputs_.push_back({spec, std::move(file), std::move(writer)});
  }

  // Opened now, so that a wrong path costs no run. A stream just gets it after the profile.
  const std::string& path = options.stats;
  if (path.empty()) return;
  stats_.emplace(path);
  const bool is_stream =
      path == "-" || (path.starts_with("/dev/") && !path.starts_with("/dev/shm/"));
  if (!is_stream) require_apart(*stats_, path);
}

void Outputs::require_apart(const OutputFile& file, const std::string& path) const {
  for (const Output& other : outputs_) {
    if (file.place().empty() || file.place() != other.file->place()) continue;
    throw UsageError(fmt::format("two outputs go to the same place, '{}'; give each its own file",
                                 clean_text(path)));
  }
}

void Outputs::begin(Duration unix_time) {
  if (window_) window_->begin(unix_time);
}

// What needs the present moment, or a thread's whole past, comes before the window.
bool Outputs::add(const Sample& sample) {
  Sample judged = sample;
  if (judges_ && sample.origin != nullptr) {
    (sample.in_base ? base_idleness_ : idleness_).judge(judged);
  }
  // A filter may have dropped the sample that it repeats.
  judged.repeats = sample.repeats && !options_.active;
  const bool wanted = filters_.apply(sample.stack) && !(options_.active && judged.idle);
  if (throttle_watch_ && wanted && !sample.in_base && sample.origin != nullptr &&
      sample.origin->state == State::Running) {
    const Pid pid = sample.origin->identity.pid;
    if (const auto cgroup = throttle_watch_->look(pid, sample.round.unix_time)) {
      add_throttling(*cgroup);
    }
  }
  window_ ? window_->add(judged) : write(judged);
  return wanted;
}

void Outputs::add_throttling(const Throttling& cgroup) {
  if (window_) return window_->add_throttling(cgroup);
  for (Output& output : outputs_) output.writer->add_throttling(cgroup);
}

void Outputs::add_survey(const std::shared_ptr<const Survey>& survey) {
  if (window_) return window_->add_survey(survey);
  for (Output& output : outputs_) output.writer->add_survey(survey);
}

void Outputs::flush(const RunInfo& run) {
  if (holds_back()) return;
  for (Output& output : outputs_) {
    output.writer->flush(described(run, output.spec.format));
    output.file->drain();
    if (!output.file->is_empty()) output.file->publish();
  }
}

// No file is replaced until all are written, and none waits for the reader of a pipe.
void Outputs::finish(const RunInfo& run) {
  if (window_) {
    window_->close(is_live() ? run.elapsed : Duration());
    if (!is_live() && window_->extent({}).rounds == 0) {
      throw Error(
          fmt::format("no samples in that stretch of {}, which lasts {:.2f} s; give --between "
                      "times within that",
                      run.subject, seconds(window_->longest())));
    }
  }
  const auto write_out = [&](bool pipes) {
    for (Output& output : outputs_) {
      if ((output.file->pipe() >= 0) != pipes) continue;
      output.writer->finish(described(run, output.spec.format));
      output.file->drain();
    }
  };
  write_out(false);
  for (Output& output : outputs_) output.file->publish();
  write_out(true);
}

void Outputs::write_stats(std::string_view json) {
  if (!stats_) return;
  stats_->write(json);
  stats_->drain();
  stats_->publish();
}

bool Outputs::forget_stacks() {
  if (!holds_back() && !options_.all_have(FormatSpec::kStreams)) return false;
  const Stacks old = std::exchange(stacks_, Stacks());
  if (window_) window_->carry_over(old, stacks_);
  idleness_.forget_stacks();
  filters_.forget();
  app_view_.forget();
  return true;
}

std::optional<Window::Extent> Outputs::window() const {
  return window_ ? std::optional(window_->extent({})) : std::nullopt;
}

std::vector<int> Outputs::pipes() const {
  std::vector<int> pipes;
  for (const Output& output : outputs_) {
    if (output.file->pipe() >= 0) pipes.push_back(output.file->pipe());
  }
  return pipes;
}

Duration Outputs::blocked_for() const {
  Duration longest{};
  for (const Output& output : outputs_) {
    longest = std::max(longest, output.file->blocked_for());
  }
  return longest;
}

void Outputs::stop_waiting() {
  for (Output& output : outputs_) output.file->stop_waiting();
}

}  // namespace stacksnap
