// The small files of /proc: their names, and their contents as values.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/registers.h"
#include "core/snapshot.h"

namespace stacksnap {

// /proc/ID/NAME, which works with a thread's id too.
std::string proc_path(Tid id, std::string_view name);
// /proc/PID/task/TID/NAME, whose `stat` does not add up every thread.
std::string task_path(Pid pid, Tid tid, std::string_view name);

// /proc/TID/fd/N and /proc/TID/fdinfo/N.
std::string descriptor_path(Tid tid, int number);
std::string descriptor_info_path(Tid tid, int number);

// The children that one thread has made.
std::vector<Pid> list_children(Pid pid, Tid tid);
bool has_children(Pid pid, Tid tid);

// The entries of a directory that are numbers. The first reads them as it goes, and ends when
// `visit` returns false.
void visit_ids(const std::string& directory, const std::function<bool(int)>& visit);
std::vector<int> list_ids(const std::string& directory);

struct Stat {
  // Of `flags`: PF_EXITING, PF_FORKNOEXEC and PF_SIGNALED in the kernel's sched.h.
  static constexpr uint64_t kExiting = 0x4;
  static constexpr uint64_t kForkedWithoutExec = 0x40;
  static constexpr uint64_t kKilled = 0x400;  // and it may be dumping core

  std::string name;
  char letter = '?';  // R, S, D, T, t, Z...
  Pid parent = 0;
  Pid group = 0;
  Pid session = 0;
  uint64_t flags = 0;
  uint64_t reaped_faults = 0;  // of the children that it has waited for
  uint64_t minor_faults = 0;
  uint64_t major_faults = 0;
  uint64_t cpu_ticks = 0;
  uint64_t system_ticks = 0;  // of those
  int threads = 0;
  uint64_t started = 0;   // in clock ticks since boot
  Address stack_top = 0;  // of the main thread
  int exit_signal = 0;    // -1 for a thread other than the main one
  int cpu = 0;

  bool dead() const { return letter == 'Z' || letter == 'X'; }
  State state() const;
};
std::optional<Stat> parse_stat(std::string_view text);
std::optional<Stat> read_stat(Pid pid, Tid tid);

// From `schedstat`. It changes whenever the thread is put on a CPU or taken off one.
struct Schedstat {
  uint64_t ran_ns = 0;
  uint64_t queued_ns = 0;
  uint64_t turns = 0;

  bool operator==(const Schedstat&) const = default;
};
std::optional<Schedstat> parse_schedstat(std::string_view text);

// From `syscall`.
struct SyscallInfo {
  bool running = false;
  std::optional<Call> call;  // none in a page fault, or in a stop outside a call
  Address sp = 0;            // 0 for a zombie
  Address pc = 0;
};
std::optional<SyscallInfo> parse_syscall(std::string_view text);
std::optional<SyscallInfo> read_syscall(Pid pid, Tid tid);

// /proc/TID/status; empty if it cannot be read.
std::string read_status(Tid tid);
// The value of "Key:" in `status` and its like, trimmed; empty if there is none.
std::string_view status_field(std::string_view text, std::string_view key);
// The number that the value starts with.
std::optional<uint64_t> status_number(std::string_view text, std::string_view key, int base = 10);

// How often a thread has left a CPU, from `status`.
struct Switches {
  uint64_t voluntary = 0;
  uint64_t forced = 0;

  uint64_t all() const { return voluntary + forced; }
};
Switches parse_switches(std::string_view status);

// The command line with spaces between the arguments, or the title that replaced it.
std::string read_command(Tid id);

}  // namespace stacksnap
