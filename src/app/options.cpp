#include "app/options.h"

#include <fmt/core.h>
#include <getopt.h>

#include <algorithm>

#include "app/option_hints.h"
#include "app/option_table.h"
#include "app/option_values.h"
#include "core/error.h"
#include "findings/ledger.h"

namespace stacksnap {
namespace {

// What getopt_long returns for a word that is no option, and for the first option of the table.
constexpr int kOperand = 1;
constexpr int kFirstOption = 256;

struct Words {
  Typed typed;
  std::vector<std::string> operands;
  std::optional<std::vector<std::string>> after_dashes;
  std::string live_option;  // the first that was given
};

[[noreturn]] void refuse_option(int code, std::string_view word) {
  const bool is_long = word.starts_with("--");
  const std::string name = is_long ? std::string(word.substr(0, word.find('=')))
                                   : fmt::format("-{}", static_cast<char>(optopt));
  if (code == ':') throw UsageError(fmt::format("{} needs a value; see stacksnap --help", name));
  if (is_long && optopt != 0)
    throw UsageError(fmt::format("{} takes no value; leave it out", name));
  throw UsageError(fmt::format("unknown option {}; see stacksnap --help", name));
}

Words read_words(int argc, char** argv) {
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

  Words words;
  optind = 0;
  while (true) {
    const int word = std::max(optind, 1);
    const int code = getopt_long(argc, argv, letters.c_str(), names.data(), nullptr);
    if (code == -1) {
      if (word < argc) words.after_dashes.emplace(argv + optind, argv + argc);
      return words;
    }
    if (code == '?' || code == ':') {
      // In `stacksnap make -j8`, the first mistake is the missing dashes.
      if (words.typed.options.job == Options::Job::Sample && !words.operands.empty())
        parse_pids("PID", words.operands[0]);
      refuse_option(code, argv[word]);
    }
    if (code == kOperand) {
      words.operands.emplace_back(optarg);
      continue;
    }
    const bool is_long = code >= kFirstOption;
    const OptionSpec& spec =
        is_long ? table[code - kFirstOption] : *std::ranges::find(table, code, &OptionSpec::letter);
    const std::string name =
        is_long ? fmt::format("--{}", spec.name) : fmt::format("-{}", spec.letter);
    spec.apply(words.typed, {name, optarg != nullptr ? optarg : ""});
    if (spec.needs == Needs::Process && words.live_option.empty()) words.live_option = name;
    if (spec.needs == Needs::Threads) words.typed.options.thread_option = name;
    const Options::Job job = words.typed.options.job;
    if (job == Options::Job::Help || job == Options::Job::Version) return words;
  }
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

void settle_targets(Words& words) {
  Options& options = words.typed.options;
  for (const std::string& operand : words.operands) {
    for (const Pid pid : parse_pids("PID", operand)) options.plan.pids.push_back(pid);
  }
  const bool searches = !options.plan.process_names.empty() || !words.typed.cgroups.empty();
  if (words.after_dashes) {
    options.command = *words.after_dashes;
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
  for (const std::string& name : words.typed.cgroups)
    options.plan.cgroups.push_back(find_cgroup(name));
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
  const bool by_thread = options.needs(FormatSpec::kPerThread);
  plan.deadlocks = by_thread;
  plan.waits =
      by_thread || options.naming.why || (plan.off_cpu && options.output.asks_what_is_idle());
  plan.states = plan.waits || plan.kernel || by(Root::State) || plan.on_cpu != plan.off_cpu ||
                options.needs(FormatSpec::kStates);
  plan.names = by_thread || by(Root::Thread) || by(Root::Pool) || !plan.threads.empty() ||
               options.needs(FormatSpec::kNames);
  plan.commands = dump || by(Root::Command);
  plan.beside_tracers = plan.beside_tracers || dump;
  plan.retake = once;
  plan.prompt = options.engine == EngineKind::Libunwind || options.flush == Duration();
  options.naming.addresses = options.needs(FormatSpec::kAddresses);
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
  return is_stdout(stats) || std::ranges::any_of(output.specs, is_stdout, &OutputSpec::path);
}

bool Options::needs(FormatSpec::Trait trait) const {
  return std::ranges::any_of(output.specs,
                             [&](const OutputSpec& spec) { return spec.format->has(trait); });
}

bool Options::writes(Format format) const {
  return std::ranges::count(output.specs, format, &OutputSpec::format) > 0;
}

Options parse_options(int argc, char** argv) {
  Words words = read_words(argc, argv);
  Typed& typed = words.typed;
  Options& options = typed.options;
  if (options.job == Options::Job::Read) {
    if (!words.live_option.empty()) {
      throw UsageError(
          fmt::format("{} is for a live process, and means nothing with --read; "
                      "leave it out",
                      words.live_option));
    }
    for (const auto& files : {words.operands, words.after_dashes.value_or(options.command)}) {
      options.files.insert(options.files.end(), files.begin(), files.end());
    }
    settle_outputs(typed, &kFolded);
  } else if (options.job == Options::Job::Sample) {
    // In `-p $(pidof nginx)` without quotes, the further ids are no bare PIDs.
    const bool bare = !words.operands.empty() && options.plan.pids.empty();
    settle_targets(words);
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
