// The waits that somebody is to blame for: locks, joins, children and peers.
#include <sys/file.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <set>

#include "core/frame.h"
#include "core/text.h"
#include "os/inspect.h"
#include "os/procfs.h"
#include "waits/wait_reader.h"

namespace stacksnap {
namespace {

constexpr int kWaitForPidfd = 3;  // P_PIDFD

bool maps_c_library(const Mapping& mapping) { return is_c_library(file_name(mapping.path)); }

// Other locks can hold any bytes beside their futex word, but they are not the C library's code.
bool made_by_c_library(const SleepingCall& call, const AddressSpace& space) {
  const Mapping* code = space.find(call.pc - 1);
  if (code == nullptr || call.site.wrapper) return false;
  return maps_c_library(*code) ||
         std::ranges::none_of(space.mappings, maps_c_library);  // or static
}

void set_holder(Wait& wait, const KnownThread& holder) {
  wait.holder = holder.tid;
  wait.holder_process = holder.pid;
  wait.holder_name = holder.name;
  if (wait.held_by_process() && wait.holders.empty()) wait.holders = {holder.pid};
}

// A program that catches every signal, as shells do, expects none in particular.
bool expects_alarm(const SleepingCall& call) {
  const uint64_t caught = signal_state(call.tid).caught;
  return ((caught & signal_bit(SIGALRM)) != 0 && (caught & signal_bit(SIGXCPU)) == 0) ||
         !read_file(proc_path(call.pid, "timers")).value_or("").empty();
}

// Nearly every interpreter catches SIGINT, and the C library has two signals of its own.
bool has_handlers(Tid tid) {
  return (signal_state(tid).caught & ~(signal_bit(SIGINT) | signal_bit(32) | signal_bit(33))) != 0;
}

bool is_older(const KnownThread& thread, Pid than) {
  const auto one = read_stat(thread.pid, thread.tid);
  const auto other = read_stat(than, than);
  return one && other && one->started <= other->started;
}

// Of all the process's threads, since any of them may wait for any child.
std::vector<Pid> children_of(Pid pid) {
  std::vector<Pid> children;
  for (const Tid tid : list_ids(proc_path(pid, "task"))) {
    std::ranges::copy(list_children(pid, tid), std::back_inserter(children));
  }
  return children;
}

// The child may be in a namespace further down than its parent's.
std::optional<KnownThread> child_called(Pid parent, Pid id) {
  const size_t depth = look_up_thread(parent).value_or(KnownThread{}).ids.size();
  for (const Pid pid : children_of(parent)) {
    auto child = look_up_thread(pid);
    if (child && depth > 0 && child->ids.size() >= depth && child->ids[depth - 1] == id)
      return child;
  }
  return std::nullopt;
}

std::string children_text(const std::vector<Pid>& children) {
  constexpr size_t kMostListed = 6;
  std::string text = "any of " + std::to_string(children.size()) + " children (";
  for (size_t i = 0; i < std::min(children.size(), kMostListed); ++i) {
    text += (i > 0 ? ", " : "") + std::to_string(children[i]);
  }
  return text + (children.size() > kMostListed ? ", ...)" : ")");
}

}  // namespace

void WaitReader::describe_holder(const WaitClues& clues, const AddressSpace& space, Wait& wait) {
  const SleepingCall& call = clues.call;
  if (clues.lock && (clues.lock->by_kernel || made_by_c_library(call, space))) {
    describe_lock(call, *clues.lock, wait);
  }
  if (clues.turn.is_unread) clues.turn = clues.read_turn();
  for (const Tid id : clues.turn.holder_ids) {
    const auto holder = id != 0 ? ids_.find(call.pid, id) : std::nullopt;
    if (holder && holder->pid == call.pid && (holder->tid != call.tid || clues.turn.may_be_waiter))
      set_holder(wait, *holder);
  }
  if (!thorough_ || !wait.held_by_process()) return;
  Wait found = wait;
  if (wait.held == Held::FileLock) describe_file_lock(call, found);
  if (wait.held == Held::Child) describe_child(call, found);
  // The search comes after the sample, so it holds only if the thread has slept on.
  if (still_in(call)) wait = std::move(found);
}

void WaitReader::describe_peers(const SleepingCall& call, const std::map<int, Description>& awaited,
                                bool all, Wait& wait) {
  if (!thorough_ || wait.held != Held::Nothing || awaited.empty()) return;
  std::set<Pid> holders;
  bool timed = !all || has_timeout(call);
  bool writes = false;
  for (const auto& [number, description] : awaited) {
    const auto end = other_ends_.find(call, number, description);
    timed = timed || !end || !end->all_known || end->holders.empty();
    if (!end) continue;
    wait.unsettled = wait.unsettled || end->unsettled;
    // A program wakes itself through a pipe of its own, from another thread or from a handler.
    const bool is_own = end->holders.contains(call.pid);
    if (is_own && !end->is_written && has_handlers(call.tid)) timed = true;
    if (is_own && end->holders.size() == 1 &&
        (timed || look_up_thread(call.pid).value_or(KnownThread()).threads > 1)) {
      timed = true;
      continue;
    }
    holders.insert(end->holders.begin(), end->holders.end());
    writes = writes || end->is_written;
  }
  // The search comes after the sample, so it holds only if the thread has slept on.
  if (holders.empty() || !still_in(call)) return;
  const auto stranger = std::ranges::find_if(holders, [&](Pid pid) { return pid != call.pid; });
  const auto named = look_up_thread(stranger != holders.end() ? *stranger : call.pid);
  if (!named) return;
  wait.held = Held::Peer;
  wait.holders.assign(holders.begin(), holders.end());
  wait.writes = writes;
  wait.timed = timed || expects_alarm(call);
  set_holder(wait, *named);
}

void WaitReader::describe_lock(const SleepingCall& call, const PthreadLock& lock, Wait& wait) {
  wait.held = lock.held;
  wait.identity = lock.address;
  wait.is_pthread_lock = true;
  wait.timed = call.call.args[3] != 0;
  if (lock.held == Held::MaybeMutex) return;
  wait.on = lock.held == Held::Mutex ? "mutex" : lock.held == Held::Rwlock ? "rwlock" : "thread";
  if (lock.readers) wait.holder_is = HolderIs::Readers;
  if (!thorough_ || lock.owner == 0) return;

  auto owner = ids_.find(call.pid, lock.owner);
  // The kernel hands such a lock over inside the call, so this thread is on its way out with it.
  if (lock.by_kernel && owner && owner->tid == call.tid) return;
  if (owner && !owner->exited && (owner->pid == call.pid || lock.shared)) {
    set_holder(wait, *owner);
    return;
  }
  // An owner that let go and then exited, or that is newer than our list of threads, is no orphan.
  ids_.begin_round();
  owner = ids_.find(call.pid, lock.owner);
  if (read_pthread_lock(call) != lock) return;
  const bool outsider = owner && owner->pid != call.pid && !lock.shared;
  if (outsider && !is_older(*owner, call.pid)) owner.reset();  // the id has been used again
  if (owner) set_holder(wait, *owner);
  if (!owner && !ids_.contained(call.pid)) wait.holder = lock.owner;
  if (!owner || owner->exited) {
    wait.holder_is = HolderIs::Exited;
  } else if (outsider) {
    wait.holder_is = HolderIs::LeftAtFork;
  }
}

void WaitReader::describe_file_lock(const SleepingCall& call, Wait& wait) {
  LockRequest request{.pid = call.pid, .tid = call.tid, .descriptor = call.int_arg(0)};
  const int command = call.int_arg(1);
  if (call.name == "flock") {
    request.range.l_type = (command & LOCK_EX) != 0 ? F_WRLCK : F_RDLCK;
  } else {
    const auto range = call.memory->read<struct flock>(call.call.args[2]);
    if (!range) return;
    request.kind = command == F_SETLKW ? FileLock::Kind::Posix : FileLock::Kind::OpenFile;
    request.range = *range;
  }
  // These calls take no timeout, so programs have a signal end them.
  wait.timed =
      catches(call.tid, SIGALRM) || !read_file(proc_path(call.pid, "timers")).value_or("").empty();
  if (const auto holder = look_up_thread(file_locks_.holder(request))) set_holder(wait, *holder);
}

void WaitReader::describe_child(const SleepingCall& call, Wait& wait) {
  std::optional<KnownThread> child;
  const bool by_type = call.name == "waitid";
  const int id = call.int_arg(by_type ? 1 : 0);
  if (by_type ? call.int_arg(0) == P_PID : id > 0) {
    child = ids_.find(call.pid, id);
    if (!child) child = child_called(call.pid, id);
  } else if (by_type && call.int_arg(0) == kWaitForPidfd) {
    const std::string info = read_file(descriptor_info_path(call.tid, id)).value_or("");
    child = look_up_thread(static_cast<Pid>(status_number(info, "Pid").value_or(0)));
  } else {
    wait.holders = children_of(call.pid);
    if (wait.holders.size() == 1) child = look_up_thread(wait.holders.front());
    if (wait.holders.size() > 1) wait.detail = children_text(wait.holders);
    // Another thread could start another child.
    wait.timed = look_up_thread(call.pid).value_or(KnownThread{}).threads != 1;
  }
  wait.timed = wait.timed || expects_alarm(call);
  if (child) set_holder(wait, *child);
}

}  // namespace stacksnap
