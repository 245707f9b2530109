#include "stops/tracees.h"

#include <fmt/core.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>

#include "os/inspect.h"
#include "os/kernel.h"
#include "targets/refusal.h"

namespace stacksnap {
namespace {

// An exec waits for the other threads' last stops, which only the tracer can end. So where the
// tracer may be waiting for that exec, the only such stop is of a thread that is about to crash.
bool may_stop_at_exit(Tid tid, int signal) {
  if (!exec_blocks_proc()) return true;
  if (!is_crash(signal)) return false;
  const SignalState state = signal_state(tid);
  return ((state.caught | state.ignored) & signal_bit(signal)) == 0;
}

}  // namespace

int Tracees::seize(Tid tid, ptrace::Reports reports) {
  const int error = ptrace::seize(tid, reports);
  return error == EBUSY && tracer_of(tid) == gettid() ? 0 : error;
}

int Tracees::request_stop(Thread& thread, StopRequest& request) {
  Tracee& tracee = tracees_[thread];
  // A seize is given up after a millisecond, which may only have been our own wait for a CPU. And
  // another tracer may have held the thread just then.
  constexpr int kMostTries = 4;
  int error = tracee.attached ? 0 : EBUSY;
  for (int tries = 0; (error == EBUSY || error == EPERM) && tries < kMostTries; ++tries) {
    error = seize(thread.tid(), ptrace::Reports::Exec);
    const Tid rival = error == EPERM ? tracer_of(thread.tid()) : 0;
    if (rival != 0) return is_stacksnap(rival) ? EBUSY : EPERM;
  }
  if (error != 0) return error;
  // An interrupt would end a core dump. Now that we hold the thread, it cannot begin one unseen.
  if (!thread.read_stat() || thread.is_dying()) {
    tracee.attached = true;
    return ESRCH;
  }
  request.local = thread.cpu() == sched_getcpu();
  request.made_at = last_request_at_ = Clock::now();
  tracee.attached = ptrace::interrupt(thread.tid());
  if (!tracee.attached) return ESRCH;
  tracee.life.interrupted(request.state != State::Running);
  tracee.life.owe(request.round);
  pending_stops_ += tracee.request ? 0 : 1;
  tracee.request = request;
  return 0;
}

std::optional<StopRequest> Tracees::take_request(const Thread& thread) {
  const auto request = std::exchange(tracees_[thread].request, std::nullopt);
  pending_stops_ -= request ? 1 : 0;
  return request;
}

void Tracees::resume(Thread& thread, ptrace::Resume how, int signal) {
  Tracee& tracee = tracees_[thread];
  tracee.attached = how != ptrace::Resume::Detach;
  // Only now, so that the end of a thread which has never been stopped costs it no stop either.
  if (!tracee.reports_exit && thread.process.attachment == Attachment::Stay &&
      may_stop_at_exit(thread.tid(), signal)) {
    tracee.reports_exit = ptrace::set_reports(thread.tid(), ptrace::Reports::Exits);
  }
  // Before, since the thread may take our CPU.
  tracee.resumed_at = Clock::now();
  ptrace::resume(thread.tid(), how, signal);
}

Thread* Tracees::adopt(Tid tid) {
  const std::string status = read_status(tid);
  const auto pid = static_cast<Pid>(status_number(status, "Tgid").value_or(0));
  if (pid == 0 || status_number(status, "TracerPid") != static_cast<uint64_t>(gettid())) {
    return nullptr;
  }
  Process* process = pid == tid ? nullptr : roster_.find_process(pid);
  if (process == nullptr) {
    process = &roster_.add_process(pid, Attachment::Stay);
    process->followed = true;
    process->forked_by = static_cast<Pid>(status_number(status, "PPid").value_or(0));
  }
  Thread& thread = roster_.add(*process, tid);
  note_seized(thread);
  life(thread).born();
  return &thread;
}

Thread* Tracees::after_exec(const Event& event) {
  Thread* thread = roster_.find(event.other);
  if (thread == nullptr) thread = roster_.find(event.tid);
  Process* known = roster_.find_process(event.tid);
  if (thread == nullptr) {
    thread = known != nullptr ? &roster_.add(*known, event.tid) : adopt(event.tid);
  }
  if (thread == nullptr) return nullptr;

  Process& process = thread->process;
  for (const auto& other : process.threads) {
    if (other.get() != thread) remove(*other);
  }
  repairs_.forget(*thread);
  roster_.note_exec(*thread, event.tid);
  process.program(event.tid);
  if (geteuid() != 0 && lost_privilege(process.pid)) {
    warnings_.add_grave(fmt::format(
        "{} is set-user-ID or set-group-ID or has capabilities, and runs without that privilege, "
        "since it was traced as it started; {}, or run stacksnap as root",
        read_link(proc_path(process.pid, "exe")).value_or("a program"),
        process.attachment == Attachment::Stay ? "leave out --stay-attached" : "use --no-stop"));
  }
  return thread;
}

void Tracees::remove(Thread& thread) {
  if (thread.ended()) return;
  counts_.lost_exited += life(thread).settle().size();
  take_request(thread);
  repairs_.forget(thread);
  roster_.remove(thread);
}

void Tracees::vanished(Thread& thread) {
  thread.process.threads_unsure = true;
  remove(thread);
}

}  // namespace stacksnap
