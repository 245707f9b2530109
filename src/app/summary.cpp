#include "app/summary.h"

#include <fmt/core.h>

#include <cmath>

#include "formats/dump_text.h"
#include "os/kernel.h"

namespace stacksnap {
namespace {

double microseconds(Duration time) { return seconds(time) * 1e6; }

std::string time_text(Duration time) {
  return microseconds(time) < 999.5 ? fmt::format("{:.0f} µs", microseconds(time))
                                    : fmt::format("{:.1f} ms", microseconds(time) / 1e3);
}

std::string percent(uint64_t part, uint64_t whole) {
  const double share = 100.0 * static_cast<double>(part) / static_cast<double>(whole);
  return share < 0.1 ? "under 0.1%" : fmt::format("{:.1f}%", share);
}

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
  const Duration longest = counts.longest_wait.time;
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
      "we were busy with other threads; sample fewer, and leave out --stay-attached",
      "its stack is deep, and takes that long to copy; use a lower -F, or --no-stop",
      "we were waiting for a CPU; run stacksnap as root with no niceness, or use --no-stop",
      "stacksnap was stopped; suspend it with Ctrl-Z, which lets go first",
      "--stop-all holds each thread until the last is copied; leave it out"};
  const LongestWait& wait = counts.longest_wait;
  if (wait.time > std::chrono::milliseconds(10)) {
    lines.push_back(fmt::format("thread {} waited up to {} for us at {}, because {}", wait.tid,
                                time_text(wait.time), wait.at,
                                kCauses[static_cast<int>(wait.cause)]));
  }
  if (counts.calls_unrepaired > 0) {
    lines.push_back(counted(counts.calls_unrepaired, "call") +
                    " ended early because of us, beyond repair; see EFFECT ON THE TARGET in the "
                    "man page");
  }
}

void add_missed(const Summary& summary, std::vector<std::string>& lines) {
  const TraceCounts& counts = summary.counts;
  const uint64_t slots = counts.rounds + counts.missed();
  if (counts.missed_suspended > 0) {
    lines.push_back(counted(counts.missed_suspended, "round") + " missed while suspended");
  }
  const uint64_t missed = counts.missed_late + counts.missed_backlog;
  if (missed == 0) return;
  std::string line =
      fmt::format("{} missed ({})", counted(missed, "round"), percent(missed, slots));
  if (counts.missed_backlog > counts.missed_late) {
    line += ", because unwinding or the reader of the output fell behind";
  } else {
    line += ", because we got to them too late";
  }
  if (missed * 100 >= slots) {
    // Two digits of a rate with some room to spare.
    const double held = summary.frequency * 0.7 * static_cast<double>(counts.rounds + 1) /
                        static_cast<double>(counts.rounds + missed + 1);
    const double step = std::pow(10, std::floor(std::log10(held)) - 1);
    line += fmt::format("; try -F {:.6g}", std::floor(held / step) * step);
  }
  lines.push_back(line);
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
  return "see INCOMPLETE STACKS in the man page";
}

