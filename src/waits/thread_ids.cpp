#include "waits/thread_ids.h"

#include "core/text.h"
#include "os/fd.h"
#include "os/procfs.h"

namespace stacksnap {
namespace {

constexpr size_t kMostRemembered = 1 << 16;

std::string namespace_of(Pid pid) { return read_link(proc_path(pid, "ns/pid")).value_or(""); }

}  // namespace

std::optional<KnownThread> look_up_thread(Tid tid) {
  const auto status = read_file(proc_path(tid, "status"));
  if (!status) return std::nullopt;
  const std::string_view state = status_field(*status, "State");
  KnownThread thread{.tid = tid,
                     .pid = static_cast<Pid>(status_number(*status, "Tgid").value_or(0)),
                     .name = std::string(status_field(*status, "Name")),
                     .exited = state.starts_with('Z') || state.starts_with('X'),
                     .threads = status_number(*status, "Threads").value_or(0)};
  // Its id in each namespace, from ours inwards.
  std::string_view ids = status_field(*status, "NSpid");
  take_word(ids);
  while (const auto id = parse_number<Tid>(take_word(ids))) thread.ids.push_back(*id);
  return thread;
}

bool ThreadIds::contained(Pid pid) {
  std::optional<bool>& known = processes_[pid].contained;
  if (!known) known = !look_up_thread(pid).value_or(KnownThread{}).ids.empty();
  return *known;
}

void ThreadIds::list(Pid pid, const std::string& space) {
  if (std::exchange(processes_[pid].listed, true)) return;
  if (outer_.size() > kMostRemembered) outer_.clear();
  for (const Tid tid : list_ids(proc_path(pid, "task"))) {
    if (const auto thread = look_up_thread(tid)) outer_[{space, thread->inner()}] = tid;
  }
}

std::optional<KnownThread> ThreadIds::find(Pid viewer, Tid inner) {
  if (!contained(viewer)) return look_up_thread(inner);

  const std::string space = namespace_of(viewer);
  const auto recall = [&]() -> std::optional<KnownThread> {
    const auto entry = outer_.find({space, inner});
    if (entry == outer_.end()) return std::nullopt;
    auto thread = look_up_thread(entry->second);
    if (!thread || thread->inner() != inner) return std::nullopt;
    return thread->pid == viewer || namespace_of(thread->pid) == space ? thread : std::nullopt;
  };
  if (auto thread = recall()) return thread;
  list(viewer, space);
  if (auto thread = recall()) return thread;
  if (space.empty() || std::exchange(processes_[viewer].neighbours_listed, true)) {
    return std::nullopt;
  }
  for (const Pid pid : list_ids("/proc")) {
    if (namespace_of(pid) == space) list(pid, space);
  }
  return recall();
}

}  // namespace stacksnap
