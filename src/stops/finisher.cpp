#include "stops/finisher.h"

#include <cerrno>
#include <csignal>

#include "os/inspect.h"
#include "os/ptrace.h"

namespace stacksnap {
namespace {

using Shape = Transfer::Shape;

enum class Cut { No, Finishable, Unfinishable };

// One that submits and then waits returns its count of submissions, however the wait ends.
Cut judge_ring_wait(Tid tid, const arch::FinishedCall& finished, bool just_begun) {
  constexpr uint64_t kWaits = 1, kTimed = 8, kRegisteredRing = 16;
  const auto& args = finished.call.args;
  const auto wanted = static_cast<uint32_t>(args[2]);
  if ((args[3] & kWaits) == 0 || wanted == 0 || finished.result != static_cast<uint32_t>(args[1])) {
    return Cut::No;
  }
  const auto completions = (args[3] & kRegisteredRing) == 0
                               ? ring_completions(tid, static_cast<int>(args[0]))
                               : std::nullopt;
  if (completions && (completions->ready >= wanted || completions->timed_out)) return Cut::No;
  // A second wait for one completion ends at once if the first was whole.
  const bool sound = (completions || wanted == 1) && (just_begun || (args[3] & kTimed) == 0);
  return sound ? Cut::Finishable : Cut::Unfinishable;
}

Cut judge_transfer(Tid tid, const Transfer& transfer, Medium medium, int64_t result) {
  const bool many = transfer.shape == Shape::Messages;
  if (medium == Medium::Socket && (transfer.receives || many)) {
    const auto stream = is_stream_socket(tid, transfer.descriptor());
    // On a stream, the last message may be half done.
    if (!stream || (many && *stream)) return Cut::Unfinishable;
    if (many && static_cast<uint64_t>(result) == transfer.size) return Cut::No;
    if (!many && !*stream) return Cut::No;
  }
  // A device may take each write for a record, but a copy from a file comes in pieces anyway.
  const bool by_record = medium == Medium::Device && transfer.shape != Shape::File;
  return transfer.finishable && !by_record ? Cut::Finishable : Cut::Unfinishable;
}

}  // namespace

std::optional<Medium> blocking_medium(Tid tid, const Transfer& transfer) {
  if (transfer.shape == Shape::Events) return Medium::File;
  const Medium medium = medium_of(tid, transfer.descriptor());
  // From a file, a pipe takes only what fits. To a file, only such a copy gives way to a signal.
  if (medium == (transfer.shape == Shape::File ? Medium::Pipe : Medium::File)) return std::nullopt;
  return is_blocking(tid, transfer.descriptor()) ? std::optional(medium) : std::nullopt;
}

Finisher::Finding Finisher::examine(Tid tid, const arch::RawRegisters& raw,
                                    const arch::FinishedCall& finished, const ProcessMemory& memory,
                                    bool just_begun) {
  if (finished.result == -EINTR) {
    const bool connects = finished.call.number == SYS_connect && just_begun;
    return {true, std::unique_ptr<Finisher>(connects ? new Finisher(raw, finished) : nullptr)};
  }
  const auto transfer = read_transfer(finished.call, memory);
  const bool is_short = transfer && falls_short(*transfer, finished.result, memory);
  Cut cut = Cut::No;
  bool on_socket = false;
  if (const auto medium = is_short ? blocking_medium(tid, *transfer) : std::nullopt) {
    cut = judge_transfer(tid, *transfer, *medium, finished.result);
    on_socket = *medium == Medium::Socket;
  }
  if (finished.call.number == kIoUringEnter) cut = judge_ring_wait(tid, finished, just_begun);
  if (cut != Cut::Finishable) return {cut == Cut::Unfinishable};

  std::unique_ptr<Finisher> finisher(new Finisher(raw, finished));
  finisher->transfer_ = transfer;
  finisher->on_socket_ = on_socket;
  return {true, std::move(finisher)};
}

// Where a signal's frame would go.
Address Finisher::scratch_address() const {
  const Address sp = arch::registers_at_stop(raw_).get(arch::kSp).value_or(0);
  return (sp - arch::kRedZone - kScratchSize) & ~Address{15};
}

bool Finisher::arm(Tid tid) {
  if (transfer_) {
    next_ = continuation(*transfer_, done_, scratch_address());
  } else {
    next_ = {call_};
    if (call_.number == kIoUringEnter) next_.call.args[1] = 0;  // nothing more to submit
  }
  return ptrace::swap_words(tid, scratch_address(), next_.scratch) &&
         ptrace::set_registers(tid, arch::with_call(raw_, next_.call));
}

void Finisher::restore(Tid tid) {
  ptrace::swap_words(tid, scratch_address(), next_.scratch);
  next_.scratch.clear();
  ptrace::set_registers(tid, arch::with_result(raw_, static_cast<int64_t>(done_)));
}

Finisher::Outcome Finisher::returned(Tid tid, int64_t result,
                                     const std::function<bool()>& was_woken) {
  constexpr int kMostFruitless = 16;
  if (transfer_ && result > 0) {
    done_ += result;
    fruitless_ = 0;
  }
  // At its timeout, a second connect has another word for it than the first.
  const bool goes_on = result <= arch::kRestartSys && result >= arch::kRestartNoHand;
  if (call_.number == SYS_connect && !goes_on) done_ = result == -EALREADY ? -EINPROGRESS : result;
  restore(tid);
  if (goes_on) return Outcome::Unfinished;
  if (result == -EINTR) {
    const bool timed = call_.number != kIoUringEnter || next_.call.args[5] != 0;
    return timed && ++fruitless_ > kMostFruitless ? Outcome::NeverEnding : Outcome::Unfinished;
  }
  // A socket raises it only in a call that has sent nothing.
  if (result == -EPIPE && on_socket_ && (signal_state(tid).due & signal_bit(SIGPIPE)) != 0) {
    return Outcome::OwnSigpipe;
  }
  if (!transfer_ || result <= 0 || done_ >= transfer_->size) return Outcome::Over;
  if (static_cast<uint64_t>(result) == next_.size) return Outcome::Unfinished;
  // On a socket with no signal, it was a timeout or an error. Elsewhere the next call will tell.
  const SignalState signals = signal_state(tid);
  const uint64_t due = signals.due;
  // An ignored one may have come from kill.
  const bool failed = (due & ~signals.ignored & (signal_bit(SIGPIPE) | signal_bit(SIGXFSZ))) != 0;
  return failed || (on_socket_ && due == 0 && !was_woken()) ? Outcome::Over : Outcome::Unfinished;
}

}  // namespace stacksnap
