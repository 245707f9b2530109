#include "stops/stolen_signals.h"

#include <fmt/core.h>

#include <algorithm>

#include "os/inspect.h"
#include "os/ptrace.h"
#include "targets/refusal.h"

namespace stacksnap {

void StolenSignals::note_signal(Thread& taker, int signal) {
  Process& process = taker.process;
  ProcessState& state = states_[process];
  if (!state.has_transfers || process.threads.size() == 1) return;
  state.signal_at = Clock::now();
  if ((signal_state(taker.tid()).ignored & signal_bit(signal)) == 0) return;
  state.ignored_signal_at = state.signal_at;
  for (const auto& sibling : process.threads) {
    if (sibling.get() == &taker || !sibling->alive() || !is_exposed_(*sibling)) continue;
    if (is_covered_(*sibling) || !sibling->read_syscall().value_or(SyscallInfo()).running) continue;
    // If it is still on its way out of the call, it now stops there.
    ptrace::interrupt(sibling->tid());
    // Each thread is then let go at its next stop, and such signals wake it no more.
    process.attachment = Attachment::Briefly;
    warnings_.add_grave(fmt::format(
        "a transfer in thread {} of process {} may have returned early, woken by an ignored signal "
        "that another thread took; if the program does not try again, data is lost; we no "
        "longer stay attached to it",
        sibling->tid(), describe_process(process.pid)));
  }
}

bool StolenSignals::could_steal(const Thread& thread) {
  constexpr Duration kRemembered = std::chrono::seconds(10);
  const ProcessState& state = states_[thread.process];
  const auto is_exposed = [&](const auto& sibling) {
    return sibling.get() != &thread && sibling->alive() && is_exposed_(*sibling);
  };
  if (!state.has_transfers || std::ranges::none_of(thread.process.threads, is_exposed))
    return false;
  if (state.ignored_signal_at != Time() && Clock::now() - state.ignored_signal_at < kRemembered) {
    return true;
  }
  // A child's end is told to the thread that made it. While we hold that, it wakes another.
  return has_children(thread.process.pid, thread.tid()) &&
         (signal_state(thread.tid()).ignored & signal_bit(SIGCHLD)) != 0;
}

bool StolenSignals::taken_since(const Thread& thread, Time time) {
  return states_[thread.process].signal_at >= time ||
         std::ranges::any_of(thread.process.threads, [&](const auto& sibling) {
           const auto event = sibling.get() != &thread ? next_event(sibling->tid()) : std::nullopt;
           return event && event->kind == Event::Kind::Signal;
         });
}

}  // namespace stacksnap
