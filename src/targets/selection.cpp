#include "targets/selection.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <set>

#include "core/error.h"
#include "os/fd.h"
#include "os/front.h"
#include "os/inspect.h"
#include "os/procfs.h"
#include "targets/refusal.h"

namespace stacksnap {
namespace {

constexpr uint64_t kKernelThread = 0x200000;

// The pipes that are a process's standard streams.
std::set<std::string> stream_pipes(Pid pid, std::initializer_list<int> streams) {
  std::set<std::string> pipes;
  for (const int fd : streams) {
    const auto name = read_link(descriptor_path(pid, fd));
    if (name && name->starts_with("pipe:")) pipes.insert(*name);
  }
  return pipes;
}

// Those of our group alone, which saves a look at every process.
std::set<Pid> our_pipeline(std::vector<Pid> candidates) {
  std::erase_if(candidates, [](Pid pid) { return getpgid(pid) != Front::group(); });
  return joined_to_us(candidates);
}

}  // namespace

std::set<Pid> joined_to_us(const std::vector<Pid>& candidates) {
  std::set<Pid> members{Front::pid(), getpid()};
  const auto follow = [&](int our_end, int their_end) {
    std::set<std::string> pipes = stream_pipes(getpid(), {our_end});
    for (bool grew = !pipes.empty(); std::exchange(grew, false);) {
      for (const Pid pid : candidates) {
        if (members.contains(pid)) continue;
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

std::set<Pid> our_ancestors() {
  std::set<Pid> ancestors;
  for (Pid pid = getppid(); pid != 0 && ancestors.insert(pid).second;) {
    pid = read_stat(pid, pid).value_or(Stat()).parent;
  }
  return ancestors;
}

bool is_kernel_thread(const Stat& stat) { return (stat.flags & kKernelThread) != 0; }

bool is_alive(Pid pid, Tid tid) {
  const auto stat = read_stat(pid, tid);
  return stat && !stat->dead();
}

Tid live_thread(Pid pid) {
  Tid live = pid;
  if (is_alive(pid, pid)) return live;
  visit_ids(proc_path(pid, "task"), [&](Tid tid) { return !is_alive(pid, live = tid); });
  return live;
}

bool has_ended(Pid pid) {
  const auto stat = read_stat(pid, pid);
  return !stat || (stat->dead() && stat->threads <= 1);
}

Pid resolve_target(Tid id) {
  const Pid pid = process_of(id);
  const auto stat = read_stat(pid, pid);
  if (!stat) throw Error(fmt::format("no such process: {}; find its id with pgrep or ps", id));

  const std::string who = describe_process(pid);
  if (pid == getpid() || pid == Front::pid()) {
    throw Error(fmt::format("process {} is stacksnap itself; name another process", pid));
  }
  if (is_kernel_thread(*stat)) {
    throw Error(fmt::format(
        "process {} is a kernel thread, with no user stack; read /proc/{}/stack", who, pid));
  }
  if (has_ended(pid)) {
    throw Error(fmt::format(
        "process {} is a zombie: it has exited, and has no stack; sample its parent, {}, which "
        "has not reaped it",
        who, stat->parent));
  }
  if (is_32_bit(read_file(proc_path(live_thread(pid), "auxv")).value_or(""))) {
    throw Error(
        fmt::format("process {} is a 32-bit program, which stacksnap cannot read; use gdb", who));
  }
  return pid;
}

bool joins_our_pipeline(Pid pid) {
  // The cheap tests come first: the process waits for us.
  static const Pid shell = read_stat(Front::pid(), Front::pid()).value_or(Stat()).parent;
  if (getpgid(pid) != Front::group() || read_stat(pid, pid).value_or(Stat()).parent != shell ||
      stream_pipes(pid, {STDIN_FILENO}).empty()) {
    return false;
  }
  std::vector<Pid> siblings = list_children(shell, shell);
  siblings.push_back(pid);
  return our_pipeline(siblings).contains(pid);
}

bool has_descendants(Pid pid) { return has_children(pid, pid) && !descendants_of({pid}).empty(); }

std::vector<Pid> descendants_of(const std::vector<Pid>& roots) {
  const std::vector<Pid> all = list_ids("/proc");
  std::multimap<Pid, Pid> children;
  for (const Pid pid : all) {
    const auto stat = read_stat(pid, pid);
    if (stat && !is_kernel_thread(*stat)) children.emplace(stat->parent, pid);
  }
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

}  // namespace stacksnap
