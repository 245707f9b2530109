#include "os/procfs.h"

#include <dirent.h>
#include <fmt/core.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

#include "core/text.h"
#include "os/fd.h"

namespace stacksnap {

std::string proc_path(Tid id, std::string_view name) {
  return fmt::format("/proc/{}/{}", id, name);
}

std::string task_path(Pid pid, Tid tid, std::string_view name) {
  return fmt::format("/proc/{}/task/{}/{}", pid, tid, name);
}

std::string descriptor_path(Tid tid, int number) {
  return fmt::format("/proc/{}/fd/{}", tid, number);
}

std::string descriptor_info_path(Tid tid, int number) {
  return fmt::format("/proc/{}/fdinfo/{}", tid, number);
}

std::vector<Pid> list_children(Pid pid, Tid tid) {
  const std::string list = read_file(task_path(pid, tid, "children")).value_or("");
  std::vector<Pid> children;
  for (std::string_view rest = list; const auto child = parse_number<Pid>(take_word(rest));) {
    children.push_back(*child);
  }
  return children;
}

bool has_children(Pid pid, Tid tid) {
  uint8_t first = 0;
  return Fd::open(task_path(pid, tid, "children")).read_at(0, {&first, 1}) == 1;
}

void visit_ids(const std::string& directory, const std::function<bool(int)>& visit) {
  const Fd entries = Fd::open(directory, O_RDONLY | O_DIRECTORY);
  // readdir would fetch a thousand at a time, which in /proc takes milliseconds.
  alignas(dirent64) char buffer[2048];
  for (long size = 0; (size = syscall(SYS_getdents64, entries.get(), buffer, sizeof buffer)) > 0;) {
    for (long at = 0; at < size; at += reinterpret_cast<dirent64*>(buffer + at)->d_reclen) {
      const auto id = parse_number<int>(buffer + at + offsetof(dirent64, d_name));
      if (id && !visit(*id)) return;
    }
  }
}

std::vector<int> list_ids(const std::string& directory) {
  std::vector<int> ids;
  visit_ids(directory, [&](int id) {
    ids.push_back(id);
    return true;
  });
  return ids;
}

State Stat::state() const {
  switch (letter) {
    case 'R':
      return State::Running;
    case 'D':
      return State::Uninterruptible;
    case 'T':
    case 't':
      return State::Stopped;
    default:
      return State::Sleeping;
  }
}

std::optional<Stat> parse_stat(std::string_view text) {
  // The name may hold anything, brackets too, but no later field does.
  const size_t open = text.find('(');
  const size_t close = text.rfind(')');
  if (close == std::string_view::npos || open > close) return std::nullopt;
  Stat stat;
  stat.name = text.substr(open + 1, close - open - 1);
  text.remove_prefix(close + 1);

  // Numbered as in proc(5).
  std::array<std::string_view, 40> fields;
  for (size_t i = 3; i < fields.size(); ++i) fields[i] = take_word(text);
  if (fields.back().empty()) return std::nullopt;
  stat.letter = fields[3][0];
  stat.parent = parse_number<Pid>(fields[4]).value_or(0);
  stat.group = parse_number<Pid>(fields[5]).value_or(0);
  stat.session = parse_number<Pid>(fields[6]).value_or(0);
  stat.reaped_faults = parse_number<uint64_t>(fields[11]).value_or(0);
  stat.flags = parse_number<uint64_t>(fields[9]).value_or(0);
  stat.minor_faults = parse_number<uint64_t>(fields[10]).value_or(0);
  stat.major_faults = parse_number<uint64_t>(fields[12]).value_or(0);
  stat.system_ticks = parse_number<uint64_t>(fields[15]).value_or(0);
  stat.cpu_ticks = parse_number<uint64_t>(fields[14]).value_or(0) + stat.system_ticks;
  stat.threads = parse_number<int>(fields[20]).value_or(0);
  stat.started = parse_number<uint64_t>(fields[22]).value_or(0);
  stat.stack_top = parse_number<Address>(fields[28]).value_or(0);
  stat.exit_signal = parse_number<int>(fields[38]).value_or(0);
  stat.cpu = parse_number<int>(fields[39]).value_or(0);
  return stat;
}

std::optional<Stat> read_stat(Pid pid, Tid tid) {
  const auto text = read_file(task_path(pid, tid, "stat"));
  return text ? parse_stat(*text) : std::nullopt;
}

std::optional<Schedstat> parse_schedstat(std::string_view text) {
  const auto ran = parse_number<uint64_t>(take_word(text));
  const auto queued = parse_number<uint64_t>(take_word(text));
  const auto turns = parse_number<uint64_t>(take_word(text));
  if (!ran || !queued || !turns) return std::nullopt;
  return Schedstat{*ran, *queued, *turns};
}

std::optional<SyscallInfo> parse_syscall(std::string_view text) {
  const std::string_view first = take_word(text);
  if (first == "running") return SyscallInfo{.running = true};
  const auto number = parse_number<long>(first);
  if (!number) return std::nullopt;

  bool whole = true;
  const auto next = [&] {
    const auto value = parse_number<uint64_t>(take_word(text), 16);
    whole = whole && value;
    return value.value_or(0);
  };
  SyscallInfo where;
  if (*number >= 0) {
    where.call = Call{.number = *number};
    for (uint64_t& arg : where.call->args) arg = next();
  }
  where.sp = next();
  where.pc = next();
  return whole ? std::optional(where) : std::nullopt;
}

std::optional<SyscallInfo> read_syscall(Pid pid, Tid tid) {
  return parse_syscall(read_file(task_path(pid, tid, "syscall")).value_or(""));
}

std::string read_status(Tid tid) { return read_file(proc_path(tid, "status")).value_or(""); }

std::string_view status_field(std::string_view text, std::string_view key) {
  while (!text.empty()) {
    const std::string_view line = take_until(text, '\n');
    if (line.starts_with(key) && line.substr(key.size()).starts_with(':')) {
      return trim(line.substr(key.size() + 1));
    }
  }
  return {};
}

std::optional<uint64_t> status_number(std::string_view text, std::string_view key, int base) {
  std::string_view value = status_field(text, key);
  return parse_number<uint64_t>(take_word(value), base);
}

Switches parse_switches(std::string_view status) {
  return {status_number(status, "voluntary_ctxt_switches").value_or(0),
          status_number(status, "nonvoluntary_ctxt_switches").value_or(0)};
}

std::string read_command(Tid id) {
  std::string command = read_file(proc_path(id, "cmdline")).value_or("");
  std::replace(command.begin(), command.end(), '\0', ' ');
  return std::string(trim(command));
}

}  // namespace stacksnap
