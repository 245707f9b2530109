// The command that we start: held before its exec, so that nothing of it is missed.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/ids.h"
#include "os/line.h"

namespace stacksnap {

class Command {
 public:
  // Make it before our signal mask, dispositions or limits are changed, and before any thread is
  // started: the command then has just what it would have had without us.
  Command(const std::vector<std::string>& words, bool stdout_to_stderr);
  ~Command();
  Command(const Command&) = delete;
  Command& operator=(const Command&) = delete;

  Pid pid() const { return pid_; }

  // Lets it run. Without this it never does.
  void release();
  bool released() const { return released_; }

  // Waits until it has run exec, and returns errno if that failed, or 0.
  int start_error();

  // Passes on a signal that we got, unless it got that too, as a member of our process group.
  void pass_on(int signal);

  // Once it has ended: its status as a shell would give it.
  std::optional<int> try_reap();
  // The signal that it then died of, or 0.
  int killed_by() const { return killed_by_; }

 private:
  Pid pid_ = 0;
  Line gate_;
  bool released_ = false;
  int start_error_ = 0;
  int killed_by_ = 0;

  // An idle child in our process group. A signal that it got too was sent to the group.
  Pid witness_ = 0;
  Line witness_line_;
};

}  // namespace stacksnap
