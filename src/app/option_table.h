// Every option, once: the table drives both the parser and --help.
#pragma once

#include <span>

#include "app/options.h"

namespace stacksnap {

// The options as they were typed, before defaults that depend on one another are settled.
struct Typed {
  Options options;
  std::vector<std::string> operands;
  std::optional<std::vector<std::string>> after_dashes;
  std::string live_option;  // the first that was given
  Format format = nullptr;
  std::vector<std::string> outputs;
  std::vector<std::string> cgroups;
  std::string frames;
  bool report = false;
  bool tasks = false;
  bool stay_attached = false;
  bool no_follow = false;
  bool no_stop = false;
};

struct Argument {
  std::string_view option;  // as typed, for messages
  std::string value;
};

// What an option means nothing without. jsonl has threads, and folded text has not.
enum class Needs { Nothing, Threads, Process };

struct OptionSpec {
  char letter;  // or 0
  const char* name;
  const char* value;  // what it takes, or null; in brackets if that may come later
  Needs needs;
  const char* help;  // or null, to share the line of the next
  void (*apply)(Typed& typed, const Argument& argument);
};

std::span<const OptionSpec> option_table();

// For -p, and for a bare PID.
void add_pids(Typed& typed, const Argument& argument);

std::string help_text();

}  // namespace stacksnap
