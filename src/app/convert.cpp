#include "app/convert.h"

#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>

#include "app/console.h"
#include "app/stats_file.h"
#include "app/summary.h"
#include "core/error.h"
#include "core/text.h"
#include "formats/folded_reader.h"

namespace stacksnap {
namespace {

std::string name_of(const std::string& path) { return path == "-" ? "stdin" : clean_text(path); }

std::string subject_of(const std::vector<std::string>& files) {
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

}  // namespace

void convert(const Options& options) {
  const std::vector<std::string>& files = options.files;
  if (files.empty()) throw UsageError("--read needs the name of a file, or - for stdin");
  for (const OutputSpec& spec : options.output.specs) {
    if (spec.format != Format::Dump && spec.format != Format::Jsonl) continue;
    throw UsageError(fmt::format(
        "{} is about threads, and a saved profile has none; use folded, top, svg, pprof or "
        "speedscope with --read",
        format_name(spec.format)));
  }

  // The lines that a profile has are part of it.
  OutputOptions with_lines = options.output;
  with_lines.lines = true;
  Outputs outputs(with_lines);
  StatsFile stats(options.stats, outputs);
  FoldedReader reader(outputs.stacks(), [&](const Sample& sample) { outputs.add(sample); });
  for (const std::string& path : files) reader.read(open_input(path), name_of(path));

  const std::string subject = subject_of(files);
  if (reader.samples() == 0) {
    throw Error(fmt::format("no samples in {}; see why the run that wrote it got none", subject));
  }
  outputs.finish({.subject = subject});

  for (const std::string& warning : reader.warnings()) say(warning);
  const uint64_t dropped = outputs.filtered_out();
  std::string line =
      counted(reader.samples(), "sample") + " read from " + counted(files.size(), "file");
  if (dropped > 0) line += "; filters dropped " + counted(dropped, "sample");
  if (!options.quiet) say(line);
  stats.write(fmt::format("{{\n  \"samples\": {},\n  \"samples_filtered\": {}\n}}\n",
                          reader.samples(), dropped));
}

}  // namespace stacksnap
