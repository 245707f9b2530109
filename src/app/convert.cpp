#include "app/convert.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "app/console.h"
#include "app/summary.h"
#include "core/error.h"
#include "core/text.h"
#include "formats/dump_text.h"
#include "formats/folded_reader.h"
#include "formats/jsonl_reader.h"
#include "formats/wording.h"
#include "profile/wait_names.h"

namespace stacksnap {
namespace {

std::string name_of(const std::string& path) { return path == "-" ? "stdin" : clean_text(path); }

std::string subject_of_files(const std::vector<std::string>& files) {
  std::string first = name_of(files[0]);
  if (files.size() == 1) return first;
  if (files.size() == 2) return fmt::format("{} and {}", first, name_of(files[1]));
  return fmt::format("{} and {} more", first, files.size() - 1);
}

Fd open_input(const std::string& path) {
  Fd file = path == "-" ? Fd(fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)) : Fd::open(path);
  if (!file) throw Error(fmt::format("cannot read {}: {}", name_of(path), errno_text(errno)));
  return file;
}

void require_counts_suffice(const Options& options, const std::string& name, bool compares) {
  std::string asked = options.thread_option;
  for (const OutputSpec& spec : options.output.specs) {
    if (spec.format->has(FormatSpec::kPerThread) &&
        !(compares && spec.format->has(FormatSpec::kCompares)))
      asked = spec.format->name;
  }
  if (asked.empty()) return;
  throw UsageError(
      fmt::format("{} needs a jsonl file, and {} has only stacks and counts; record with -o "
                  "FILE.jsonl, or ask for {}",
                  asked, name, format_names(FormatSpec::kPerThread)));
}

// The name of a format that is asked for and has no room for a base, or nothing.
std::string_view format_without_base(const Options& options) {
  for (const OutputSpec& spec : options.output.specs) {
    if (!spec.format->has(FormatSpec::kCompares)) return spec.format->name;
  }
  return {};
}

// Saved profiles, on their way to the outputs.
class Inputs {
 public:
  Inputs(const Options& options, Outputs& outputs) : options_(options), outputs_(outputs) {}

  void read_base() {
    if (options_.output.base.empty()) return;
    if (const std::string_view format = format_without_base(options_); !format.empty()) {
      throw UsageError(fmt::format(
          "{} cannot show a comparison; use --base with top, report, svg or folded", format));
    }
    TextLines lines(open_input(options_.output.base), name_of(options_.output.base));
    if (is_jsonl(lines.head())) {
      base_jsonl_.read(lines);
    } else if (folded_.read(lines, true)) {
      throw Error(lines.name() + ": it is a pair of profiles already; give it to --read alone");
    }
    if (folded_.total() == 0 && base_jsonl_.samples() == 0) {
      throw Error(
          fmt::format("no samples in {}; give --base a profile that has some", lines.name()));
    }
  }

  void read(const std::string& path) {
    TextLines lines(open_input(path), name_of(path));
    if (is_jsonl(lines.head())) return jsonl_.read(lines);
    const Amount before = folded_.total();
    if (folded_.read(lines)) take_pair(lines.name());
    if (folded_.total() > before && counts_file_.empty()) counts_file_ = lines.name();
  }

  // Passes on what was folded, and describes it all. Samples that came one by one are whole, so
  // beside them fractions are rounded.
  RunInfo finish(bool is_live) {
    if (has_pair_ && jsonl_.samples() > 0) {
      throw Error("a differential profile does not merge with jsonl; read it alone");
    }
    if (!counts_file_.empty()) {
      require_counts_suffice(options_, counts_file_, has_pair_ || !options_.output.base.empty());
    }
    // Folded text has no rate, so a mixture has none either.
    RunInfo run = counts_file_.empty() ? jsonl_.run() : RunInfo();
    run.has_pair = has_pair_;
    run.unit = is_live || jsonl_.samples() + base_jsonl_.samples() > 0 ? 1 : folded_.unit();
    if (!folded_.is_exact(run.unit)) {
      warnings_.emplace_back("counts with fractions were rounded, in a way that keeps their total");
    } else if (run.unit > 1 && (options_.writes(&kPprof) || options_.writes(&kSpeedscope))) {
      warnings_.push_back(fmt::format(
          "pprof and speedscope get whole numbers, so their counts are {} times those read",
          run.unit));
    }
    samples_ = jsonl_.samples();
    folded_.hand_over(run.unit, [&](const Sample& sample) {
      if (!sample.in_base && __builtin_add_overflow(samples_, sample.count, &samples_)) {
        throw Error("the sum of the counts overflows 64 bits; scale the counts down");
      }
      outputs_.add(sample);
    });
    return run;
  }

