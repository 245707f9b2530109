#include "stops/attacher.h"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <set>

#include "core/error.h"
#include "os/background.h"
#include "os/inspect.h"
#include "os/kernel.h"
#include "targets/refusal.h"
#include "targets/selection.h"

namespace stacksnap {
namespace {

using namespace std::chrono_literals;

bool has_threads(const Process& process) {
  return !std::ranges::all_of(process.threads, &Thread::ended);
}

// The directory has a link for each thread, and two more.
bool thread_count_differs(const Process& process) {
  struct stat tasks {};
  return stat(proc_path(process.pid, "task").c_str(), &tasks) != 0 ||
         tasks.st_nlink != process.threads.size() + 2;
}

// Among its first few. Whoever holds or awaits a lock in the kernel for long is in this state.
bool has_uninterruptible_thread(Pid pid) {
  bool found = false;
  int left = 32;
  visit_ids(proc_path(pid, "task"), [&](Tid tid) {
    found = read_stat(pid, tid).value_or(Stat()).letter == 'D';
    return !found && --left > 0;
  });
  return found;
}

}  // namespace

Attacher::Attacher(const Plan& plan, Roster& roster, Stops& stops, Warnings& warnings, Serve serve)
    : plan_(plan),
      roster_(roster),
      stops_(stops),
      tracees_(stops.tracees()),
      warnings_(warnings),
      serve_(std::move(serve)) {}

// Returns errno if a live thread is refused.
int Attacher::take_in(Process& process, Tid tid, Pass& pass) {
  if (tid == process.pid && !is_alive(tid, tid)) return 0;
  const bool seizes = process.attachment == Attachment::Stay;
  const int error = seizes ? Tracees::seize(tid, ptrace::Reports::Births) : 0;
  // A thread that the kernel attached for us comes in by its first stop.
  if (error != 0 && error != EBUSY) {
    return tracer_of(tid) == gettid() || !is_alive(process.pid, tid) ? 0 : error;
  }
  Thread* thread = roster_.find(tid);
  pass.grew = pass.grew || thread == nullptr || error == 0;
  if (thread == nullptr) thread = &roster_.add(process, tid);
  if (seizes && error == 0) tracees_.note_seized(*thread);
  // Such a one can still be peeked.
  pass.missed_some = pass.missed_some || error == EBUSY;
  return 0;
}

Attacher::Pass Attacher::list_threads(Process& process) {
  Pass pass;
  visit_ids(proc_path(process.pid, "task"), [&](Tid tid) {
    serve_(0ns);
    const Thread* known = roster_.find(tid);
    // By an exec, a thread that we do not hold may have taken the leader's id.
    const bool unseized =
        known != nullptr && process.attachment == Attachment::Stay &&
        (tid == process.pid ? tracer_of(tid) != gettid() : !tracees_.attached(*known));
    const int error = known == nullptr || unseized ? take_in(process, tid, pass) : 0;
    if (error != 0) std::tie(pass.refused, pass.error) = std::pair(tid, error);
    return error == 0 || has_threads(process);
  });
  has_unseized_[process] = pass.missed_some;
  return pass;
}

Attachment Attacher::attachment_for(Pid pid, Tid live, Attachment wanted) {
  // This takes the same rights as attaching does. A thread that has just gone proves nothing.
  if (!Fd::open(proc_path(live, "mem")) && (errno == EACCES || errno == EPERM) &&
      is_alive(pid, live)) {
    throw Error(explain_refusal(pid, live, EPERM));
  }
  // An ignored signal would cut a transfer short, and could not be told from a real one.
  if (wanted == Attachment::Stay && is_gvisor()) {
    wanted = Attachment::Briefly;
    warnings_.add(
        "gVisor does not show which signals a process ignores, and staying attached could lose "
        "data, so --stay-attached has no effect");
  }
  Tid tracer = wanted == Attachment::Never ? 0 : tracer_of(live);
  for (const Time end = Clock::now() + 200ms; is_stacksnap(tracer) && Clock::now() < end;
       tracer = tracer_of(live))
    serve_(100us);
  if (tracer == 0) return wanted;
  if (!plan_.beside_tracers) throw Error(explain_refusal(pid, live, EPERM));
  warnings_.add(
      fmt::format("process {} is traced by {}, so it is read as with --no-stop: a running thread "
                  "shows no stack; as root, --perf shows it",
                  describe_process(pid), describe_process(process_of(tracer))));
  return Attachment::Never;
}

void Attacher::load_program(Process& process, Tid live) {
  Program& program = process.program(live);
  program.code().assume_grown();
  if (has_uninterruptible_thread(process.pid)) program.try_memory();
  for (const Time end = Clock::now() + 300ms; program.memory_is_locked(); serve_(200us)) {
    if (Clock::now() < end) continue;
    warnings_.add(fmt::format(
        "the memory of process {} is locked by a thread that is stuck in the kernel, as on a mount "
        "that does not answer, so its stacks cannot be read; see /proc/{}/task/*/stack",
        describe_process(process.pid), process.pid));
    return;
  }
  program.code().reread(live);
  // The first round needs to know what is mapped now, and whether there is an interpreter.
  while (program.code().awaits_first_listing()) serve_(200us);
}

Process& Attacher::attach(Pid pid, Attachment wanted, bool launching) {
  const Tid live = live_thread(pid);
  Process& process = roster_.add_process(pid, attachment_for(pid, live, wanted));
  process.started = read_stat(pid, pid).value_or(Stat()).started;
  process.followed = plan_.follows;
  process.launching = launching && process.attachment == Attachment::Stay;
  if (!launching) load_program(process, live);
  stops_.restraint().may_stay(process);

  // A thread that we hold reports those it makes, so this ends when a pass finds no other.
  Pass pass;
  // An exec makes threads come and go under us, and a dying one is refused as a forbidden one is.
  constexpr int kMostFailures = 20;
  for (int failures = 0; failures < kMostFailures;) {
    pass = list_threads(process);
    const bool failed = pass.error != 0 || pass.missed_some || has_ended(pid);
    failures += failed ? 1 : 0;
    if (failed || !has_threads(process)) {
      serve_(100us);
    } else if (!pass.grew || process.attachment != Attachment::Stay) {
      break;
    }
  }

  if (!has_threads(process)) {
    throw Error(explain_refusal(pid, pass.error != 0 ? pass.refused : pid,
                                pass.error != 0 ? pass.error : ESRCH));
  }
  if (pass.error != 0) {
    warnings_.add(fmt::format("thread {} is not sampled: {}", pass.refused,
                              explain_refusal(pid, pass.refused, pass.error)));
  }
  return process;
}

// One that was born meanwhile may have been let go already.
bool Attacher::has(Pid pid) const {
  const Process* known = roster_.find_process(pid);
  return tracer_of(pid) == gettid() || (known != nullptr && has_threads(*known));
}

void Attacher::attach_briefly(Pid pid) {
  serve_(0ns);
  if (has(pid)) return;
  try {
    const bool never = plan_.attachment == Attachment::Never;
    attach(resolve_target(pid), never ? Attachment::Never : Attachment::Briefly, false).followed =
        false;
  } catch (const Error&) {
    if (!has_ended(pid)) throw;
  }
}

void Attacher::attach_descendants(uint64_t since) {
  std::set<Pid> tried;
  // A child may fork before we get to it.
  for (bool grew = true; std::exchange(grew, false);) {
    std::vector<Pid> roots;
    for (const auto& process : roster_.processes()) {
      const bool only_found = plan_.searches() && !process->followed;
      if (since == 0 || !only_found) roots.push_back(process->pid);
    }
    const auto found = run_in_background([roots] { return descendants_of(roots); });
    while (!is_done(found)) serve_(200us);
    for (const Pid pid : found.get()) {
      serve_(0ns);
      const auto stat = read_stat(pid, pid);
      if (!stat || stat->started < since || !tried.insert(pid).second) continue;
      if (has(pid)) continue;
      try {
        grew = attach(resolve_target(pid)).attachment == Attachment::Stay || grew;
      } catch (const Error& error) {
        if (is_alive(pid, pid)) warnings_.add(error.what());
      }
    }
  }
}

void Attacher::refresh(uint64_t round, bool knows_births) {
  const bool thorough = std::has_single_bit(round);
  for (size_t i = 0; i < roster_.processes().size(); ++i) {
    Process& process = *roster_.processes()[i];
    // A clone that was under way as we seized its caller is not reported.
    const bool unreported = (process.attachment != Attachment::Stay && !knows_births) ||
                            (process.started != 0 && thorough);
    if (!process.threads_unsure && !unreported) continue;
    serve_(0ns);
    const bool incomplete = thorough && has_unseized_[process];
    if (!process.threads_unsure && !incomplete && !thread_count_differs(process)) continue;
    roster_.note_threads_sure(process);
    // Its id may be another's by now.
    const auto stat = read_stat(process.pid, process.pid);
    if (!stat || (process.started != 0 && stat->started != process.started)) continue;
    const bool refused = list_threads(process).error != 0;
    // In the middle of an exec, a process may show no live thread.
    process.threads_unsure = !refused && !has_threads(process) && !has_ended(process.pid);
  }
}

void Attacher::drop_dead() {
  for (size_t i = 0; i < roster_.processes().size(); ++i) {
    const Process& process = *roster_.processes()[i];
    if (process.attachment == Attachment::Stay) continue;
    serve_(0ns);
    for (const auto& thread : process.threads) {
      if (tracees_.attached(*thread) || is_alive(process.pid, thread->tid())) break;
      tracees_.vanished(*thread);
    }
  }
}

}  // namespace stacksnap
