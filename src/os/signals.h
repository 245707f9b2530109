// The signals that we are sent, taken as input at one place.
#pragma once

#include <poll.h>

#include <csignal>
#include <span>
#include <vector>

#include "core/ids.h"

namespace stacksnap {

// Make it before any thread is started, so that they all block these signals. Not by a signalfd:
// its reader is woken by every SIGCHLD, so by every stop, and takes the CPU from the target.
class Signals {
 public:
  Signals();

  // Sleeps until a signal comes, one of `watched` is ready, or `limit` has passed.
  std::vector<int> wait(std::span<pollfd> watched, Duration limit);

  // From now on SIGCHLD is taken too. Until then it is left for the tracer.
  void take_children() { take(SIGCHLD); }

  // And every other that would kill us.
  void take_all();

  static bool suspends(int signal);
  // As Ctrl-C does. Others that are taken would have killed us, and are to once we have let go.
  static bool asks_to_end(int signal);

  // Stops or kills us as `signal` would have, and returns when we are continued.
  static void obey(int signal);

 private:
  void take(int signal);

  sigset_t while_waiting_{};
};

// Keeps a file that we open from becoming a standard stream that was closed.
void occupy_standard_streams();

}  // namespace stacksnap
