#include "app/options.h"

#include <fmt/core.h>
#include <getopt.h>
#include <strings.h>

#include <algorithm>

#include "app/option_table.h"
#include "core/error.h"
#include "findings/ledger.h"

namespace stacksnap {
namespace {

// What getopt_long returns for a word that is no option, and for the first option of the table.
constexpr int kOperand = 1;
constexpr int kFirstOption = 256;

[[noreturn]] void refuse_option(int code, std::string_view word) {
  const bool is_long = word.starts_with("--");
  const std::string name = is_long ? std::string(word.substr(0, word.find('=')))
                                   : fmt::format("-{}", static_cast<char>(optopt));
  if (code == ':') throw UsageError(fmt::format("{} needs a value; see stacksnap --help", name));
  if (is_long && optopt != 0)
    throw UsageError(fmt::format("{} takes no value; leave it out", name));
  throw UsageError(fmt::format("unknown option {}; see stacksnap --help", name));
}

Typed read_words(int argc, char** argv) {
  const std::span<const OptionSpec> table = option_table();
  std::string letters = "-:";
  std::vector<option> names;
  for (const OptionSpec& spec : table) {
    const int takes = spec.value == nullptr ? no_argument
                      : *spec.value == '['  ? optional_argument
                                            : required_argument;
    names.push_back({spec.name, takes, nullptr, kFirstOption + static_cast<int>(names.size())});
    if (spec.letter != 0) letters += spec.letter;
    if (spec.letter != 0 && takes == required_argument) letters += ':';
  }
  names.push_back({});

  Typed typed;
  optind = 0;
  while (true) {
    const int word = std::max(optind, 1);
    const int code = getopt_long(argc, argv, letters.c_str(), names.data(), nullptr);
    if (code == -1) {
      if (word < argc) typed.after_dashes.emplace(argv + optind, argv + argc);
      return typed;
    }
    if (code == '?' || code == ':') {
      // In `stacksnap make -j8`, the first mistake is the missing dashes.
      if (typed.options.job == Options::Job::Sample && !typed.operands.empty())
        add_pids(typed, {"PID", typed.operands[0]});
      refuse_option(code, argv[word]);
    }
    if (code == kOperand) {
      typed.operands.emplace_back(optarg);
      continue;
    }
    const bool is_long = code >= kFirstOption;
    const OptionSpec& spec =
        is_long ? table[code - kFirstOption] : *std::ranges::find(table, code, &OptionSpec::letter);
    const std::string name =
        is_long ? fmt::format("--{}", spec.name) : fmt::format("-{}", spec.letter);
    spec.apply(typed, {name, optarg != nullptr ? optarg : ""});
    if (spec.needs == Needs::Process && typed.live_option.empty()) typed.live_option = name;
    if (spec.needs == Needs::Threads) typed.options.thread_option = name;
    const Options::Job job = typed.options.job;
    if (job == Options::Job::Help || job == Options::Job::Version) return typed;
  }
}

bool names_a_picture_or_page(const std::string& path) {
  constexpr const char* kEndings[] = {".png", ".jpg", ".jpeg", ".gif", ".pdf", ".html", ".htm"};
  const size_t dot = path.rfind('.');
  return dot != path.npos && std::ranges::any_of(kEndings, [&](const char* ending) {
           return strcasecmp(&path[dot], ending) == 0;
         });
}

// Where a pattern has brackets as our own frames do: "[futex: mutex]", "vfs_read_[k]".
size_t copied_bracket(std::string_view source) {
  if (source.ends_with("_[k]") || source.ends_with("_[j]")) return source.size() - 3;
  const size_t word_end = source.find_first_not_of("abcdefghijklmnopqrstuvwxyz", 1);
  const bool is_mark =
      source.starts_with('[') && source.find(']') == source.size() - 1 && word_end > 3;
  return is_mark ? 0 : source.npos;
}

// What is allowed, but most likely not what was meant: a line each, with the remedy.
std::vector<std::string> hints_on(const Typed& typed) {
  std::vector<std::string> hints;
  const OutputOptions& output = typed.options.output;
  for (const OutputSpec& spec : output.specs) {
    if ((typed.format != nullptr && output.specs.size() == 1) ||
        !names_a_picture_or_page(spec.path))
      continue;
    hints.push_back(fmt::format(
        "{} gets {} text, whatever its ending; for a flame graph, which any browser opens, use -o "
        "{}.svg",
        spec.path, spec.format->name, spec.path.substr(0, spec.path.rfind('.'))));
  }
  const auto check = [&](std::string_view option, const std::vector<Pattern>& patterns) {
    for (const Pattern& pattern : patterns) {
      const std::string& source = pattern.source();
      const size_t at = copied_bracket(source);
      if (at == source.npos) continue;
      hints.push_back(fmt::format(
          "{}: '{}' is a character class, and matches any one of its characters; for the frame "
          "itself, write '{}\\{}'",
          option, source.substr(at), source.substr(0, at), source.substr(at)));
    }
  };
  check("--focus", output.filters.focus);
  check("--ignore", output.filters.ignore);
  check("--skip-after", output.filters.skip_after);
  return hints;
}

void settle_outputs(Typed& typed, Format plain) {
  // With -r, a file whose ending names a format comes beside the report.
  const auto has_own_format = [](const std::string& path) {
    return format_of_path(path) != &kFolded;
  };
  if (typed.outputs.empty() || (typed.report && std::ranges::all_of(typed.outputs, has_own_format)))
    typed.outputs.emplace_back("-");
  const bool several = typed.outputs.size() > 1;
  if (typed.format != nullptr && several && std::ranges::count(typed.outputs, "-") == 0) {
    throw UsageError(
        "--format is for stdout or for a single -o; with several files, let their endings decide, "
        "or add -o -");
  }
  for (const std::string& path : typed.outputs) {
    Format format = format_of_path(path);
    if (format == &kFolded) format = plain;
    if (typed.format != nullptr && (!several || path == "-")) format = typed.format;
    const bool for_people = format->has(FormatSpec::kForPeople);
    typed.options.output.specs.push_back({path, format,
                                          typed.frames.empty() ? for_people : typed.frames == "app",
                                          typed.tasks || format == &kDump});
  }
  OutputOptions& output = typed.options.output;
  if (output.on_cpu && output.off_cpu) {
    throw UsageError("--on-cpu and --off-cpu exclude each other; leave both out to get both");
  }
  // A report keeps its idle samples.
  output.active = output.active && std::ranges::any_of(output.specs, [](const OutputSpec& spec) {
                    return spec.format != &kReport;
                  });
  typed.options.naming.pool_name = pool_name;
  typed.options.hints = hints_on(typed);
}

void settle_targets(Typed& typed) {
  Options& options = typed.options;
  for (const std::string& operand : typed.operands) add_pids(typed, {"PID", operand});
  const bool searches = !options.plan.process_names.empty() || !typed.cgroups.empty();
  if (typed.after_dashes) {
    options.command = *typed.after_dashes;
    if (options.command.empty()) throw UsageError("no command after --; name the one to start");
    if (!options.plan.pids.empty()) {
      throw UsageError("both a process id and a command were given; choose one");
    }
    if (searches) {
      throw UsageError("--name and --cgroup do not go with a command; start it by itself");
    }
  } else if (options.plan.pids.empty() && !searches) {
    throw UsageError("nothing to sample; give a PID, -p PID or -- COMMAND (see stacksnap --help)");
  }
  for (const std::string& name : typed.cgroups) options.plan.cgroups.push_back(find_cgroup(name));
}

void settle_plan(Typed& typed) {
  Options& options = typed.options;
  Plan& plan = options.plan;
  if (typed.no_stop && plan.stop_all) {
    throw UsageError("--stop-all and --no-stop contradict each other; choose one");
  }
  if (plan.perf && plan.stop_all) {
    throw UsageError("--stop-all and --perf contradict each other; choose one");
  }
  if (typed.stay_attached && (plan.perf || typed.no_stop || typed.no_follow)) {
    throw UsageError(fmt::format("--stay-attached and {} contradict each other; choose one",
                                 plan.perf       ? "--perf"
                                 : typed.no_stop ? "--no-stop"
                                                 : "--no-follow"));
  }
  if (plan.perf && plan.frequency > 5000) {
    throw UsageError(
        "--perf interrupts every process on the machine in each round; use -F 5000 or less");
  }
  plan.on_cpu = !options.output.off_cpu;
  plan.off_cpu = !options.output.on_cpu;
  const WindowOptions& window = options.output.window;
  if (window.from && plan.duration && *plan.duration <= *window.from) {
    throw UsageError("-d ends the run before --between begins; leave -d out");
  }
  if (window.to) plan.duration = std::min(plan.duration.value_or(*window.to), *window.to);
  // With --last, the moments before their end are what is wanted.
  plan.outlasts_targets = plan.searches() && !window.last;

  // In a single round there is nothing to follow.
  const bool once = plan.rounds == 1U && options.command.empty();
  const bool only_searches = plan.searches() && plan.pids.empty();
  plan.follows = !typed.no_follow && !once && !only_searches && (plan.perf || !typed.no_stop);
  plan.attachment = typed.no_stop || plan.perf            ? Attachment::Never
                    : typed.stay_attached && plan.follows ? Attachment::Stay
                                                          : Attachment::Briefly;

  const auto by = [&](Root root) { return std::ranges::count(options.naming.roots, root) > 0; };
  const bool dump = options.writes(&kDump);
  const bool report = options.writes(&kReport);
  const bool by_thread = options.output.needs(FormatSpec::kPerThread);
  plan.deadlocks = by_thread;
  plan.waits =
      by_thread || options.naming.why || (plan.off_cpu && options.output.asks_what_is_idle());
  plan.states = plan.waits || plan.kernel || by(Root::State) || plan.on_cpu != plan.off_cpu ||
                options.output.needs(FormatSpec::kStates);
  plan.names = by_thread || by(Root::Thread) || by(Root::Pool) || !plan.threads.empty() ||
               options.output.needs(FormatSpec::kNames);
  plan.commands = dump || by(Root::Command);
  plan.beside_tracers = plan.beside_tracers || dump;
  plan.retake = once;
  plan.prompt = options.engine == EngineKind::Libunwind || options.flush == Duration();
  options.naming.addresses = options.output.needs(FormatSpec::kAddresses);
  options.output.frequency = plan.frequency;
  // These are written at the end anyway, and it is at a flush that old stacks are forgotten.
  if (window.last || (report && options.output.specs.size() == 1))
    options.flush = std::chrono::seconds(1);
  if (dump) options.symbols.inlines = options.symbols.lines = true;
  plan.scripts = options.naming.scripts = typed.frames != "native";
  options.naming.perf_map_first = typed.frames.empty();
  plan.every_task = dump && plan.rounds == 1U;
  if (typed.tasks && !plan.scripts) {
    throw UsageError("--tasks reads the runtime, which --frames native forbids; leave one out");
  }
  plan.tasks = plan.scripts && plan.off_cpu && (typed.tasks || dump);
  plan.script_lines = options.naming.lines = options.symbols.table_lines =
      options.symbols.lines || report;
}

}  // namespace

bool Options::uses_stdout() const {
  const auto is_stdout = [](const std::string& path) {
    return path == "-" || path == "/dev/stdout" || path == "/dev/fd/1";
  };
  return is_stdout(output.stats) || std::ranges::any_of(output.specs, is_stdout, &OutputSpec::path);
}

bool Options::writes(Format format) const {
  return std::ranges::count(output.specs, format, &OutputSpec::format) > 0;
}

Options parse_options(int argc, char** argv) {
  Typed typed = read_words(argc, argv);
  Options& options = typed.options;
  if (options.job == Options::Job::Read) {
    if (!typed.live_option.empty()) {
      throw UsageError(
          fmt::format("{} is for a live process, and means nothing with --read; "
                      "leave it out",
                      typed.live_option));
    }
    for (const auto& files : {typed.operands, typed.after_dashes.value_or(options.command)}) {
      options.files.insert(options.files.end(), files.begin(), files.end());
    }
    settle_outputs(typed, &kFolded);
  } else if (options.job == Options::Job::Sample) {
    // In `-p $(pidof nginx)` without quotes, the further ids are no bare PIDs.
    const bool bare = !typed.operands.empty() && options.plan.pids.empty();
    settle_targets(typed);
    if (bare && !options.plan.rounds && !options.plan.duration && !options.output.window.any()) {
      if (typed.report) options.plan.duration = std::chrono::seconds(5);
      if (!typed.report) options.plan.rounds = 1;
    }
    options.plan.tree = options.plan.tree || (bare && typed.report && !typed.no_follow);
    options.plan.beside_tracers = bare;
    options.output.may_read_keys = options.command.empty();
    settle_outputs(typed, bare ? &kDump : &kFolded);
    settle_plan(typed);
  }
  return options;
}

}  // namespace stacksnap
