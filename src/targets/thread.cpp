#include "targets/thread.h"

#include <algorithm>
#include <cerrno>

#include "os/kernel.h"

namespace stacksnap {
namespace {

// For kernels with no schedstat. These counts move only as a thread leaves a CPU, so one that is
// running gets a value that equals no other.
std::optional<Schedstat> progress_from_status(Pid pid, Tid tid) {
  const auto status = TaskFile("status").read(pid, tid);
  if (!status) return std::nullopt;
  const uint64_t switches = parse_switches(*status).all();
  if (status_field(*status, "State").starts_with('R') || switches == 0) {
    return Schedstat{.turns = static_cast<uint64_t>(Clock::now().time_since_epoch().count())};
  }
  return Schedstat{.turns = switches};
}

}  // namespace

bool Thread::take_names(const std::string& name, const std::string& runtime_name,
                        const std::vector<Pattern>& patterns) {
  if (std::exchange(name_is_judged_, true) && name == name_ && runtime_name == runtime_name_) {
    return false;
  }
  name_ = name;
  runtime_name_ = runtime_name;
  selected_ = patterns.empty() || std::ranges::any_of(patterns, [&](const Pattern& pattern) {
                return pattern.source() == std::to_string(tid_) || pattern.matches(name_) ||
                       (!runtime_name_.empty() && pattern.matches(runtime_name_));
              });
  return true;
}

std::optional<Schedstat> Thread::read_schedstat() {
  const auto text = schedstat_file_.read(process.pid, tid_);
  if (!text && errno == ESRCH) return std::nullopt;
  const auto parsed = text ? parse_schedstat(*text) : std::nullopt;
  if (parsed) ran_ns_ = parsed->ran_ns;
  return parsed && parsed->turns != 0 ? parsed : progress_from_status(process.pid, tid_);
}

std::optional<SyscallInfo> Thread::read_syscall() {
  if (!can_peek()) {
    const auto stat = read_stat();
    return stat && stat->letter == 'R' ? std::optional(SyscallInfo{.running = true}) : std::nullopt;
  }
  const auto text = syscall_file_.read(process.pid, tid_);
  return text ? parse_syscall(*text) : std::nullopt;
}

std::optional<Stat> Thread::read_stat() {
  const auto text = stat_file_.read(process.pid, tid_);
  auto stat = text ? parse_stat(*text) : std::nullopt;
  if (!stat) return stat;
  cpu_ = stat->cpu;
  flags_ = stat->flags;
  in_kernel_ = is_kernel_worker(stat->flags, kernel_release());
  process_faults_ = stat->threads == 1 ? stat->minor_faults + stat->major_faults : 0;
  return stat;
}

std::optional<Switches> Thread::read_switches() {
  const auto text = status_file_.read(process.pid, tid_);
  return text ? std::optional(parse_switches(*text)) : std::nullopt;
}

bool Process::has_new_program(Thread& thread) const {
  if (!loaded || loaded->memory_is_locked()) return false;
  if (loaded->is_unfinished() || !loaded->memory().current()) return true;
  // After a vfork, the memory that we have open is the parent's, and lives on.
  const auto stat = forked_by != 0 && thread.tid() == pid ? thread.read_stat() : std::nullopt;
  return stat && (stat->flags & Stat::kForkedWithoutExec) == 0;
}

Program& Process::program(Tid live_tid) {
  if (!loaded) loaded = std::make_unique<Program>(pid, live_tid);
  return *loaded;
}

}  // namespace stacksnap
