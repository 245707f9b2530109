// The signals that we are sent, taken as input rather than by handlers.
#pragma once

#include <csignal>
#include <optional>

#include "os/fd.h"

namespace stacksnap {

// Make it before any thread is started, so that they all block these signals.
class Signals {
 public:
  Signals();

  int fd() const { return file_.get(); }
  std::optional<int> take();

  // From now on SIGCHLD is taken too. Until then it is left for the tracer.
  void take_children();

  static bool suspends(int signal);

  // Stops us as `signal` would have, and returns when we are continued.
  static void obey(int signal);

 private:
  sigset_t taken_{};
  Fd file_;
};

// Keeps a file that we open from becoming a standard stream that was closed.
void occupy_standard_streams();

}  // namespace stacksnap