void add_incomplete(const Summary& summary, std::vector<std::string>& lines) {
  uint64_t total = 0;
  std::string causes;
  for (const auto& [cause, count] : summary.incomplete) {
    total += count;
    causes += fmt::format("{}{} {}", causes.empty() ? "" : ", ", cause, count);
  }
  if (total == 0) return;
  const auto chief = std::ranges::max_element(summary.incomplete, {},
                                              [](const auto& entry) { return entry.second; });
  lines.push_back(fmt::format("{} incomplete ({}): {}; {}", counted(total, "sample"),
                              percent(total, summary.samples()), causes,
                              remedy_for(chief->first, summary.perf)));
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
  } else if (offered > 0 && summary.idle_samples == offered) {
    lines.emplace_back("every thread was idle; leave out --active to see where");
  } else if (offered > 0 && summary.filtered_out == offered) {
    lines.emplace_back("the filters left nothing; --format top without them lists the functions");
  }
  if (counts.left_children) {
    lines.emplace_back("its earlier children were not sampled; add --tree for those");
  }
  add_harm(counts, lines);
  add_missed(summary, lines);
  add_incomplete(summary, lines);
  if (const uint64_t lost = counts.lost_exited + counts.lost_never_stopped) {
    lines.push_back(fmt::format("{} lost: {} as their thread exited, {} as it {}",
                                counted(lost, "sample"), counts.lost_exited,
                                counts.lost_never_stopped,
                                summary.perf ? "slept too briefly to be read" : "never stopped"));
  }
  if (summary.running_unseen > 0) {
    lines.push_back(counted(summary.running_unseen, "sample") +
                    (summary.perf ? " counted as [running]: a thread that waits for a CPU shows no "
                                    "stack until it has been sampled on one"
                                  : " counted as [running]: only a stop, or --perf as root, shows "
                                    "a running thread's stack"));
  }
  if (counts.borrowed > 0) {
    lines.push_back(fmt::format(
        "{} ({}) of threads that waited for a CPU, or had just woken, got the stack of a nearby "
        "sample of the same thread; only a stop shows their own",
        counted(counts.borrowed, "sample"), percent(counts.borrowed, summary.samples())));
  }
  if (counts.records_lost > 0) {
    lines.push_back(
        fmt::format("the kernel lost {} of --perf, since we read them too late, so short-lived "
                    "children may be missing; try a lower -F",
                    counted(counts.records_lost, "record")));
  }
  if (counts.throttled) {
    lines.emplace_back(
        "the kernel throttled --perf, so some running threads lack a stack; use a lower -F, or "
        "raise kernel.perf_event_max_sample_rate");
  }
  if (summary.unproven > 0) {
    lines.push_back(counted(summary.unproven, "sample") +
                    " with frames marked ?, which a search of the stack found but did not prove");
  }
  for (const auto& [runtime, count] : summary.script_unread) {
    lines.push_back(fmt::format("{} with {} ({}); the man page has the causes, under {}",
                                counted(count, "sample"), runtime->unread_mark(),
                                percent(count, summary.samples()),
                                summary.perf ? "--perf" : runtime->title));
  }
  if (!summary.tasks_hidden.empty()) lines.push_back(summary.tasks_hidden);
  if (summary.task_weight > 1) {
    lines.push_back(fmt::format(
        "with so many tasks, a round read as few as 1 in {0}, in turn, and counted each {0} "
        "times; a lower -F reads more of them",
        summary.task_weight));
  }
  if (counts.active_stride > 1) {
    lines.push_back(fmt::format(
        "more threads were busy than fit into a round, so they took turns: each was sampled at "
        "{:.3g} Hz or more, and a sample stood for up to {} rounds",
        summary.frequency / static_cast<double>(counts.active_stride), counts.active_stride));
  }
  if (counts.idle_stride > 1) {
    lines.push_back(fmt::format(
        "many idle threads kept waking, so a round looked at 1 in {0} of them, in turn, and each "
        "look stood for {0} rounds; -F below 25 looks at all",
        counts.idle_stride));
  }
  if (counts.forbidden > 0) {
    lines.push_back(fmt::format(
        "{} made from another CPU, because our cpuset or affinity leaves out the thread's, so "
        "system calls get too large a share; let stacksnap run on the target's CPUs, or use --perf",
        counted(counts.forbidden, "stop")));
  } else if (counts.skidded * 20 > summary.stopped) {
    lines.push_back(fmt::format(
        "{} of threads that run seldom or briefly made from another CPU, which overstates the "
        "part of their running time that is in system calls",
        counted(counts.skidded, "stop")));
  }
  lines.insert(lines.end(), summary.warnings.begin(), summary.warnings.end());
  return lines;
}

}  // namespace stacksnap
