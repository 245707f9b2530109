#include "app/summary.h"

#include <fmt/core.h>

#include <cmath>

#include "findings/findings.h"
#include "formats/dump_text.h"
#include "os/kernel.h"

namespace stacksnap {
namespace {

double microseconds(Duration time) { return seconds(time) * 1e6; }

std::string time_text(Duration time) {
  return microseconds(time) < 999.5 ? fmt::format("{:.0f} µs", microseconds(time))
                                    : fmt::format("{:.1f} ms", microseconds(time) / 1e3);
}

double ratio(uint64_t part, uint64_t whole) {
  return static_cast<double>(part) / static_cast<double>(std::max<uint64_t>({whole, part, 1}));
}

// Something that a run could not see, or not well.
struct Flaw {
  uint64_t count = 0;
  std::string_view noun;
  std::string what;
  std::string why;  // with the remedy
};

// Over whole slots, so that one that was cut short does not flatter it.
double rate_reached(const Summary& summary) {
  const TraceCounts& counts = summary.counts;
  const auto slots = static_cast<double>(counts.rounds + counts.missed());
  return slots > 0 ? summary.frequency * static_cast<double>(counts.rounds) / slots : 0;
}

std::string samples_of_threads(const Summary& summary) {
  const TraceCounts& counts = summary.counts;
  const uint64_t threads = summary.selective ? counts.chosen : counts.threads;
  return counted(summary.samples(), "sample") + " of " + counted(threads, "thread");
}

std::string figures(const Summary& summary) {
  const TraceCounts& counts = summary.counts;
  std::string line = samples_of_threads(summary);
  if (counts.processes > 1) line += fmt::format(" in {} processes", counts.processes);
  if (counts.births_missed > 0) {
    line += fmt::format(" ({}{} more lived only between rounds)",
                        counts.births_guessed ? "probably " : "", counts.births_missed);
  }
  line += ", " + counted(counts.rounds, "round");
  if (counts.rounds > 1) {
    line += fmt::format(" in {:.{}f} s ({:.5g} Hz)", seconds(counts.elapsed),
                        seconds(counts.elapsed) < 0.95 ? 2 : 1, rate_reached(summary));
  }
  const Duration longest = std::max(counts.longest_wait.time, summary.pauses.max());
  if (summary.pauses.count() > 0) {
    line += fmt::format("; pause p50 {:.0f} µs, p99 {:.0f} µs",
                        microseconds(summary.pauses.quantile(0.5)),
                        microseconds(summary.pauses.quantile(0.99)));
  } else {
    line +=
        longest == Duration() ? "; no thread was paused" : "; no thread was paused for a sample";
  }
  return longest == Duration() ? line : line + "; longest wait " + time_text(longest);
}

void add_harm(const TraceCounts& counts, std::vector<std::string>& lines) {
  constexpr std::string_view kCauses[] = {
      "stacksnap was busy with other threads; sample fewer, and leave out --stay-attached",
      "its stack is deep, and takes that long to copy; use a lower -F, or --no-stop",
      "stacksnap was waiting for a CPU; run it as root with no niceness, or use --no-stop",
      "stacksnap was stopped; suspend it with Ctrl-Z, which lets go first",
      "--stop-all holds each thread until the last is copied; leave it out"};
  const LongestWait& wait = counts.longest_wait;
  if (wait.time > std::chrono::milliseconds(10)) {
    lines.push_back(fmt::format("thread {} was held for up to {} at {}, because {}", wait.tid,
                                time_text(wait.time), wait.at,
                                kCauses[static_cast<int>(wait.cause)]));
  }
  if (counts.calls_unrepaired > 0) {
    lines.push_back(counted(counts.calls_unrepaired, "call") +
                    " ended early because of stacksnap, and could not be repaired; see EFFECT ON "
                    "THE TARGET in the "
                    "man page");
  }
}

Flaw missed_rounds(const Summary& summary) {
  const TraceCounts& counts = summary.counts;
  const uint64_t missed = counts.missed_late + counts.missed_backlog;
  // Two digits of a rate with some room to spare.
  const double held = summary.frequency * 0.7 * static_cast<double>(counts.rounds + 1) /
                      static_cast<double>(counts.rounds + missed + 1);
  const double step = std::pow(10, std::floor(std::log10(held)) - 1);
  return {missed, "round", "missed",
          fmt::format("{}; try -F {:.6g}",
                      counts.missed_backlog > counts.missed_late
                          ? "unwinding, or the reader of the output, fell behind"
                          : "stacksnap was too late for them",
                      std::floor(held / step) * step)};
}

std::string_view remedy_for(std::string_view cause, bool perf) {
  if (cause == "copy_cut" && perf)
    return "--perf copies at most 64 KB, and no second stack, so leave it out";
  if (cause == "copy_cut") return "later copies are larger, up to 10 MB, so sample for longer";
  if (cause == "unreadable" && !can_peek())
    return "here only --stop-all reads a sleeper, and none that makes long transfers";
  if (cause == "unreadable") return "a 32-bit program cannot be read; for another, try as root";
  if (cause == "engine_failed") return "try the other --unwinder";
  if (cause == "unknown_code") return "for JIT code, keep frame pointers and write a perf map";
  if (cause == "no_unwind_info") return "build with -fasynchronous-unwind-tables";
  return "see INCOMPLETE STACKS in man stacksnap-limits";
}

Flaw incomplete_stacks(const Summary& summary) {
  uint64_t total = 0;
  std::string causes;
  for (const auto& [cause, count] : summary.incomplete) {
    total += count;
    causes += fmt::format("{}{} {}", causes.empty() ? "" : ", ", cause, count);
  }
  if (total == 0) return {};
  const auto chief = std::ranges::max_element(summary.incomplete, {},
                                              [](const auto& entry) { return entry.second; });
  return {total, "sample", "incomplete",
          fmt::format("{}; {}", causes, remedy_for(chief->first, summary.perf))};
}

std::vector<Flaw> flaws_of(const Summary& summary) {
  const TraceCounts& counts = summary.counts;
  std::vector<Flaw> flaws{
      missed_rounds(summary),
      {counts.missed_suspended, "round", "missed while suspended"},
      incomplete_stacks(summary),
      {counts.lost_exited, "sample", "lost", "the thread exited before it could be read"},
      {counts.lost_never_stopped, "sample", "lost",
       summary.perf ? "the thread slept too briefly to be read"
                    : "the thread had not stopped when the run ended"},
      {summary.running_unseen, "sample", "counted as [running]",
       summary.perf ? "a thread that waits for a CPU has no stack until it is sampled on one"
                    : "a thread is not stopped with --no-stop, or while it makes long blocking "
                      "transfers; for its stack, use --perf as root"},
      {counts.user_time_only, "sample", "from user time only",
       "the thread makes long blocking transfers, so it is not stopped, and its time in system "
       "calls is counted in the code around them; run stacksnap as root to see that time"},
      {counts.borrowed, "sample", "with a borrowed stack",
       "perf events give a stack only on a CPU, so a thread that waited for a CPU or had just "
       "woken got that of its nearest sample"},
      {summary.unproven, "sample", "with frames marked ?",
       "a search of the stack found those, and they may be wrong"}};
  for (const auto& [runtime, count] : summary.script_unread) {
    flaws.push_back({count, "sample", "with " + runtime->unread_mark(),
                     summary.perf
                         ? "the thread had moved on before --perf could read them; leave it out"
                         : "see man stacksnap-runtimes for the causes"});
  }
  return flaws;
}

// A flaw in a fiftieth of the rounds, or of the stacks that were read, is within sampling error.
void add_flaws(const Summary& summary, std::vector<std::string>& lines) {
  const TraceCounts& counts = summary.counts;
  for (const Flaw& flaw : flaws_of(summary)) {
    if (flaw.count == 0) continue;
    const bool of_rounds = flaw.noun == "round";
    const std::string text = counted(flaw.count, flaw.noun) + ' ' + flaw.what;
    const uint64_t read = of_rounds ? 0 : summary.samples() - summary.reused;
    if (flaw.why.empty() || flaw.count * 50 <= std::max(counts.rounds, read)) {
      lines[0] += "; " + text;
      continue;
    }
    const uint64_t all = of_rounds ? counts.rounds + counts.missed() : summary.samples();
    lines.push_back(fmt::format("{} ({:.1f}%): {}", text, 100 * ratio(flaw.count, all), flaw.why));
  }
}

void add_bias(const Summary& summary, std::vector<std::string>& lines) {
  const TraceCounts& counts = summary.counts;
  const auto matters = [&](uint64_t stops) { return stops >= 5 && stops * 10 > summary.stopped; };
  const auto& [samples, in_calls, ticks, in_kernel] = counts.overload;
  const double seen = ratio(in_calls, samples), due = ratio(in_kernel, ticks);
  const double error = std::sqrt(seen * (1 - seen) * (ratio(1, samples) + ratio(1, ticks)));
  if (counts.forbidden > 0) {
    lines.push_back(counted(counts.forbidden, "stop") +
                    " made from another CPU, so system calls get too large a share: stacksnap's "
                    "cpuset or affinity leaves out the thread's; let it run there, or use --perf");
  } else if (ticks >= kHandful && seen - due > std::max(0.03, 2 * error)) {
    lines.push_back(fmt::format(
        "the CPUs are shared, and system calls get too large a share: {:.0f}% of the busy "
        "threads' samples, but {:.0f}% of their time by the kernel's count; use a lower -F, or "
        "--perf",
        100 * seen, 100 * due));
  } else if (matters(counts.stops_late)) {
    lines.push_back(fmt::format(
        "{} of {} came after the thread had gone to sleep, so its brief work gets too small a "
        "share; --perf avoids that",
        counts.stops_late, counted(summary.stopped, "stop")));
  } else if (matters(counts.skidded)) {
    lines.push_back(
        fmt::format("{} of {} may favour system calls, since the threads run seldom or briefly; "
                    "--perf avoids that",
                    counts.skidded, counted(summary.stopped, "stop")));
  }
}

std::string dropped(const Summary& summary) {
  std::string text;
  if (const auto& window = summary.window) {
    text += fmt::format("; kept {:.1f} s, with {}", seconds(window->elapsed),
                        counted(window->samples, "sample"));
  }
  if (summary.idle_samples + summary.idle_tasks > 0) {
    text += "; --active dropped " + counted(summary.idle_samples, "idle sample");
    if (summary.idle_tasks > 0)
      text += fmt::format(" of threads and {} of tasks", summary.idle_tasks);
  }
  if (const uint64_t filtered = summary.filtered_out - summary.idle_samples) {
    text += "; filters dropped " + counted(filtered, "sample");
  }
  return text;
}

}  // namespace

std::string progress_text(const Summary& summary) {
  const TraceCounts& counts = summary.counts;
  return fmt::format("{:.0f} s, {}, {}; Ctrl-C ends", seconds(counts.elapsed),
                     counted(counts.rounds, "round"), samples_of_threads(summary));
}

std::vector<std::string> summary_lines(const Summary& summary) {
  const TraceCounts& counts = summary.counts;
  std::vector<std::string> lines{figures(summary) + dropped(summary)};
  const uint64_t offered = summary.window ? summary.window->samples : summary.samples();
  if (counts.rounds == 0) lines.emplace_back("it ended before the first round; try a higher -F");
  if (summary.one_state && counts.rounds > 0 && summary.samples() == 0) {
    lines.emplace_back("no thread was in a state to be counted; leave out --on-cpu or --off-cpu");
  } else if (offered == 0 && summary.samples() > 0) {
    lines.emplace_back("no sample was taken in that stretch of time; choose a wider one");
  } else if (offered > 0 && summary.idle_samples == offered && !summary.kept_tasks) {
    lines.emplace_back("every thread was idle; leave out --active to see where");
  } else if (offered > 0 && summary.filtered_out == offered && !summary.kept_tasks) {
    lines.emplace_back("the filters left nothing; --format top without them lists the functions");
  }
  if (counts.left_children) {
    lines.emplace_back("it has children that were not sampled; add --tree for those");
  }
  add_harm(counts, lines);
  add_flaws(summary, lines);
  add_bias(summary, lines);
  if (counts.records_lost > 0) {
    lines.push_back(
        fmt::format("the kernel lost {} of --perf, since they were read too late, so short-lived "
                    "children may be missing; try a lower -F",
                    counted(counts.records_lost, "record")));
  }
  if (counts.throttled) {
    lines.emplace_back(
        "the kernel throttled --perf, so some running threads lack a stack; use a lower -F, or "
        "raise kernel.perf_event_max_sample_rate");
  }
  if (!summary.tasks_hidden.empty()) lines.push_back(summary.tasks_hidden);
  const auto add_turns = [&](std::string_view who, uint64_t stride) {
    if (stride > 1)
      lines[0] += fmt::format("; {} took turns, at {:.3g} Hz or more each", who,
                              summary.frequency / static_cast<double>(stride));
  };
  add_turns("busy threads", counts.active_stride);
  add_turns("idle threads", counts.idle_stride);
  add_turns("tasks", summary.task_weight);
  if (!summary.remark.empty()) lines[0] += "; " + summary.remark;
  lines.insert(lines.end(), summary.warnings.begin(), summary.warnings.end());
  return lines;
}

}  // namespace stacksnap
