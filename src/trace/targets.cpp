#include "trace/targets.h"

#include <fmt/core.h>
#include <linux/capability.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <set>

#include "core/error.h"
#include "core/text.h"
#include "os/fd.h"
#include "os/inspect.h"
#include "os/procfs.h"

namespace stacksnap {
namespace {

constexpr uint64_t kKernelThread = 0x200000;

// Whether the real, effective and saved ids on a line of `status` are all `id`.
bool has_only(std::string_view ids, unsigned id) {
  for (int i = 0; i < 3; ++i) {
    if (parse_number<unsigned>(take_word(ids)) != id) return false;
  }
  return true;
}

// The pipes that are a process's standard streams.
std::set<std::string> stream_pipes(Pid pid, std::initializer_list<int> streams) {
  std::set<std::string> pipes;
  for (const int fd : streams) {
    const auto name = read_link(proc_path(pid, fmt::format("fd/{}", fd)));
    if (name && name->starts_with("pipe:")) pipes.insert(*name);
  }
  return pipes;
}

std::map<Pid, Stat> user_processes() {
  std::map<Pid, Stat> all;
  for (const Pid pid : list_ids("/proc")) {
    const auto stat = read_stat(pid, pid);
    if (stat && (stat->flags & kKernelThread) == 0) all.emplace(pid, *stat);
  }
  return all;
}

// Us, and the processes of our group that are joined to us by pipes, however indirectly.
std::set<Pid> our_pipeline(const std::map<Pid, Stat>& all) {
  std::set<Pid> members{getpid()};
  const auto follow = [&](int our_end, int their_end) {
    std::set<std::string> pipes = stream_pipes(getpid(), {our_end});
    for (bool grew = !pipes.empty(); std::exchange(grew, false);) {
      for (const auto& [pid, stat] : all) {
        if (stat.group != getpgrp() || members.contains(pid)) continue;
        const auto theirs = stream_pipes(pid, {their_end});
        if (theirs.empty() || !pipes.contains(*theirs.begin())) continue;
        members.insert(pid);
        pipes.merge(stream_pipes(pid, {our_end}));
        grew = true;
      }
    }
  };
  follow(STDOUT_FILENO, STDIN_FILENO);
  follow(STDIN_FILENO, STDOUT_FILENO);
  return members;
}

}  // namespace

bool has_ended(Pid pid) {
  const auto stat = read_stat(pid, pid);
  return !stat || (stat->dead() && stat->threads <= 1);
}

std::string describe_process(Pid pid) {
  const auto stat = read_stat(pid, pid);
  return stat ? fmt::format("{} ({})", pid, stat->name) : std::to_string(pid);
}

void require_own_proc() {
  if (access("/proc/1", F_OK) != 0 && access("/proc/self", F_OK) != 0) {
    throw Error("/proc is not mounted here; mount it with: mount -t proc proc /proc");
  }
  // NSpid has one id for each namespace from that of /proc down to ours.
  const std::string ours = read_file("/proc/self/status").value_or("");
  std::string_view ids = status_field(ours, "NSpid");
  take_word(ids);
  if (status_number(ours, "Pid") != static_cast<uint64_t>(getpid()) || !trim(ids).empty()) {
    throw Error(
        "/proc belongs to another PID namespace than stacksnap, so its ids name other processes; "
        "use nsenter with both -m and -p, or unshare --mount-proc, or run stacksnap on the host");
  }
}

Pid resolve_target(Tid id) {
  const Pid pid = process_of(id);
  const auto stat = read_stat(pid, pid);
  if (!stat) throw Error(fmt::format("no such process: {}; find its id with pgrep or ps", id));

  const std::string who = describe_process(pid);
  if (pid == getpid()) {
    throw Error(fmt::format("process {} is stacksnap itself; name another process", pid));
  }
  if ((stat->flags & kKernelThread) != 0) {
    throw Error(fmt::format(
        "process {} is a kernel thread, with no user stack; read /proc/{}/stack", who, pid));
  }
  const std::vector<Tid> threads = list_ids(proc_path(pid, "task"));
  if (has_ended(pid)) {
    throw Error(fmt::format(
        "process {} is a zombie: it has exited, and has no stack; sample its parent, {}, which "
        "has not reaped it",
        who, stat->parent));
  }
  if (!threads.empty() && is_32_bit(read_file(proc_path(threads.back(), "auxv")).value_or(""))) {
    throw Error(
        fmt::format("process {} is a 32-bit program, which stacksnap cannot read; use gdb", who));
  }
  return pid;
}

bool joins_our_pipeline(Pid pid) {
  // The cheap tests come first: the process waits for us.
  return getpgid(pid) == getpgrp() && read_stat(pid, pid).value_or(Stat()).parent == getppid() &&
         !stream_pipes(pid, {STDIN_FILENO}).empty() && our_pipeline(user_processes()).contains(pid);
}

bool has_descendants(Pid pid) {
  const bool has_children = !read_file(task_path(pid, pid, "children")).value_or("").empty();
  return has_children && !descendants_of({pid}).empty();
}

std::vector<Pid> descendants_of(const std::vector<Pid>& roots) {
  const std::map<Pid, Stat> all = user_processes();
  std::multimap<Pid, Pid> children;
  for (const auto& [pid, stat] : all) children.emplace(stat.parent, pid);
  std::set<Pid> passed = our_pipeline(all);
  passed.insert(roots.begin(), roots.end());
  std::vector<Pid> found = roots;
  for (size_t i = 0; i < found.size(); ++i) {
    const auto [first, last] = children.equal_range(found[i]);
    for (auto child = first; child != last; ++child) {
      if (passed.insert(child->second).second) found.push_back(child->second);
    }
  }
  found.erase(found.begin(), found.begin() + static_cast<long>(roots.size()));
  return found;
}

std::string explain_refusal(Pid pid, Tid tid, int error) {
  const auto because = [&](std::string_view cause) {
    return fmt::format("cannot attach to process {}: {}", describe_process(pid), cause);
  };
  if (error == ESRCH || error == ENOENT) return because("it has just exited");

  const std::string status = read_status(tid);
  const std::string ours = read_status(getpid());
  const uint64_t our_rights = status_number(ours, "CapEff", 16).value_or(0);
  const bool privileged = (our_rights >> CAP_SYS_PTRACE & 1) != 0;
  const bool same_user = has_only(status_field(status, "Uid"), getuid()) &&
                         has_only(status_field(status, "Gid"), getgid());
  const auto scope =
      parse_number<int>(trim(read_file("/proc/sys/kernel/yama/ptrace_scope").value_or("0")));

  if (const Tid tracer = tracer_of(tid); tracer != 0 && (privileged || same_user)) {
    return because(fmt::format("it is already traced by {}; end that tracer, or use --no-stop",
                               describe_process(process_of(tracer))));
  }
  if (scope == 3) {
    return because("Yama's kernel.yama.ptrace_scope is 3, which forbids ptrace until a reboot");
  }
  if (!privileged && geteuid() == 0) {
    return because(
        "we are root without CAP_SYS_PTRACE, as in a container; add it (docker run --cap-add "
        "SYS_PTRACE), or run stacksnap on the host");
  }
  if (!privileged && !same_user) {
    return because(fmt::format(
        "it belongs to another user or group (uid {}, gid {}); run stacksnap as that user, or "
        "with sudo",
        status_number(status, "Uid").value_or(0), status_number(status, "Gid").value_or(0)));
  }
  // The kernel gives the files of such a process to root.
  struct stat owner {};
  if (!privileged && stat(proc_path(tid, "mem").c_str(), &owner) == 0 && owner.st_uid != getuid()) {
    return because(
        "it is not dumpable (it changed its user, or called prctl to say so); run stacksnap with "
        "sudo");
  }
  if (!privileged && (status_number(status, "CapPrm", 16).value_or(0) & ~our_rights) != 0) {
    return because("it has capabilities that we lack; run stacksnap with sudo");
  }
  if (!privileged && scope > 0) {
    return because(fmt::format(
        "Yama's kernel.yama.ptrace_scope is {}; run stacksnap with sudo{}, or set it to 0 with "
        "sysctl",
        scope.value_or(0), scope == 1 ? ", start the program with stacksnap -- COMMAND" : ""));
  }
  return because(fmt::format(
      "{}; a seccomp filter, AppArmor, SELinux or a user namespace forbids ptrace here; in a "
      "container, add CAP_SYS_PTRACE, or run stacksnap on the host",
      errno_text(error)));
}

}  // namespace stacksnap
