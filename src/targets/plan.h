// What the tracer is asked to do.
#pragma once

#include <optional>
#include <vector>

#include "core/ids.h"
#include "core/pattern.h"
#include "core/snapshot.h"
#include "os/cgroup_tree.h"

namespace stacksnap {

enum class Attachment {
  Stay,     // for the whole run, to hear of forks, execs and crashes
  Briefly,  // for the moment of a stop
  Never,
};

struct Plan {
  std::vector<Pid> pids;
  bool tree = false;
  std::vector<Pattern> process_names;
  std::vector<Cgroup> cgroups;
  bool outlasts_targets = false;  // since the search for those two may bring others
  std::vector<Pattern> threads;   // all of them, if empty

  double frequency = 100;
  std::optional<uint64_t> rounds;
  std::optional<Duration> duration;

  Attachment attachment = Attachment::Briefly;
  bool stop_all = false;
  bool perf = false;    // with Attachment::Never
  bool follows = true;  // children
  bool on_cpu = true;
  bool off_cpu = true;

  // Each of these costs something, so it is read only if an option or an output needs it.
  bool states = false;
  bool names = false;
  bool commands = false;
  bool waits = false;
  bool deadlocks = false;  // with holders, ages and surveys
  bool kernel = false;
  bool scripts = true;
  bool script_lines = false;
  bool tasks = false;
  bool every_task = false;  // also those that their threads show

  bool beside_tracers = false;  // a process that another tracer holds is watched, not refused
  bool retake = false;          // a stack whose copy was too short is taken again
  bool prompt = false;          // the worker needs the process as it was, so it is woken at once

  bool counts(State state) const { return state == State::Running ? on_cpu : off_cpu; }
  bool searches() const { return !process_names.empty() || !cgroups.empty(); }
};

}  // namespace stacksnap
