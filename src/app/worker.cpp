#include "app/worker.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "core/error.h"
#include "core/text.h"
#include "os/mounts.h"
#include "os/scheduler.h"
#include "targets/search.h"

namespace stacksnap {
namespace {

using namespace std::chrono_literals;

// Waking costs more than a round's work does, so the worker takes many rounds at a time.
constexpr Duration kNap = 100ms;

// Stacks and frames that a streaming run keeps before it starts afresh.
constexpr size_t kKeptStacks = 50'000;

// A learned top must save this much of each copy to be worth the risk of cutting one short.
constexpr uint64_t kWorthSaving = 2 << 10;

size_t weight_of(const Stacks& stacks) {
  // A frame weighs about as much as this many stacks.
  constexpr size_t kFrameWeight = 8;
  return stacks.size() + kFrameWeight * stacks.frame_count();
}

// It would be in the way of a command's own output, and of ours if that comes at any moment.
bool wants_progress(const Options& options) {
  const bool busy_terminal = isatty(STDOUT_FILENO) != 0 && options.uses_stdout() &&
                             !options.output.window.last &&
                             (options.writes(&kTop) || options.writes(&kJsonl));
  return !options.quiet && options.command.empty() && !busy_terminal && options.plan.rounds != 1U;
}

bool only_counts(const Options& options) {
  return options.flush != 0ns && !options.output.window.any() &&
         options.output.all_have(FormatSpec::kOnlyAddsUp);
}

}  // namespace

Worker::Worker(const Options& options, Channel& channel, Outputs& outputs,
               const std::string& subject)
    : options_(options),
      channel_(channel),
      outputs_(outputs),
      subject_(subject),
      modules_(options.symbols),
      unwinder_(modules_, options.engine),
      namer_(options.naming, modules_),
      progress_(wants_progress(options)),
      adds_up_(only_counts(options)),
      forget_at_(kKeptStacks) {
  summary_.frequency = options.plan.frequency;
  summary_.one_state = options.plan.on_cpu != options.plan.off_cpu;
  summary_.perf = options.plan.perf;
  summary_.selective = !options.plan.threads.empty();
}

void Worker::hint(const RawSample& sample, const Walk& walk) {
  const Snapshot& snapshot = sample.capture->snapshot;
  const bool cut = walk.verdict == Verdict::CopyCut;
  Hint hint{.kind = cut ? Hint::Kind::Cut : Hint::Kind::Enough,
            .tid = snapshot.identity.tid,
            .in_heap = snapshot.in_heap,
            .depth = walk.depth,
            .leads_to = walk.leads_to,
            .provisional = sample.provisional,
            .round = sample.round};
  for (const StackCopy& copy : snapshot.stacks)
    hint.copied = std::max(hint.copied, copy.bytes.size());
  if (walk.verdict == Verdict::Complete && snapshot.stacks.size() == 1 && !snapshot.partial &&
      walk.top + kWorthSaving < snapshot.stacks[0].range().end) {
    hint.top = walk.top;
  }
  if (cut || hint.top != 0 || hint.in_heap || hint.provisional) channel_.hint(hint);
}

// Returns false if the tracer is to take this sample again.
bool Worker::digest(const RawSample& sample, Slot& slot) {
  Snapshot& snapshot = sample.capture->snapshot;
  if (!snapshot.kernel_addresses.empty()) {
    if (!kernel_symbols_ &&
        kernel_symbols_.emplace(read_file("/proc/kallsyms").value_or("")).empty()) {
      summary_.warnings.emplace_back(
          "/proc/kallsyms hides its addresses, so running threads lack kernel frames; that takes "
          "CAP_SYSLOG, and kernel.kptr_restrict below 2");
    }
    snapshot.kernel_frames = kernel_symbols_->name(snapshot.kernel_addresses);
  }
  const bool seen = snapshot.sight == Sight::Stopped || snapshot.sight == Sight::Peeked ||
                    snapshot.sight == Sight::Perf;
  const Walk walk = seen ? unwinder_.walk(snapshot) : Walk();
  if (!sample.on_cpu && snapshot.sight != Sight::Perf) hint(sample, walk);
  if (walk.verdict == Verdict::CopyCut && sample.provisional) return false;

  slot.serial = sample.serial;
  namer_.name(outputs_.stacks(), snapshot, walk, sample.state, slot.named);
  slot.running_unseen = snapshot.sight == Sight::Running;
  slot.unproven = std::ranges::any_of(walk.frames, &WalkedFrame::unproven);
  slot.incomplete = snapshot.sight == Sight::Unreadable ? "unreadable"
                    : walk.verdict != Verdict::Complete ? verdict_name(walk.verdict)
                                                        : "";
  return true;
}

void Worker::note_round(Round round) {
  if (round.number <= latest_round_) return;
  if (latest_round_ == 0) {
    // The earlier ones had no thread to count.
    started_ = round.unix_time - (round.number > 1 ? summary_.counts.elapsed : 0ns);
    outputs_.begin(started_);
  } else if (options_.flush == 0ns) {
    flush();
  }
  latest_round_ = round.number;
}

void Worker::count(const RawSample& sample) {
  note_round(sample.round);
  if (sample.capture) add_held(sample.slot);
  std::vector<Slot>& slots = slots_[sample.on_cpu ? 1 : 0];
  if (sample.slot >= slots.size()) slots.resize(sample.slot + 1);
  Slot& slot = slots[sample.slot];
  Named* named = &slot.named;
  const bool repeats =
      !sample.capture && sample.state == slot.named.origin.state && !options_.plan.perf;
  if (sample.capture) {
    sample.capture->settle_space();
    const bool stopped = sample.capture->snapshot.sight == Sight::Stopped;
    if (stopped) summary_.pauses.add(sample.pause);
    if (!digest(sample, slot) || !options_.plan.counts(sample.state)) return;
    const bool from_perf =
        (sample.on_cpu && !slot.running_unseen) || sample.capture->snapshot.sight == Sight::Perf;
    ++(stopped ? summary_.stopped : from_perf ? summary_.from_perf : summary_.peeked);
  } else {
    // Only a provisional snapshot that was withdrawn leaves a thread with none.
    if (slot.serial != sample.serial) return;
    if (sample.state != slot.named.origin.state) {
      add_held(sample.slot);
      // That drops its wait, which a later sample may want to borrow.
      if (options_.plan.perf) named = &(restated_ = slot.named);
      namer_.restate(outputs_.stacks(), sample.state, *named);
    }
    ++summary_.reused;
  }
  slot.cpu = sample.cpu;
  add(slot, *named, sample.round, 1, repeats);
}

void Worker::add(Slot& slot, const Named& named, Round round, uint64_t times, bool repeats) {
  if (!slot.incomplete.empty()) summary_.incomplete[slot.incomplete] += times;
  if (named.unread != nullptr) summary_.script_unread[named.unread] += times;
  summary_.unproven += slot.unproven ? times : 0;
  summary_.running_unseen += slot.running_unseen ? times : 0;
  if (outputs_.add({.stack = named.stack,
                    .count = times,
                    .origin = &named.origin,
                    .round = round,
                    .cpu = slot.cpu,
                    .repeats = repeats})) {
    missing_symbols_.add(outputs_.stacks(), named.stack, named.origin.state == State::Running,
                         times);
  }
}

void Worker::count_held(const HeldThreads& held) {
  note_round(held.round);
  held_.resize(slots_[0].size());
  auto next_looked_at = held.looked_at.begin();
  for (uint32_t index = 0; const auto& [slot, serial] : *held.members) {
    if (next_looked_at != held.looked_at.end() && *next_looked_at == index) {
      ++next_looked_at;
    } else if (slot < held_.size()) {
      held_[slot] = {serial, held_[slot].rounds + 1, held.round};
      if (!adds_up_) add_held(slot);
    }
    ++index;
  }
}

void Worker::add_held(uint32_t slot) {
  if (slot >= held_.size()) return;
  Held& held = held_[slot];
  Slot& last = slots_[0][slot];
  const uint64_t rounds = std::exchange(held.rounds, 0);
  if (rounds == 0 || last.serial != held.serial) return;
  summary_.reused += rounds;
  add(last, last.named, held.last, rounds, !options_.plan.perf);
}

void Worker::add_all_held() {
  for (uint32_t slot = 0; slot < held_.size() && adds_up_; ++slot) add_held(slot);
}

void Worker::count_tasks(const TaskListing& listing) {
  if (!listing.tasks.trouble.empty()) summary_.tasks_hidden = listing.tasks.trouble;
  summary_.task_weight = std::max(summary_.task_weight, listing.tasks.weight);
  for (const TaskGroup& group : listing.tasks.groups) {
    Named named;
    namer_.name_tasks(outputs_.stacks(), listing.process, *listing.space, *listing.runtime, group,
                      named);
    summary_.task_samples += group.count;
    outputs_.add({named.stack, group.count, &named.origin, listing.round});
  }
}

void Worker::pass_on(const RawSurvey& raw) {
  const auto survey = std::make_shared<Survey>(Survey{raw.facts});
  for (const TaskListing& listing : raw.tasks) {
    const std::string& trouble = listing.tasks.trouble;
    if (!trouble.empty() && std::ranges::count(survey->troubles, trouble) == 0)
      survey->troubles.push_back(trouble);
    for (const TaskGroup& group : listing.tasks.groups) {
      Named named;
      namer_.name_tasks(outputs_.stacks(), listing.process, *listing.space, *listing.runtime, group,
                        named);
      survey->add(named.origin, group.count, outputs_.stacks(), named.frames);
    }
  }
  for (const auto& [pid, tid, name, state, wait, count] : raw.outsiders) {
    survey->groups.push_back(
        {{.identity = {.pid = pid, .tid = tid, .process = name}, .state = state, .wait = wait},
         count});
  }
  outputs_.add_survey(survey);
}

RunInfo Worker::run_info() const {
  return {subject_, options_.plan.frequency, summary_.counts.rounds, started_,
          summary_.counts.elapsed};
}

// Keeps memory flat over a long run. Only the stacks that may be counted again are carried over.
void Worker::forget_stacks() {
  const Stacks& old = outputs_.stacks();
  std::unordered_map<FrameId, Frame> kept;
  std::vector<Named*> all;
  for (std::vector<Slot>& slots : slots_) {
    for (Slot& slot : slots) all.push_back(&slot.named);
  }
  for (const Named* named : all) {
    for (const FrameId id : named->frames) kept.try_emplace(id, old.frame(id));
  }
  if (!outputs_.forget_stacks()) {
    forget_at_ = SIZE_MAX;
    return;
  }
  namer_.forget();
  missing_symbols_.forget_stacks();
  Stacks& stacks = outputs_.stacks();
  for (Named* named : all) {
    for (FrameId& id : named->frames) id = stacks.intern(kept.at(id));
    namer_.restate(stacks, named->origin.state, *named);
  }
  forget_at_ = kKeptStacks + 2 * weight_of(stacks);
}

void Worker::flush() {
  add_all_held();
  progress_.hide();
  outputs_.flush(run_info());
  if (weight_of(outputs_.stacks()) > forget_at_) forget_stacks();
}

bool Worker::matches_no_thread() const {
  return summary_.selective && summary_.counts.chosen == 0 && summary_.counts.rounds > 0 &&
         summary_.counts.threads > 0;
}

void Worker::require_samples() const {
  const Plan& plan = options_.plan;
  if (plan.searches() && summary_.counts.threads == 0) {
    throw Error(fmt::format("no process {}; ps -e -o pid,cgroup,args lists those that there are",
                            describe_search(plan)));
  }
  if (matches_no_thread()) {
    throw Error(fmt::format("no thread matches '{}'; stacksnap PID lists their names",
                            plan.threads[0].source()));
  }
  // A command has a status of its own.
  if (options_.writes(&kDump) && summary_.samples() == 0 && !summary_.one_state &&
      options_.command.empty()) {
    throw Error(summary_.counts.lost_never_stopped > 0
                    ? "no samples: no thread stopped in time; try again, or use --no-stop"
                    : "no samples: the target ended before its stacks were read; to see so short a "
                      "life, start it with stacksnap -- COMMAND");
  }
}

void Worker::run(const std::atomic<bool>& failed) {
  become_unhurried();
  Time flush_due = options_.flush ? Clock::now() + *options_.flush : Time::max();
  Time trim_due = Clock::now() + 1s;
  bool told_of_no_match = false;
  uint64_t added_in = 0;
  for (Delivery delivery; !delivery.last;) {
    const Time wake = Clock::now() + kNap;
    delivery = channel_.to_worker().take(options_.flush == 0ns ? wake : std::min(wake, flush_due));
    for (const std::string& warning : delivery.warnings) {
      progress_.hide();
      say(warning);
    }
    for (Batch& batch : delivery.batches) {
      summary_.counts = batch.counts;
      for (RawSample& sample : batch.samples) {
        count(sample);
        if (sample.capture) channel_.discharge(bytes_in(*std::exchange(sample.capture, nullptr)));
      }
      channel_.discharge(bytes_in(std::exchange(batch.samples, {})));
      for (const HeldThreads& held : batch.held) {
        count_held(held);
        channel_.discharge(bytes_in(held));
      }
      for (const TaskListing& listing : batch.task_listings) count_tasks(listing);
      if (batch.survey) pass_on(*batch.survey);
      for (Crash& crash : batch.crashes) {
        progress_.hide();
        if (!crash_teller_) crash_teller_.emplace(options_);
        crash_teller_->tell(crash);
      }
    }
    for (const std::string& mount : take_silent_mounts()) {
      progress_.hide();
      say(fmt::format(
          "the mount {} does not answer, so frames in its files may lack names and callers; see to "
          "its server",
          mount));
    }

    const Time now = Clock::now();
    if (options_.flush && now >= flush_due && !delivery.last) {
      if (latest_round_ != 0) flush();
      flush_due = std::max(flush_due + *options_.flush, now);
    }
    if (summary_.counts.elapsed > 2s && matches_no_thread() && !delivery.last &&
        !std::exchange(told_of_no_match, true)) {
      progress_.hide();
      say(fmt::format("no thread matches '{}' so far; still waiting for one",
                      options_.plan.threads[0].source()));
    }
    if (now >= trim_due) {
      unwinder_.trim();
      modules_.trim();
      trim_due = now + 1s;
    }
    // Often enough for the progress line, and for Idleness to see that the threads live.
    if (progress_.enabled() || latest_round_ > added_in + 100) {
      add_all_held();
      added_in = latest_round_;
    }
    if (progress_.enabled() && now >= wake) progress_.show(progress_text(summary_));
  }
  progress_.hide();
  add_all_held();
  if (failed && summary_.counts.rounds == 0) return;
  require_samples();
  outputs_.finish(run_info());
  summary_.filtered_out = outputs_.filtered_out();
  summary_.kept_tasks = outputs_.kept_tasks();
  summary_.idle_samples = outputs_.idle_samples_dropped();
  summary_.idle_tasks = outputs_.idle_tasks_dropped();
  summary_.window = outputs_.window();
  summary_.lacking_symbols = modules_.lacking_symbols();
  missing_symbols_.add_to(summary_);
  std::ranges::copy(namer_.hidden_runtimes(), std::back_inserter(summary_.warnings));
  std::ranges::copy(modules_.warnings(), std::back_inserter(summary_.warnings));
}

}  // namespace stacksnap
