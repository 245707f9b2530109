#include "app/outputs.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "app/console.h"
#include "core/error.h"
#include "core/text.h"
#include "findings/idleness.h"
#include "profile/app_view.h"

namespace stacksnap {
namespace {

struct Output {
  OutputSpec spec;
  std::unique_ptr<OutputFile> file;
  std::unique_ptr<Writer> writer;
};

bool needs_past_stacks(const Output& output) {
  return output.spec.format->has(FormatSpec::kKeepsStacks);
}

}  // namespace

bool OutputOptions::asks_what_is_idle() const {
  return active || std::ranges::any_of(specs, [](const OutputSpec& spec) {
           return spec.format->has(FormatSpec::kIdle);
         });
}

struct Outputs::State {
  explicit State(OutputOptions given) : options(std::move(given)) {
    if (!options.window.any()) return;
    window.emplace(
        options.window,
        [this](const Sample& sample, const Throttling* cgroup) {
          if (cgroup != nullptr) write(*cgroup);
          write(sample);
        },
        [this](const std::shared_ptr<const Survey>& survey) { write(survey); });
  }

  bool is_live() const { return options.frequency > 0; }
  bool holds_back() const { return window && window->holds_back(); }
  bool is_in_wanted_state(const Sample& sample);
  void warn_of_base(std::string_view option);
  void write(const Sample& sample);
  void write(const Throttling& cgroup) {
    for (Output& output : outputs) output.writer->add_throttling(cgroup);
  }
  void write(const std::shared_ptr<const Survey>& survey) {
    for (Output& output : outputs) output.writer->add_survey(survey);
  }
  RunInfo described(RunInfo run, Format format) const;

