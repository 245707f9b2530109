// From the thread ids that a target writes down, in its own PID namespace, to ours.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "core/ids.h"

namespace stacksnap {

struct KnownThread {
  Tid tid = 0;
  Pid pid = 0;
  std::string name;
  bool exited = false;   // a zombie
  std::vector<Tid> ids;  // in each namespace below ours, down to its own
  uint64_t threads = 0;  // in its process

  Tid inner() const { return ids.empty() ? tid : ids.back(); }
};

std::optional<KnownThread> look_up_thread(Tid tid);

class ThreadIds {
 public:
  void begin_round() { processes_.clear(); }

  // Whether `pid` is in a namespace below ours.
  bool contained(Pid pid);

  // The thread that `viewer` calls `inner`: one of its own, or else one of another process.
  std::optional<KnownThread> find(Pid viewer, Tid inner);

 private:
  // What was learned of a process in this round.
  struct Process {
    std::optional<bool> contained;
    bool listed = false;
    bool neighbours_listed = false;
  };

  void list(Pid pid, const std::string& space);

  std::unordered_map<Pid, Process> processes_;
  // By namespace and inner id. Ids are used again, so an entry is checked before it is believed.
  std::map<std::pair<std::string, Tid>, Tid> outer_;
};

}  // namespace stacksnap
