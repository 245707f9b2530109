#include "stops/restraint.h"

#include <fmt/core.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cerrno>
#include <csignal>

#include "os/inspect.h"
#include "targets/refusal.h"

namespace stacksnap {

bool Restraint::may_stay(Process& process) {
  if (process.attachment != Attachment::Stay) return false;
  if (process.loaded && process.loaded->checks_for_leaks()) {
    process.attachment = Attachment::Briefly;
    warnings_.add(
        "we do not stay attached to a process with a sanitizer's leak check, which needs ptrace "
        "itself");
  }
  // We could not repair what an ignored signal does to its calls.
  if (process.loaded && process.loaded->is_32_bit()) {
    process.attachment = Attachment::Briefly;
    warnings_.add("we do not stay attached to a 32-bit program");
  }
  // A child's first stop is the last moment at which it can be left to its parent.
  if (is_left_to_parent(process)) {
    process.attachment = Attachment::Briefly;
    warnings_.add(fmt::format(
        "process {} uses ptrace, and may trace its children, so we do not stay attached to them",
        describe_process(process.forked_by)));
  }
  return process.attachment == Attachment::Stay;
}

bool Restraint::is_left_to_parent(const Process& process) {
  if (process.forked_by == 0) return false;
  std::optional<Time>& until = states_[process].untouchable_until;
  if (!until) {
    const Process* parent = roster_.find_process(process.forked_by);
    const bool traces = parent != nullptr && parent->loaded && parent->loaded->uses_ptrace();
    until = traces ? Clock::now() + std::chrono::milliseconds(100) : Time();
  }
  return *until != Time() && Clock::now() < *until;
}

bool Restraint::may_stay_after(Process& process, const Event& event) {
  // While it is traced, a namespace's init is immune even to its own crash, and would fault for
  // ever.
  constexpr int kFaults[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP};
  if (std::ranges::count(kFaults, event.signal) != 0) {
    std::optional<bool>& init = states_[process].is_init;
    if (!init) init = is_init(process.pid);
    if (init == true && !catches(event.tid, event.signal)) process.attachment = Attachment::Briefly;
  }
  return may_stay(process);
}

bool Restraint::may_stop(Thread& thread) {
  Process& process = thread.process;
  if (process.attachment == Attachment::Never || thread.in_kernel()) return false;
  if (thread.is_dying() || is_left_to_parent(process)) return false;
  const Program& program = process.program(thread.tid());
  if (program.is_32_bit() || program.memory_is_locked() || repairs_.is_unsafe_to_stop(thread)) {
    return false;
  }
  if (!program.checks_for_leaks()) return true;
  return !is_checking_for_leaks(process.pid, process.pid) &&
         (thread.tid() == process.pid || !is_checking_for_leaks(process.pid, thread.tid()));
}

void Restraint::note_signal(const Process& process, int signal, const Call& call) {
  const bool sends =
      call.number == SYS_kill || call.number == SYS_tkill || call.number == SYS_tgkill;
  if (signal != SIGSTOP || !sends || process.forked_by == 0 ||
      process.attachment != Attachment::Stay)
    return;
  warnings_.add(fmt::format(
      "a child of process {} has stopped itself; if it is to be traced by its parent, that fails "
      "while we stay attached, and they may hang; leave out --stay-attached",
      describe_process(process.forked_by)));
}

void Restraint::note_refusal(Thread& thread, int error) {
  const auto stat = error == EPERM ? thread.read_stat() : std::nullopt;
  if (!stat || stat->dead() || std::exchange(states_[thread.process].refusal_said, true)) return;
  warnings_.add(explain_refusal(thread.process.pid, thread.tid(), error));
}

}  // namespace stacksnap