  OutputOptions options;
  Stacks stacks;
  Filters filters{options.filters, options.lines, stacks};
  bool judges = options.asks_what_is_idle();
  Idleness idleness{stacks};
  Idleness base_idleness{stacks};
  std::optional<Window> window;
  AppView app_view{stacks};
  std::vector<Output> outputs;
  std::vector<int> pipes;
  std::optional<ThrottleWatch> throttle_watch;
  uint64_t filtered_out = 0;
  bool kept_tasks = false;
  uint64_t idle_samples = 0;
  uint64_t idle_tasks = 0;
  bool warned_of_base = false;
};

void Outputs::State::warn_of_base(std::string_view option) {
  if (std::exchange(warned_of_base, true)) return;
  say(
      fmt::format("{0} leaves a base of folded text whole, so the comparison is fair only if that "
                  "was made with {0} too; a base of jsonl needs no such care",
                  option));
}

// A live run takes no others, but a saved profile has them.
bool Outputs::State::is_in_wanted_state(const Sample& sample) {
  if (options.on_cpu == options.off_cpu || (is_live() && !sample.in_base)) return true;
  const auto state =
      sample.origin != nullptr ? sample.origin->state : state_root(stacks, sample.stack);
  if (state) return (*state == stacksnap::State::Running) == options.on_cpu;
  const std::string_view option = options.on_cpu ? "--on-cpu" : "--off-cpu";
  if (sample.in_base) {
    warn_of_base(option);
    return true;
  }
  throw UsageError(fmt::format(
      "{} needs the state of each sample, and this folded text has none; record with -o "
      "FILE.jsonl, or with --by state",
      option));
}

void Outputs::State::write(const Sample& sample) {
  const auto stack = is_in_wanted_state(sample) ? filters.apply(sample.stack) : std::nullopt;
  const bool is_task = sample.origin != nullptr && sample.origin->task;
  const bool has_script = sample.origin != nullptr && sample.origin->has_script;
  const uint64_t count = sample.in_base ? 0 : sample.count;
  if (!stack) {
    filtered_out += is_task ? 0 : count;
    return;
  }
  if (options.active && sample.in_base && sample.origin == nullptr) warn_of_base("--active");
  const bool dropped = options.active && sample.idle;
  // Those of a saved profile are counted with its other samples.
  if (dropped) (is_task && is_live() ? idle_tasks : idle_samples) += count;
  kept_tasks = kept_tasks || (is_task && !dropped);
  Sample shaped = sample;
  for (Output& output : outputs) {
    // A report tells idle time apart by itself, and finds stalls by it.
    if ((is_task && !output.spec.tasks) || (dropped && output.spec.format != &kReport)) continue;
    shaped.whole = *stack;
    shaped.stack = output.spec.app_frames && has_script ? app_view.apply(*stack) : *stack;
    shaped.queued =
        sample.queued && output.spec.format->has(FormatSpec::kIdle) && options.base.empty();
    if (shaped.queued && output.spec.format == &kSvg) {
      shaped.stack = stacks.push(
          shaped.stack, stacks.intern({.name = "[waiting for a CPU]", .kind = FrameKind::Mark}));
    }
    output.writer->add(shaped);
  }
}

RunInfo Outputs::State::described(RunInfo run, Format format) const {
  run.filtered_out = filtered_out + (format == &kReport ? 0 : idle_samples);
  run.warn = say;
  if (!window) return run;
  const Window::Extent extent = window->extent(run.elapsed);
  run.rounds = extent.rounds;
  run.started = extent.started;
  run.elapsed = extent.elapsed;
  return run;
}

Outputs::Outputs(const OutputOptions& options) : state_(std::make_unique<State>(options)) {
  for (const OutputSpec& spec : options.specs) {
    auto file = std::make_unique<OutputFile>(spec.path);
    if (spec.format == &kPprof && file->terminal() >= 0) {
      throw UsageError("pprof is binary, and is not written to a terminal; use -o FILE.pb.gz");
    }
    require_apart(*file, spec.path);
    if (file->pipe() >= 0) state_->pipes.push_back(file->pipe());
    WriterSetup setup{state_->stacks,        *file,      options.lines,
                      options.frequency,     nullptr,    !options.base.empty(),
                      options.may_read_keys, options.by, spec.app_frames};
    if (options.frequency > 0) {
      if (!state_->holds_back()) setup.tell = say;
      if (spec.format == &kJsonl || spec.format == &kReport) {
        state_->throttle_watch.emplace();
      }
    }
    auto writer = spec.format->make(setup);
    state_->outputs.push_back({spec, std::move(file), std::move(writer)});
  }
}

Outputs::~Outputs() = default;

void Outputs::require_apart(const OutputFile& file, const std::string& path) const {
  for (const Output& other : state_->outputs) {
    if (file.place().empty() || file.place() != other.file->place()) continue;
    throw UsageError(fmt::format("two outputs go to the same place, '{}'; give each its own file",
                                 clean_text(path)));
  }
}

Stacks& Outputs::stacks() { return state_->stacks; }

void Outputs::begin(Duration unix_time) {
  if (state_->window) state_->window->begin(unix_time);
}

// What needs the present moment, or a thread's whole past, comes before the window.
bool Outputs::add(const Sample& sample) {
  State& my = *state_;
  Sample judged = sample;
  if (my.judges && sample.origin != nullptr) {
    (sample.in_base ? my.base_idleness : my.idleness).judge(judged);
  }
  // A filter may have dropped the sample that it repeats.
  judged.repeats = sample.repeats && !my.options.active;
  const bool wanted = my.filters.apply(sample.stack) && !(my.options.active && judged.idle);
  if (my.throttle_watch && wanted && !sample.in_base && sample.origin != nullptr &&
      sample.origin->state == stacksnap::State::Running) {
    const Pid pid = sample.origin->identity.pid;
    if (const auto cgroup = my.throttle_watch->look(pid, sample.round.unix_time)) {
      add_throttling(*cgroup);
    }
  }
  my.window ? my.window->add(judged) : my.write(judged);
  return wanted;
}

void Outputs::add_throttling(const Throttling& cgroup) {
  state_->window ? state_->window->add_throttling(cgroup) : state_->write(cgroup);
}

void Outputs::add_survey(const std::shared_ptr<const Survey>& survey) {
  state_->window ? state_->window->add_survey(survey) : state_->write(survey);
}

void Outputs::flush(const RunInfo& run) {
  if (state_->holds_back()) return;
  for (Output& output : state_->outputs) {
    output.writer->flush(state_->described(run, output.spec.format));
    output.file->drain();
    if (!output.file->is_empty()) output.file->publish();
  }
}

// No file is replaced until all are written, and none waits for the reader of a pipe.
void Outputs::finish(const RunInfo& run) {
  if (std::optional<Window>& window = state_->window) {
    window->close(state_->is_live() ? run.elapsed : Duration());
    if (!state_->is_live() && window->extent({}).rounds == 0) {
      throw Error(
          fmt::format("no samples in that stretch of {}, which lasts {:.2f} s; give --between "
                      "times within that",
                      run.subject, seconds(window->longest())));
    }
  }
  const auto write_out = [&](bool pipes) {
    for (Output& output : state_->outputs) {
      if ((output.file->pipe() >= 0) != pipes) continue;
      output.writer->finish(state_->described(run, output.spec.format));
      output.file->drain();
    }
  };
  write_out(false);
  for (Output& output : state_->outputs) output.file->publish();
  write_out(true);
}

bool Outputs::forget_stacks() {
  if (!state_->holds_back() && std::ranges::any_of(state_->outputs, needs_past_stacks))
    return false;
  const Stacks old = std::exchange(state_->stacks, Stacks());
  if (state_->window) state_->window->carry_over(old, state_->stacks);
  state_->idleness.forget_stacks();
  state_->filters.forget();
  state_->app_view.forget();
  return true;
}

bool Outputs::kept_tasks() const { return state_->kept_tasks; }
uint64_t Outputs::filtered_out() const { return state_->filtered_out + state_->idle_samples; }

uint64_t Outputs::idle_samples_dropped() const { return state_->idle_samples; }

uint64_t Outputs::idle_tasks_dropped() const { return state_->idle_tasks; }

std::optional<Window::Extent> Outputs::window() const {
  return state_->window ? std::optional(state_->window->extent({})) : std::nullopt;
}

std::vector<int> Outputs::pipes() const { return state_->pipes; }

Duration Outputs::blocked_for() const {
  Duration longest{};
  for (const Output& output : state_->outputs) {
    longest = std::max(longest, output.file->blocked_for());
  }
  return longest;
}

void Outputs::stop_waiting() {
  for (Output& output : state_->outputs) output.file->stop_waiting();
}

}  // namespace stacksnap
