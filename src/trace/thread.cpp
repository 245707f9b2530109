#include "trace/thread.h"

#include <cerrno>

namespace stacksnap {
namespace {

// For kernels with no schedstat. These counts move only as a thread leaves a CPU, so one that is
// running gets a value that equals no other.
std::optional<Progress> progress_from_status(Pid pid, Tid tid) {
  const auto status = TaskFile("status").read(pid, tid);
  if (!status) return std::nullopt;
  const auto voluntary = status_number(*status, "voluntary_ctxt_switches").value_or(0);
  const auto forced = status_number(*status, "nonvoluntary_ctxt_switches").value_or(0);
  if (status_field(*status, "State").starts_with('R') || voluntary + forced == 0) {
    return Progress{.turns = static_cast<uint64_t>(Clock::now().time_since_epoch().count())};
  }
  return Progress{.turns = voluntary + forced};
}

}  // namespace

bool Thread::watched() const { return attached && process->attachment == Attachment::Stay; }

std::optional<Progress> Thread::read_progress() {
  const auto text = schedstat_file.read(process->pid, tid);
  if (!text && errno == ESRCH) return std::nullopt;
  const auto parsed = text ? parse_schedstat(*text) : std::nullopt;
  if (parsed) latest_ran_ns = parsed->ran_ns;
  return parsed && parsed->turns != 0 ? parsed : progress_from_status(process->pid, tid);
}

std::optional<Whereabouts> Thread::read_whereabouts() {
  const auto text = syscall_file.read(process->pid, tid);
  const auto where = text ? parse_syscall(*text) : std::nullopt;
  // Most threads are never seen to run, and descriptors may be too few for two each.
  if (ran_at == Time()) syscall_file.close();
  return where;
}

std::optional<Stat> Thread::read_stat() {
  const auto text = stat_file.read(process->pid, tid);
  auto stat = text ? parse_stat(*text) : std::nullopt;
  constexpr uint64_t kIoWorker = 0x10;
  if (stat) cpu = stat->cpu;
  if (stat) in_kernel = (stat->flags & kIoWorker) != 0;
  return stat;
}

std::optional<uint64_t> Thread::read_preemptions() {
  const auto text = status_file.read(process->pid, tid);
  return text ? status_number(*text, "nonvoluntary_ctxt_switches") : std::nullopt;
}

void Thread::note_progress(const Progress& now, Time time) {
  if (looked_at != Time() && now.ran_ns != 0) {
    const auto ran = static_cast<double>(now.ran_ns - progress.ran_ns);
    const auto queued = static_cast<double>(now.queued_ns - progress.queued_ns);
    const auto passed = static_cast<double>((time - looked_at).count()) + 1;
    constexpr double kMemoryNs = 200e6;
    busy += ((ran + queued) / passed - busy) * std::min(passed / kMemoryNs, 1.0);
    // The kernel adds these up only at a tick or a switch, so no change says nothing.
    if (ran + queued > 0) queueing = queueing / 2 + queued - ran;
    // We ourselves take it off its CPU up to four times in a round.
    const auto turns = static_cast<double>(now.turns - progress.turns);
    constexpr double kShortTurnNs = 300e3;
    if (turns > 6 && ran < turns * kShortTurnNs) skid.seen_switching_often();
  }
  if (looked_at != Time() && now != progress) ran_at = time;
  progress = now;
  looked_at = time;
}

Program& Process::program(Tid live_tid) {
  if (!loaded) loaded = std::make_unique<Program>(pid, live_tid);
  return *loaded;
}

}  // namespace stacksnap
