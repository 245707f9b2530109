// Finishes one call that was cut short, so that the program sees one whole call.
#pragma once

#include <functional>
#include <memory>

#include <sys/syscall.h>
#include "arch/machine.h"
#include "os/descriptor.h"
#include "stops/transfer.h"

namespace stacksnap {

// The medium of a transfer that a stop would cut short. None if it would not wait anyway.
std::optional<Medium> blocking_medium(Tid tid, const Transfer& transfer);

// The thread is sent back into the call for what is left. From arm() to restore() its registers
// are not its own, so we must not let go of it.
class Finisher {
 public:
  // What a stop at the end of a call has found.
  struct Finding {
    bool cut = false;                    // a signal or a stop may have ended it early
    std::unique_ptr<Finisher> finisher;  // if it can be finished
  };
  // `just_begun` says that a timeout may start afresh.
  static Finding examine(Tid tid, const arch::RawRegisters& raw, const arch::FinishedCall& finished,
                         const ProcessMemory& memory, bool just_begun);

  // Returns false, with nothing changed, if the next call cannot be set up.
  bool arm(Tid tid);

  // Gives the thread its own registers, with the count of all that was done.
  void restore(Tid tid);

  enum class Outcome {
    Over,         // it has ended as it would have alone
    Unfinished,   // arm() it again
    OwnSigpipe,   // it is over, but has raised a SIGPIPE that the one call would not have
    NeverEnding,  // signals keep its timeout from expiring
  };
  // At the end of the call that arm() set up, and it calls restore(). `was_woken` says whether
  // something may have ended that call which leaves no signal to show for it.
  Outcome returned(Tid tid, int64_t result, const std::function<bool()>& was_woken);

  const Call& call() const { return call_; }
  bool is_transfer() const { return call_.number != SYS_connect; }

 private:
  Finisher(const arch::RawRegisters& raw, const arch::FinishedCall& finished)
      : raw_(raw), call_(finished.call), done_(finished.result) {}

  Address scratch_address() const;

  arch::RawRegisters raw_;
  Call call_;
  uint64_t done_;
  std::optional<Transfer> transfer_;  // none for a connect, or the wait of an io_uring
  bool on_socket_ = false;
  Continuation next_;  // while it is armed, its scratch has the words that it displaced
  int fruitless_ = 0;
};

}  // namespace stacksnap
