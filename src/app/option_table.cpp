#include "app/option_table.h"

#include <fmt/core.h>

#include <utility>

#include "app/option_values.h"

namespace stacksnap {
namespace {

using A = const Argument&;

std::string path_of(A a) {
  if (a.value.empty()) refuse_value(a.option, a.value, "a path", "name a file");
  return a.value;
}

void add_pids(Typed& t, A a) {
  for (const Pid pid : parse_pids(a.option, a.value)) t.options.plan.pids.push_back(pid);
}

Duration duration_of(A a) {
  const Duration time = parse_time(a.option, a.value);
  if (time == Duration()) {
    refuse_value(a.option, a.value, "a duration", "give a time above 0, such as 10 or 500ms");
  }
  return time;
}

// An empty one, as from a variable that is not set, would take the whole machine.
const std::string& name_in(A a) {
  if (a.value.empty()) refuse_value(a.option, a.value, "a name", "give one, such as nginx");
  return a.value;
}

void set_flush(Typed& t, A a) {
  t.options.flush = a.value == "end" ? std::nullopt : std::optional(parse_time(a.option, a.value));
}

void set_engine(Typed& t, A a) {
  if (a.value != "dwfl" && a.value != "libunwind") {
    refuse_value(a.option, a.value, "an unwinder", "choose dwfl or libunwind");
  }
  t.options.engine = a.value == "dwfl" ? EngineKind::Dwfl : EngineKind::Libunwind;
}

void set_frames(Typed& t, A a) {
  if (a.value != "all" && a.value != "app" && a.value != "native") {
    refuse_value(a.option, a.value, "a choice of frames", "choose all, app or native");
  }
  t.frames = a.value;
}

void set_format(Typed& t, A a) {
  t.format = format_named(a.value);
  if (t.format == nullptr) {
    refuse_value(a.option, a.value, "a format",
                 "choose folded, dump, report, top, jsonl, svg, pprof or speedscope");
  }
}

void set_read(Typed& t, A a) {
  t.options.job = Options::Job::Read;
  if (!a.value.empty()) t.options.files.push_back(a.value);
}

constexpr Needs kLive = Needs::Process;
constexpr Needs kThreads = Needs::Threads;
constexpr Needs kAny = Needs::Nothing;

// clang-format off
constexpr OptionSpec kOptions[] = {
  {'p', "pid", "PIDS", kLive, "processes to sample; commas or spaces between them", add_pids},
  {0, "name", "REGEX", kLive, "processes with a matching name or command line",
   [](Typed& t, A a) { t.options.plan.process_names.emplace_back(a.option, name_in(a)); }},
  {0, "cgroup", "PATH", kLive, "processes in that cgroup, such as nginx.service",
   [](Typed& t, A a) { t.cgroups.push_back(name_in(a)); }},
  {0, "tree", nullptr, kLive, "also the descendants that exist already",
   [](Typed& t, A) { t.options.plan.tree = true; }},
  {'t', "thread", "REGEX", kLive, "only threads with a matching name, or this id",
   [](Typed& t, A a) { t.options.plan.threads.emplace_back(a.option, a.value); }},
  {'n', "rounds", "N", kLive, "end after N rounds; a round counts every thread once",
   [](Typed& t, A a) { t.options.plan.rounds = parse_count(a.option, a.value); }},
  {'d', "duration", "TIME", kLive, "end after 10, 1.5s, 500ms, 2m, 1h; otherwise at Ctrl-C",
   [](Typed& t, A a) { t.options.plan.duration = duration_of(a); }},
  {'F', "frequency", "HZ", kLive, "rounds a second (100)",
   [](Typed& t, A a) { t.options.plan.frequency = parse_frequency(a.option, a.value); }},
  {0, "last", "TIME", kAny, "keep only the end of the run, and write it then",
   [](Typed& t, A a) { t.options.output.window.last = duration_of(a); }},
  {0, "between", "FROM,TO", kAny, "only that stretch of time; either may be empty",
   [](Typed& t, A a) { parse_between(a.option, a.value, t.options.output.window); }},
  {0, "perf", nullptr, kLive, "as root: no stop and no attach; stacks from perf events",
   [](Typed& t, A) { t.options.plan.perf = true; }},
  {0, "stop-all", nullptr, kLive, "stop sleepers too, where that is safe, for one instant",
   [](Typed& t, A) { t.options.plan.stop_all = true; }},
  {0, "stay-attached", nullptr, kLive, "see every birth and crash; the target can feel this",
   [](Typed& t, A) { t.stay_attached = true; }},
  {0, "no-follow", nullptr, kLive, nullptr,
   [](Typed& t, A) { t.no_follow = true; }},
  {0, "no-stop", nullptr, kLive, "leave out new children; or never stop a thread",
   [](Typed& t, A) { t.no_stop = true; }},
  {0, "by", "ROOTS", kThreads, "process, command, pid, thread, pool, tid, state, none",
   [](Typed& t, A a) { t.options.output.by = t.options.naming.roots = parse_roots(a.option, a.value); }},
  {0, "active", nullptr, kThreads, "drop the samples of threads that only wait for work",
   [](Typed& t, A) { t.options.output.active = true; }},
  {0, "on-cpu", nullptr, kAny, nullptr,
   [](Typed& t, A) { t.options.output.on_cpu = true; }},
  {0, "off-cpu", nullptr, kAny, "only threads that are runnable, or only those that wait",
   [](Typed& t, A) { t.options.output.off_cpu = true; }},
  {0, "why", nullptr, kThreads, "end each sleeping stack with what it waits for",
   [](Typed& t, A) { t.options.naming.why = true; }},
  {'k', "kernel", nullptr, kLive, "kernel frames of sleepers; with --perf, of all threads",
   [](Typed& t, A) { t.options.plan.kernel = true; }},
  {0, "inline", nullptr, kLive, nullptr,
   [](Typed& t, A) { t.options.symbols.inlines = true; }},
  {0, "lines", nullptr, kLive, "inlined functions as frames; frames with (file:line)",
   [](Typed& t, A) { t.options.symbols.lines = t.options.output.lines = true; }},
  {0, "frames", "WHICH", kLive, "scripts' frames and native ones: all, app or native", set_frames},
  {0, "tasks", nullptr, kLive, "also count parked tasks, such as goroutines",
   [](Typed& t, A) { t.tasks = true; }},
  {0, "unwinder", "NAME", kLive, "dwfl (default) or libunwind", set_engine},
  {0, "debug-dir", "DIR", kLive, nullptr,
   [](Typed& t, A a) { t.options.symbols.debug_dirs.push_back(path_of(a)); }},
  {0, "debuginfod", nullptr, kLive, "debug files from there, or $DEBUGINFOD_URLS",
   [](Typed& t, A) { t.options.symbols.debuginfod = true; }},
  {0, "focus", "REGEX", kAny, nullptr,
   [](Typed& t, A a) { t.options.output.filters.focus.emplace_back(a.option, a.value); }},
  {0, "ignore", "REGEX", kAny, "keep, or drop, samples with a matching frame",
   [](Typed& t, A a) { t.options.output.filters.ignore.emplace_back(a.option, a.value); }},
  {0, "skip-after", "REGEX", kAny, "cut the callers of a match; other stacks stay whole",
   [](Typed& t, A a) { t.options.output.filters.skip_after.emplace_back(a.option, a.value); }},
  {0, "collapse-recursion", nullptr, kAny, "fold recursion into one turn of the cycle",
   [](Typed& t, A) { t.options.output.filters.collapse_recursion = true; }},
  {0, "read", "[FILE...]", kAny, "saved folded, jsonl, pprof or speedscope; - is stdin", set_read},
  {0, "base", "FILE", kAny, "show what has changed since this saved profile",
   [](Typed& t, A a) { t.options.output.base = path_of(a); }},
  {'r', "report", nullptr, kAny, "why it is slow or stuck; a bare PID gets --tree -d 5",
   [](Typed& t, A) { t.report = true; t.format = &kReport; }},
  {0, "format", "NAME", kAny, "folded, dump, report, top, jsonl, svg, pprof, speedscope", set_format},
  {'o', "output", "FILE", kAny, "repeatable; by ending: .svg .pb.gz .pprof .json .jsonl",
   [](Typed& t, A a) { t.outputs.push_back(path_of(a)); }},
  {0, "flush", "TIME", kAny, "write counts this often (1s); 0: each round; end: once", set_flush},
  {0, "stats", "FILE", kAny, nullptr,
   [](Typed& t, A a) { t.options.stats = path_of(a); }},
  {'q', "quiet", nullptr, kAny, "the summary as JSON; or no summary on stderr",
   [](Typed& t, A) { t.options.quiet = true; }},
  {'h', "help", nullptr, kAny, nullptr,
   [](Typed& t, A) { t.options.job = Options::Job::Help; }},
  {'V', "version", nullptr, kAny, "this text, or the version; more: man stacksnap",
   [](Typed& t, A) { t.options.job = Options::Job::Version; }},
};
// clang-format on

constexpr std::string_view kExamples = R"(Examples:
  stacksnap -r 4120                        why it is slow or stuck
  stacksnap 4120                           each thread's stack, and its wait
  stacksnap -p 4120 -n 100 | flamegraph.pl > profile.svg
  stacksnap -o build.svg -- make -j8       start a command and sample it
  stacksnap --read *.folded -o all.svg     merge and convert saved profiles

Usage: stacksnap [OPTION...] (PID... | -p PIDS | --read FILE... | -- COMMAND...)
A bare PID is one round, printed for people; -p streams folded stack counts.
)";

}  // namespace

std::span<const OptionSpec> option_table() { return kOptions; }

std::string help_text() {
  std::string text(kExamples);
  std::string usage;
  for (const OptionSpec& option : kOptions) {
    if (!usage.empty()) usage += "  ";
    if (option.letter != 0) usage += fmt::format("-{}, ", option.letter);
    usage += fmt::format("--{}", option.name);
    if (option.value != nullptr) {
      std::string_view value = option.value;
      if (value.starts_with('[')) value = value.substr(1, value.size() - 2);
      usage += fmt::format(" {}", value);
    }
    if (option.help == nullptr) continue;
    text += fmt::format("  {:<20}  {}\n", std::exchange(usage, {}), option.help);
  }
  return text;
}

}  // namespace stacksnap
