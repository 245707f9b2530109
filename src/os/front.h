// The process that the user started only relays signals and the exit status, and its child does the
// work. So whatever kills or stops the PID that the user has, the child still puts right what it
// has begun in a target.
#pragma once

#include <span>

#include "os/line.h"

namespace stacksnap {

// The name of that child. It is not ours, so that a kill by name spares it.
constexpr char kSamplerName[] = "snap-sampler";

// The child's view of the front.
class Front {
 public:
  // Returns only in the child. Make it before any thread is started. The child leaves the front's
  // process group, unless it `needs_group` to read the terminal or to start a command there.
  explicit Front(bool needs_group);

  // When this is readable, take_signal() has one that the front got, or SIGKILL if it has died.
  int descriptor() const { return line_.descriptor(); }
  int take_signal();

  // Has the front stop for `signal`. SIGCONT comes when it goes on.
  void suspend(int signal) const { line_.put(-signal); }
  // Has the front exit with `status`, or die of the signal -`status`, while we go on for a while.
  // Our inherited descriptors and `outputs` are closed, so that no reader waits for us.
  void dismiss(int status, std::span<const int> outputs) const;

  // Keeps us out of reach of signals to the whole group, for as long as it is `wanted`.
  static void shelter(bool wanted);

  // Us, as the user knows us. With no front, these are our own.
  static Pid pid();
  static Pid group();

 private:
  Line line_;
};

}  // namespace stacksnap
