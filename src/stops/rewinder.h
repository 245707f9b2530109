// Makes a stopped thread's call again, where that can be done soundly.
#pragma once

#include <memory>
#include <vector>

#include "arch/machine.h"
#include "stops/restart.h"

namespace stacksnap {

// On x86-64 the kernel does it all. With arch::kStopHidesCall we step the thread back ourselves,
// in one write, and three things take care:
//
// - The first argument must be found. Where it cannot be, the call is left as the stop left it.
// - A thread that returns from a signal handler to a call looks as if it had just left that call.
//   But its result is then real, and the first argument is lost. So nothing is repaired where a
//   handler may be due back. Such a program has met EINTR without us.
// - A handler that runs before the call is made again must still make it fail with EINTR.
class Rewinder {
 public:
  // For every stop at which the thread is about to get a signal.
  void before_signal(Tid tid, int signal);

  // Puts the true first argument into `finished`, or returns false. `watched` is whether we hear of
  // all its signals.
  bool reveal(Tid tid, const arch::RawRegisters& raw, arch::FinishedCall& finished, bool watched);

  // Returns false if the thread has gone.
  bool rewind(Tid tid, const arch::RawRegisters& raw, const Call& call, Remedy remedy);

 private:
  // A call that a handler has interrupted.
  struct Interrupted {
    Address sp = 0;
    int64_t result = 0;
  };
  struct Rewind {
    arch::RawRegisters from;
    arch::RawRegisters to;
  };

  std::optional<uint64_t> first_argument(Tid tid, const arch::FinishedCall& finished);
  bool handler_may_be_back(Tid tid, Address sp, int64_t result, bool watched);

  std::vector<Interrupted> interrupted_;
  bool lost_track_ = false;
  bool epoll_unclear_ = false;
  std::unique_ptr<Rewind> last_;
};

}  // namespace stacksnap
