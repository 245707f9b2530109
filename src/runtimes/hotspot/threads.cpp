#include "runtimes/hotspot/threads.h"

#include <algorithm>

namespace stacksnap::hotspot {
namespace {

constexpr uint64_t kMostThreads = 32768;
constexpr std::string_view kThread = "java.lang.Thread";
constexpr std::string_view kOwnable = "java.util.concurrent.locks.AbstractOwnableSynchronizer";

}  // namespace

Tid JavaThreads::id_of(Address thread) const {
  return static_cast<Tid>(vm_(vm_(thread, "JavaThread::_osthread"), "OSThread::_thread_id"));
}

// Reads the list from its newest thread back to one that is known, which is mostly the first.
void JavaThreads::catch_up() {
  const Address list = vm_("ThreadsSMRSupport::_java_thread_list");
  uint64_t count =
      std::min(list != 0 ? vm_(list, "ThreadsList::_length") : vm_("Threads::_number_of_threads"),
               kMostThreads);
  const Address array = list != 0 ? vm_(list, "ThreadsList::_threads") : 0;
  if (known_.size() > 2 * count + 64) known_.clear();
  // A long array is read in parts, the oldest first, since each thread takes about 5 µs.
  constexpr uint64_t kMostAtOnce = 400;
  if (list != 0 && count > known_.size() + kMostAtOnce) count = known_.size() + kMostAtOnce;
  std::vector<Known> news;
  Address thread = 0;
  for (uint64_t i = 0; i < count; ++i) {
    thread = list != 0 ? vm_.memory.word(array + 8 * (count - 1 - i))
             : i == 0  ? vm_("Threads::_thread_list")
                       : vm_(thread, "JavaThread::_next");
    const Address base = vm_(thread, "JavaThread::_stack_base");
    const Known entry{thread, id_of(thread), {base - vm_(thread, "JavaThread::_stack_size"), base}};
    if (std::find(known_.rbegin(), known_.rend(), entry) != known_.rend()) break;
    // One that has yet to note its stack is read again, and so must be all after it.
    if (base == 0) news.clear();
    if (base != 0) news.push_back(entry);
  }
  known_.insert(known_.end(), news.rbegin(), news.rend());
}

Address JavaThreads::find(Tid id) {
  for (int attempt = 0; attempt < 2; ++attempt) {
    if (attempt > 0) catch_up();
    const auto found = std::ranges::find(known_.rbegin(), known_.rend(), id, &Known::id);
    if (found != known_.rend() && object_of(found->address) != 0 && id_of(found->address) == id) {
      return found->address;
    }
  }
  return 0;
}

// 0 unless the two point at each other.
Address JavaThreads::object_of(Address thread) {
  const Address object = heap_.held_by(thread + tables_->place("JavaThread::_threadObj"));
  return vm_.memory.word(heap_.field(object, kThread, "eetop")) == thread ? object : 0;
}

std::string JavaThreads::name(Tid id) {
  const Address thread = find(id);
  return thread != 0 ? heap_.text(heap_.follow(object_of(thread), kThread, "name")) : "";
}

Address JavaThreads::awaited_monitor(Address thread) {
  constexpr uint32_t kBlockedOnMonitor = 0x400;
  if (const Address monitor = vm_(thread, "JavaThread::_current_pending_monitor")) return monitor;
  // One that has been notified in Object.wait() needs the monitor back.
  const Address monitor = vm_(thread, "JavaThread::_current_waiting_monitor");
  if (monitor == 0) return 0;
  const Address object = object_of(thread);
  const Address holder = heap_.follow(object, kThread, "holder");
  const Address status = holder != 0
                             ? heap_.field(holder, "java.lang.Thread$FieldHolder", "threadStatus")
                             : heap_.field(object, kThread, "threadStatus");
  return (vm_.memory.word(status) & kBlockedOnMonitor) != 0 ? monitor : 0;
}

// A monitor names its owner by the thread's address, or from JDK 24 by its number. If it was made
// by a rival, the owner shows only by what it has on its stack, or on its stack of locks.
Tid JavaThreads::holder_of(Address monitor) {
  constexpr uint64_t kAnonymous = 1;
  constexpr uint64_t kMostLocks = 64;
  const uint64_t owner = vm_(monitor, "ObjectMonitor::_owner");
  if (owner == 0) return 0;
  const Address on_stack =
      owner == kAnonymous ? vm_(monitor, "ObjectMonitor::_stack_locker") : owner;
  const Address object = heap_.held_by(monitor + tables_->place("ObjectMonitor::_object"));
  const auto holds = [&](const Known& thread) {
    if (thread.address == owner || thread.stack.contains(on_stack)) return true;
    if (owner != kAnonymous) return vm_(thread.address, "JavaThread::_monitor_owner_id") == owner;
    const Address locks = thread.address + tables_->place("JavaThread::_lock_stack");
    const Address first = locks + tables_->place("LockStack::_base[0]");
    const Address top = thread.address + vm_(locks, "LockStack::_top");
    for (Address at = first; at < top && at < first + 8 * kMostLocks; at += 8) {
      if (heap_.is_same(vm_.memory.word(at), object)) return true;
    }
    return false;
  };

  if (last_holders_.size() > kMostThreads) last_holders_.clear();
  Known& holder = last_holders_[monitor];
  if (holder.address == 0 || !holds(holder) || id_of(holder.address) != holder.id) {
    catch_up();
    const auto found = std::find_if(known_.rbegin(), known_.rend(), holds);
    holder = found != known_.rend() ? *found : Known();
  }
  return holder.id;
}

std::optional<RuntimeLock> JavaThreads::awaited_lock(Tid id, bool timed, bool wants_holder) {
  const Address thread = find(id);
  if (thread == 0) return std::nullopt;
  if (const Address monitor = awaited_monitor(thread)) {
    // Its waiters do set timeouts, but go on waiting after them.
    const Address object = heap_.held_by(monitor + tables_->place("ObjectMonitor::_object"));
    const std::string kind = vm_.class_name(heap_.class_of(object));
    return RuntimeLock{Held::Mutex, kind.empty() ? "monitor" : "monitor " + kind,
                       false,       {{wants_holder ? holder_of(monitor) : 0}, monitor},
                       nullptr,     monitor};
  }

  // To join a thread is to wait on its object.
  if (const Address monitor = vm_(thread, "JavaThread::_current_waiting_monitor")) {
    const Address object = heap_.held_by(monitor + tables_->place("ObjectMonitor::_object"));
    const Address joined = vm_.memory.word(heap_.field(object, kThread, "eetop"));
    if (joined == 0 || joined == thread || !heap_.is_same(object_of(joined), object))
      return std::nullopt;
    return RuntimeLock{Held::Thread, "thread", timed, {{id_of(joined)}}, nullptr, joined};
  }

  // Semaphores and latches are of this class too, but never have an owner.
  const Address lock = heap_.follow(object_of(thread), kThread, "parkBlocker");
  if (heap_.field(lock, kOwnable, "exclusiveOwnerThread") == 0) return std::nullopt;
  const Address owner = heap_.follow(lock, kOwnable, "exclusiveOwnerThread");
  std::string kind = vm_.class_name(heap_.class_of(lock));
  kind = kind.substr(0, kind.find('$'));
  kind = kind.substr(kind.rfind('.') + 1);
  if (owner == 0 && !kind.starts_with("Reentrant")) return std::nullopt;
  const Address holder = vm_.memory.word(heap_.field(owner, kThread, "eetop"));
  const bool proven = holder != 0 && heap_.is_same(object_of(holder), owner);
  return RuntimeLock{Held::Mutex, kind, timed, {{proven ? id_of(holder) : 0}}, nullptr, lock};
}

}  // namespace stacksnap::hotspot
