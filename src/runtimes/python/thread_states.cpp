#include "runtimes/python/thread_states.h"

#include <algorithm>
#include <bit>

#include "runtimes/scripts.h"
#include "symbols/bytes.h"

namespace stacksnap::python {
namespace {

constexpr size_t kMostInterpreters = 64;
constexpr size_t kMostStates = 16384;

// In _gil_runtime_state, of pycore_gil.h. Free-threaded builds have one more word in front.
constexpr uint32_t kLastHolder = 8, kLocked = 16, kSwitches = 24, kCondition = 32, kGilSize = 208;

}  // namespace

std::vector<Address> list_interpreters(const Objects& objects) {
  std::vector<Address> all;
  for (Address next =
           objects.word(objects.layout.anchors.runtime + objects.layout.first_interpreter);
       next != 0 && all.size() < kMostInterpreters && std::ranges::count(all, next) == 0;
       next = objects.word(next + objects.layout.next_interpreter)) {
    all.push_back(next);
  }
  return all;
}

Address Global::find(Objects& objects) {
  constexpr size_t kMostModules = 1 << 16;
  const Time started = Clock::now();
  if (started < due_) return value_;
  const std::vector<Address> all = list_interpreters(objects);
  const Address dict = all.empty() ? 0 : objects.word(all.back() + objects.layout.modules);
  const std::vector<Objects::Item> modules = objects.items(dict, kMostModules);
  value_ = 0;
  size_t left = std::min(most_, modules.size());
  for (; left > 0; --left, ++index_) {
    index_ %= modules.size();
    if (objects.find({&modules[index_], 1}, module_) == 0) continue;
    value_ = objects.attribute(modules[index_].value, name_);
    break;
  }
  // Searches get a hundredth of the time, but one that was cut short soon goes on.
  const bool cut_short = left == 0 && modules.size() > most_;
  due_ = started + (cut_short ? 20 : 100) * (Clock::now() - started);
  return value_;
}

std::string read_state(const Objects& objects, Address state) {
  const Layout& layout = objects.layout;
  const size_t size = std::max({layout.pthread, layout.native_id, layout.current_frame}) + 8;
  std::string bytes = objects.bytes(state, size);
  return bytes.size() == size ? bytes : "";
}

void visit_states(const Objects& objects, Address next,
                  const std::function<bool(Address, std::string_view)>& visit) {
  Address passed = 0;  // to come to it again is to go round in a circle
  for (size_t count = 1; next != 0 && next != passed && count <= kMostStates; ++count) {
    if (std::has_single_bit(count)) passed = next;
    const std::string state = read_state(objects, next);
    if (state.empty() || !visit(next, state)) return;
    next = value_at<Address>(state, objects.layout.next_thread);
  }
}

std::vector<Tid> possible_ids(const Objects& objects, std::string_view state) {
  const Layout& layout = objects.layout;
  // Before 3.11 it is not there, and a host that forks without telling Python leaves it stale.
  std::vector<Tid> ids = ids_of_pthread(objects.memory, value_at<Address>(state, layout.pthread));
  if (ids.empty() && layout.native_id != 0) ids.push_back(value_at<Tid>(state, layout.native_id));
  return ids;
}

Address collecting_flag(const Objects& objects, Address interpreter) {
  const Layout& layout = objects.layout;
  return (layout.minor == 8 ? layout.anchors.runtime : interpreter) + layout.collector +
         layout.collecting;
}

Address gil_of(const Objects& objects, Address interpreter) {
  const Layout& layout = objects.layout;
  if (layout.gil_in_runtime != 0) return layout.anchors.runtime + layout.gil_in_runtime;
  return objects.word(interpreter + layout.gil_pointer) + (layout.free_threaded() ? 8 : 0);
}

bool is_wait_for_gil(const Objects& objects, Address gil, Address futex) {
  if (futex - gil >= kCondition && futex - gil < kGilSize) return true;
  // With musl each waiter sleeps on a word of its own, in a list that the condition variable heads.
  constexpr uint32_t kFirstWaiter = 8, kNextWaiter = 8, kWaitersWord = 20;
  constexpr int kMostWaiters = 256;
  Address waiter = objects.word(gil + kCondition + kFirstWaiter);
  for (int i = 0; i < kMostWaiters && waiter > UINT32_MAX && waiter + kWaitersWord != futex; ++i) {
    waiter = objects.word(waiter + kNextWaiter);
  }
  return waiter + kWaitersWord == futex;
}

LockTurn read_gil_turn(const Objects& objects, Address gil) {
  const std::string fields = objects.bytes(gil, kCondition);
  LockTurn turn{.number = value_at<uint64_t>(fields, kSwitches)};
  if (value_at<int32_t>(fields, kLocked) != 1) return turn;
  const std::string state = read_state(objects, value_at<Address>(fields, kLastHolder));
  if (!state.empty()) turn.holder_ids = possible_ids(objects, state);
  return turn;
}

}  // namespace stacksnap::python
