#include "trace/attacher.h"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <set>

#include "core/error.h"
#include "os/inspect.h"
#include "trace/targets.h"

namespace stacksnap {
namespace {

bool is_alive(Pid pid, Tid tid) {
  const auto stat = read_stat(pid, tid);
  return stat && !stat->dead();
}

size_t known_threads(const Process& process) {
  return std::ranges::count_if(process.threads, [](const auto& thread) { return !thread->ended; });
}

// The directory has a link for each thread, and two more.
bool thread_count_differs(const Process& process) {
  struct stat tasks {};
  return stat(proc_path(process.pid, "task").c_str(), &tasks) != 0 ||
         tasks.st_nlink != process.threads.size() + 2;
}

}  // namespace

Attacher::Attacher(const Plan& plan, Roster& roster, Recorder& recorder, Stops& stops)
    : plan_(plan), roster_(roster), recorder_(recorder), stops_(stops) {}

// Returns errno if a live thread is refused.
int Attacher::take_in(Process& process, Tid tid, Listing& listing) {
  if (tid == process.pid && !is_alive(tid, tid)) return 0;
  bool held = process.attachment == Attachment::Stay;
  if (held) {
    // A thread that the kernel attached for us comes in by its first stop.
    if (!process.attaching && tracer_of(tid) == gettid()) return 0;
    const int error = stops_.seize(process, tid, ptrace::Reports::Births);
    // Such a latecomer can still be peeked.
    held = error != EDEADLK;
    if (error != 0 && held) {
      return tracer_of(tid) == gettid() || !is_alive(process.pid, tid) ? 0 : error;
    }
  }
  Thread* thread = roster_.find(tid);
  if (thread == nullptr) thread = &roster_.add(process, tid);
  thread->attached = held;
  listing.grew = true;
  return 0;
}

Attacher::Listing Attacher::list_threads(Process& process) {
  Listing listing;
  size_t taken = 0;
  for (const Tid tid : list_ids(proc_path(process.pid, "task"))) {
    // By an exec, a thread that we do not hold may have taken the leader's id.
    const bool usurped =
        tid == process.pid && process.attachment == Attachment::Stay && tracer_of(tid) != gettid();
    if (roster_.find(tid) != nullptr && !usurped) continue;
    if (const int error = take_in(process, tid, listing)) {
      listing.refused = tid;
      listing.error = error;
      if (known_threads(process) == 0) break;
    }
    if (++taken % 64 == 0) stops_.serve();
  }
  return listing;
}

Process& Attacher::attach(Pid pid, bool launching) {
  const std::vector<Tid> tids = list_ids(proc_path(pid, "task"));
  const auto live = std::ranges::find_if(tids, [&](Tid tid) { return is_alive(pid, tid); });
  const Tid first = live == tids.end() ? pid : *live;
  // This takes the same rights as attaching does. A thread that has just gone proves nothing.
  if (!Fd::open(proc_path(first, "mem")) && (errno == EACCES || errno == EPERM) &&
      is_alive(pid, first)) {
    throw Error(explain_refusal(pid, first, EPERM));
  }

  Attachment attachment = plan_.attachment;
  if (const Tid tracer = attachment == Attachment::Never ? 0 : tracer_of(first)) {
    if (!plan_.beside_tracers) throw Error(explain_refusal(pid, first, EPERM));
    attachment = Attachment::Never;
    recorder_.note(fmt::format(
        "process {} is traced by {}, so it is read as with --no-stop: a running thread shows no "
        "stack",
        describe_process(pid), describe_process(process_of(tracer))));
  }

  Process& process = roster_.add_process(pid, attachment);
  process.started = read_stat(pid, pid).value_or(Stat()).started;
  process.launching = launching && attachment == Attachment::Stay;
  if (!launching) {
    process.program(first).reread(first);
    process.program(first).assume_grown();
  }
  stops_.stays_with(process);

  // A thread that we hold reports those it makes, so this ends when a pass finds no other.
  process.attaching = true;
  Listing listing;
  // An exec makes threads come and go under us, and a dying one is refused as a forbidden one is.
  constexpr int kMostFailures = 20;
  for (int failures = 0; failures < kMostFailures;) {
    listing = list_threads(process);
    const bool failed = listing.error != 0 || has_ended(pid);
    failures += failed ? 1 : 0;
    if (failed || known_threads(process) == 0) {
      stops_.wait(Clock::now() + std::chrono::microseconds(100));
    } else if (!listing.grew || process.attachment != Attachment::Stay) {
      break;
    }
  }
  process.attaching = false;

  if (known_threads(process) == 0) {
    throw Error(explain_refusal(pid, listing.error != 0 ? listing.refused : pid,
                                listing.error != 0 ? listing.error : ESRCH));
  }
  if (listing.error != 0) {
    recorder_.note(fmt::format("thread {} is not sampled: {}", listing.refused,
                               explain_refusal(pid, listing.refused, listing.error)));
  }
  return process;
}

void Attacher::attach_descendants(uint64_t since) {
  std::set<Pid> tried;
  // A child may fork before we get to it.
  for (bool grew = true; std::exchange(grew, false);) {
    std::vector<Pid> roots;
    for (const auto& process : roster_.processes()) roots.push_back(process->pid);
    for (const Pid pid : descendants_of(roots)) {
      const auto stat = read_stat(pid, pid);
      if (!stat || stat->started < since || !tried.insert(pid).second) continue;
      if (tracer_of(pid) == gettid()) continue;
      try {
        grew = attach(resolve_target(pid)).attachment == Attachment::Stay || grew;
      } catch (const Error& error) {
        if (is_alive(pid, pid)) recorder_.note(error.what());
      }
    }
  }
}

void Attacher::refresh(uint64_t round) {
  for (size_t i = 0; i < roster_.processes().size(); ++i) {
    Process& process = *roster_.processes()[i];
    // A clone that was under way as we seized its caller is not reported.
    const bool unreported = process.attachment != Attachment::Stay ||
                            (process.started != 0 && std::has_single_bit(round));
    if (!process.relist && !(unreported && thread_count_differs(process))) continue;
    roster_.listed(process);
    // Its id may be another's by now.
    const auto stat = read_stat(process.pid, process.pid);
    if (!stat || (process.started != 0 && stat->started != process.started)) continue;
    const bool refused = list_threads(process).error != 0;
    // In the middle of an exec, a process may show no live thread.
    process.relist = !refused && known_threads(process) == 0 && !has_ended(process.pid);
  }
}

void Attacher::drop_dead() {
  for (const auto& process : roster_.processes()) {
    if (process->attachment == Attachment::Stay) continue;
    for (const auto& thread : process->threads) {
      if (thread->attached || is_alive(process->pid, thread->tid)) break;
      roster_.vanished(*thread);
    }
  }
}

}  // namespace stacksnap