  // Without the base's, and in the unit that finish() gave.
  uint64_t samples() const { return samples_; }

  void say_warnings() const {
    for (const auto* warnings :
         {&folded_.warnings(), &base_jsonl_.warnings(), &jsonl_.warnings(), &warnings_}) {
      std::ranges::for_each(*warnings, say);
    }
  }

 private:
  void take_pair(const std::string& name) {
    has_pair_ = true;
    const std::string_view other =
        options_.output.base.empty() ? format_without_base(options_) : "a comparison with --base";
    if (other.empty()) return;
    throw Error(fmt::format(
        "{}: it is a differential profile, with two counts to a line, and {} has room for one; "
        "read it alone, into top, report, svg or folded",
        name, other));
  }

  void take(Record& record, bool in_base) {
    Named& named = record.named;
    if (options_.naming.why && named.origin.wait) {
      named.frames.push_back(outputs_.stacks().intern(
          {.name = why_frame(*named.origin.wait), .kind = FrameKind::Mark}));
    }
    namer_.restate(outputs_.stacks(), named.origin.state, named);
    if (record.cgroup && !in_base) outputs_.add_throttling(*record.cgroup);
    outputs_.add({named.stack, 1, &named.origin, record.round, record.cpu, false, in_base});
    if (record.survey && !in_base) outputs_.add_survey(record.survey);
  }

  const Options& options_;
  Outputs& outputs_;
  Modules no_modules_{options_.symbols};
  Namer namer_{options_.naming, no_modules_};
  FoldedReader folded_{outputs_.stacks()};
  JsonlReader jsonl_{outputs_.stacks(), [this](Record& record) { take(record, false); }};
  JsonlReader base_jsonl_{outputs_.stacks(), [this](Record& record) { take(record, true); }};
  std::string counts_file_;  // the first with folded samples, other than the base
  bool has_pair_ = false;
  uint64_t samples_ = 0;
  std::vector<std::string> warnings_;
};

}  // namespace

std::string against_base(const Options& options) {
  return options.output.base.empty() ? "" : " against " + name_of(options.output.base);
}

void read_base(const Options& options, Outputs& outputs) {
  if (options.output.base.empty()) return;
  Inputs inputs(options, outputs);
  inputs.read_base();
  inputs.finish(true);
  inputs.say_warnings();
}

void convert(const Options& options) {
  const std::vector<std::string>& files = options.files;
  if (files.empty()) throw UsageError("--read needs the name of a file, or - for stdin");

  // The lines and tasks that a profile has are part of it.
  OutputOptions whole = options.output;
  whole.lines = true;
  for (OutputSpec& spec : whole.specs) spec.tasks = true;
  Outputs outputs(whole);

  Inputs inputs(options, outputs);
  inputs.read_base();
  for (const std::string& path : files) inputs.read(path);
  RunInfo run = inputs.finish(false);
  if (inputs.samples() == 0 && !run.has_pair) {
    throw Error(fmt::format("no samples in {}; record it again, for longer or with fewer filters",
                            subject_of_files(files)));
  }
  run.subject = subject_of_files(files) + against_base(options);
  outputs.finish(run);

  inputs.say_warnings();
  const uint64_t dropped = outputs.filtered_out();
  const auto amount = [&](uint64_t count) {
    return count_text(count, run.unit) + (count == run.unit ? " sample" : " samples");
  };
  std::string line = amount(inputs.samples()) + " read from " + counted(files.size(), "file");
  if (dropped > 0) line += "; filters dropped " + amount(dropped);
  if (!options.quiet) say(line);
  outputs.write_stats(fmt::format("{{\n  \"samples\": {},\n  \"samples_filtered\": {}\n}}\n",
                                  count_text(inputs.samples(), run.unit),
                                  count_text(dropped, run.unit)));
}

}  // namespace stacksnap
