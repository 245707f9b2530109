// What the command line asks for.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "app/outputs.h"
#include "profile/naming.h"
#include "targets/plan.h"

namespace stacksnap {

struct Options {
  enum class Job { Sample, Read, Help, Version };

  Job job = Job::Sample;
  std::vector<std::string> command;
  std::vector<std::string> files;  // of --read
  std::string thread_option;       // one that was given, and that folded text cannot serve

  Plan plan;
  EngineKind engine = EngineKind::Dwfl;
  SymbolOptions symbols;
  NamingOptions naming;
  OutputOptions output;
  std::optional<Duration> flush = std::chrono::seconds(1);  // none: only at the end
  bool quiet = false;
  std::vector<std::string> hints;  // to be said before the job

  // Whether the profile, or the statistics, go to stdout.
  bool uses_stdout() const;
  bool writes(Format format) const;
};

// Throws UsageError.
Options parse_options(int argc, char** argv);

}  // namespace stacksnap
