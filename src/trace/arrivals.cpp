#include "trace/arrivals.h"

#include <fmt/core.h>
#include <unistd.h>

#include "os/inspect.h"

namespace stacksnap {

Thread* adopt(Roster& roster, Tid tid) {
  const std::string status = read_status(tid);
  const auto pid = static_cast<Pid>(status_number(status, "Tgid").value_or(0));
  if (pid == 0 || status_number(status, "TracerPid") != static_cast<uint64_t>(gettid())) {
    return nullptr;
  }
  Process* process = pid == tid ? nullptr : roster.find_process(pid);
  if (process == nullptr) process = &roster.add_process(pid, Attachment::Stay);
  Thread& thread = roster.add(*process, tid);
  thread.attached = true;
  thread.ran_at = Clock::now();
  thread.life.born();
  return &thread;
}

Thread* after_exec(Roster& roster, Recorder& recorder, const Event& event) {
  Thread* thread = roster.find(event.other);
  if (thread == nullptr) thread = roster.find(event.tid);
  Process* known = roster.find_process(event.tid);
  if (thread == nullptr)
    thread = known != nullptr ? &roster.add(*known, event.tid) : adopt(roster, event.tid);
  if (thread == nullptr) return nullptr;

  Process& process = *thread->process;
  for (const auto& other : process.threads) {
    if (other.get() != thread) roster.remove(*other);
  }
  if (thread->tid != event.tid) roster.renumber(*thread, event.tid);
  thread->extent = {};
  thread->skid = {};
  thread->rewinder = {};
  thread->spared = false;
  thread->reports_exit = false;
  process.launching = false;
  process.named_round = 0;
  process.loaded = std::make_unique<Program>(process.pid, event.tid);
  process.exits_reported = false;
  if (const auto stat = thread->name.empty() ? std::nullopt : thread->read_stat()) {
    thread->name = stat->name;
  }
  thread->judged = false;
  if (geteuid() != 0 && lost_privilege(process.pid)) {
    recorder.note(fmt::format(
        "{} is set-user-ID or set-group-ID, and under a tracer it runs without that privilege; "
        "use --no-follow, or run stacksnap as root",
        read_link(proc_path(process.pid, "exe")).value_or("a program")));
  }
  return thread;
}

}  // namespace stacksnap
