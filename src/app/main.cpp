// Picks the job that the command line asks for, and turns its outcome into an exit status.
#include <fmt/core.h>

#include <csignal>

#include "app/console.h"
#include "app/convert.h"
#include "app/option_table.h"
#include "app/session.h"
#include "app/stats_file.h"
#include "app/summary.h"
#include "app/version.h"
#include "core/error.h"
#include "os/signals.h"

namespace stacksnap {
namespace {

void print(std::string_view text) {
  OutputFile out("-");
  out.write(text);
  out.drain();
}

void read_profiles(const Options& options) {
  StatsFile stats(options.stats);
  const Converted result = convert(options.files, options.output);
  for (const std::string& warning : result.warnings) say(warning);
  std::string line = fmt::format("{} read from {}", counted(result.samples, "sample"),
                                 counted(options.files.size(), "file"));
  if (result.filtered_out > 0) {
    line += fmt::format("; filters dropped {}", counted(result.filtered_out, "sample"));
  }
  if (!options.quiet) say(line);
  stats.write(fmt::format("{{\n  \"samples\": {},\n  \"samples_filtered\": {}\n}}\n",
                          result.samples, result.filtered_out));
}

int run(const Options& options) {
  if (options.job == Options::Job::Sample) return run_session(options);
  // Each shows as a failed write instead.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  if (options.job == Options::Job::Help) print(help_text());
  if (options.job == Options::Job::Version) print("stacksnap " STACKSNAP_VERSION "\n");
  if (options.job == Options::Job::Read) read_profiles(options);
  return 0;
}

}  // namespace
}  // namespace stacksnap

int main(int argc, char** argv) {
  using namespace stacksnap;
  occupy_standard_streams();
  int failure = 1;
  try {
    const Options options = parse_options(argc, argv);
    // 1 could be the command's own status.
    if (!options.command.empty()) failure = 125;
    return run(options);
  } catch (const UsageError& error) {
    say(error.what());
    return 2;
  } catch (const std::exception& error) {
    say(error.what());
    return failure;
  }
}
