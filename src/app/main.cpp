// Picks the job that the command line asks for, and turns its outcome into an exit status.
#include <csignal>

#include "app/console.h"
#include "app/convert.h"
#include "app/option_table.h"
#include "app/session.h"
#include "app/version.h"
#include "core/error.h"
#include "os/mounts.h"
#include "os/signals.h"

namespace stacksnap {
namespace {

void print(std::string_view text) {
  OutputFile out("-");
  out.write(text);
  out.drain();
}

int run(const Options& options) {
  for (const std::string& hint : options.hints) say(hint);
  if (options.job == Options::Job::Sample) return run_session(options);
  // Each shows as a failed write instead.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  if (options.job == Options::Job::Help) print(help_text());
  if (options.job == Options::Job::Version) print("stacksnap " STACKSNAP_VERSION "\n");
  if (options.job == Options::Job::Read) convert(options);
  return 0;
}

int run_and_report(int argc, char** argv) {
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
    say(message_of(error));
    return failure;
  }
}

}  // namespace
}  // namespace stacksnap

int main(int argc, char** argv) {
  stacksnap::occupy_standard_streams();
  const int status = stacksnap::run_and_report(argc, argv);
  stacksnap::close_inherited_if_abandoning();
  return status;
}
