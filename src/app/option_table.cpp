#include "app/option_table.h"

#include <elf.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstring>
#include <utility>

#include "core/error.h"
#include "core/text.h"
#include "os/fd.h"

namespace stacksnap {
namespace {

using A = const Argument&;

[[noreturn]] void refuse_value(A a, std::string_view what, std::string_view remedy) {
  throw UsageError(fmt::format("{}: '{}' is not {}; {}", a.option, a.value, what, remedy));
}

void refuse_if_core_file(const std::string& path) {
  struct stat file {};
  if (stat(path.c_str(), &file) != 0 || !S_ISREG(file.st_mode)) return;
  Elf64_Ehdr header{};
  Fd::open(path).read_at(0, {reinterpret_cast<uint8_t*>(&header), sizeof header});
  if (std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_type != ET_CORE) return;
  throw UsageError(
      fmt::format("{0} is a core file, and stacksnap reads no cores; use gdb PROGRAM {0}, or "
                  "eu-stack --core {0}",
                  path));
}

// Removes a number such as 2 or 1.5 from the front of `text`.
std::optional<double> take_decimal(std::string_view& text) {
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || !std::isfinite(value) || text.starts_with('-')) return std::nullopt;
  text.remove_prefix(end - text.data());
  return value;
}

template <typename Value, size_t kSize>
std::optional<Value> look_up(const std::pair<std::string_view, Value> (&table)[kSize],
                             std::string_view name) {
  for (const auto& [key, value] : table) {
    if (key == name) return value;
  }
  return std::nullopt;
}

uint64_t parse_count(A a) {
  const auto count = parse_number<int64_t>(a.value);
  if (!count || *count <= 0) {
    refuse_value(a, "a number of rounds", "give a whole number from 1, such as 100");
  }
  return *count;
}

double parse_frequency(A a) {
  std::string_view rest = a.value;
  const auto hertz = take_decimal(rest);
  if (!hertz || !rest.empty() || *hertz < 0.0001 || *hertz > 100'000) {
    refuse_value(a, "a frequency", "give rounds a second, from 0.0001 to 100000");
  }
  return *hertz;
}

// It may be 0.
Duration parse_time(A a) {
  constexpr std::pair<std::string_view, double> kUnits[] = {
      {"", 1e9}, {"ms", 1e6}, {"s", 1e9}, {"m", 60e9}, {"h", 3600e9}};
  constexpr double kLongestNs = 100'000 * 3600e9;
  std::string_view rest = a.value;
  const auto number = take_decimal(rest);
  const auto unit = look_up(kUnits, rest);
  if (!number || !unit || *number * *unit > kLongestNs) {
    refuse_value(a, "a time", "give one such as 10, 1.5s, 500ms, 2m or 1h, up to 100000h");
  }
  return Duration(std::llround(*number * *unit));
}

void parse_between(A a, WindowOptions& window) {
  constexpr std::string_view kWhat = "a stretch of time";
  if (std::ranges::count(a.value, ',') != 1)
    refuse_value(a, kWhat, "give FROM,TO, such as 5,7.5 or 2m, or ,30s");
  std::string_view rest = a.value;
  const std::string_view from = trim(take_until(rest, ','));
  window.from = from.empty() ? Duration() : parse_time({a.option, std::string(from)});
  window.to = trim(rest).empty() ? std::nullopt
                                 : std::optional(parse_time({a.option, std::string(trim(rest))}));
  if (window.to && *window.to <= *window.from)
    refuse_value(a, kWhat, "FROM and TO both count from the start, so give a TO above FROM");
}

std::vector<Root> parse_roots(A a) {
  constexpr std::pair<std::string_view, Root> kRoots[] = {
      {"process", Root::Process}, {"command", Root::Command}, {"pid", Root::ProcessId},
      {"thread", Root::Thread},   {"tid", Root::ThreadId},    {"state", Root::State},
      {"pool", Root::Pool}};
  std::vector<Root> roots;
  std::string_view text = a.value;
  if (text == "none") return roots;
  do {
    const std::string_view name = trim(take_until(text, ','));
    const auto root = look_up(kRoots, name);
    if (!root) {
      refuse_value(
          {a.option, std::string(name)}, "a root frame",
          "list some of process, command, pid, thread, pool, tid and state, or give none alone");
    }
    roots.push_back(*root);
  } while (!text.empty());
  return roots;
}

std::string path_of(A a) {
  if (a.value.empty()) refuse_value(a, "a path", "name a file");
  return a.value;
}

Duration duration_of(A a) {
  const Duration time = parse_time(a);
  if (time == Duration()) {
    refuse_value(a, "a duration", "give a time above 0, such as 10 or 500ms");
  }
  return time;
}

// An empty one, as from a variable that is not set, would take the whole machine.
const std::string& name_in(A a) {
  if (a.value.empty()) refuse_value(a, "a name", "give one, such as nginx");
  return a.value;
}

void set_flush(Typed& t, A a) {
  t.options.flush = a.value == "end" ? std::nullopt : std::optional(parse_time(a));
}

void set_engine(Typed& t, A a) {
  if (a.value != "dwfl" && a.value != "libunwind") {
    refuse_value(a, "an unwinder", "choose dwfl or libunwind");
  }
  t.options.engine = a.value == "dwfl" ? EngineKind::Dwfl : EngineKind::Libunwind;
}

void set_frames(Typed& t, A a) {
  if (a.value != "all" && a.value != "app" && a.value != "native") {
    refuse_value(a, "a choice of frames", "choose all, app or native");
  }
  t.frames = a.value;
}

void set_format(Typed& t, A a) {
  t.format = format_named(a.value);
  if (t.format == nullptr) {
    refuse_value(a, "a format", "choose " + format_names());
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
   [](Typed& t, A a) { t.options.plan.rounds = parse_count(a); }},
  {'d', "duration", "TIME", kLive, "end after 10, 1.5s, 500ms, 2m, 1h; otherwise at Ctrl-C",
   [](Typed& t, A a) { t.options.plan.duration = duration_of(a); }},
  {'F', "frequency", "HZ", kLive, "rounds a second (100)",
   [](Typed& t, A a) { t.options.plan.frequency = parse_frequency(a); }},
  {0, "last", "TIME", kAny, "keep only the end of the run, and write it then",
   [](Typed& t, A a) { t.options.output.window.last = duration_of(a); }},
  {0, "between", "FROM,TO", kAny, "only that stretch of time; either may be empty",
   [](Typed& t, A a) { parse_between(a, t.options.output.window); }},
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
   [](Typed& t, A a) { t.options.output.by = t.options.naming.roots = parse_roots(a); }},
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
   [](Typed& t, A a) { t.options.output.stats = path_of(a); }},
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

void add_pids(Typed& typed, const Argument& argument) {
  std::string spaced = argument.value;
  std::ranges::replace(spaced, ',', ' ');
  if (trim(spaced).empty()) {
    throw UsageError(fmt::format(
        "{} is empty; give a process id (if it comes from pidof or pgrep, they found no process)",
        argument.option));
  }
  for (std::string_view rest = spaced; !trim(rest).empty();) {
    const std::string word(take_word(rest));
    const auto pid = parse_number<Pid>(word);
    if (!pid || *pid <= 0) {
      refuse_if_core_file(argument.value);
      refuse_value({argument.option, word}, "a process id",
                   "give a number, as from pgrep or pidof, or put -- before a command, --name "
                   "before a name, -o before an output, or --read before a saved profile");
    }
    typed.options.plan.pids.push_back(*pid);
  }
}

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
