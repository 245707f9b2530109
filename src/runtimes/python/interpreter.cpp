#include "runtimes/python/interpreter.h"

#include <algorithm>

#include "symbols/bytes.h"

namespace stacksnap::python {
namespace {

constexpr size_t kMostThreads = 16384;
constexpr size_t kNewestStates = 64;
constexpr size_t kMostAtOnce = 1024;  // about 2 ms

}  // namespace

Interpreter::Interpreter(Instance runtime, bool wants_lines)
    : runtime_(std::move(runtime)),
      objects_(*runtime_.memory, runtime_.layout),
      functions_(objects_, wants_lines) {}

// With several interpreters, a thread may enter another at any time, and so gain a state there.
// That is then the newest, so this changes.
std::vector<uint64_t> Interpreter::read_heads(const std::vector<Address>& interpreters) const {
  std::vector<uint64_t> heads = interpreters;
  for (size_t i = 0; interpreters.size() > 1 && i < interpreters.size(); ++i) {
    const Address state = objects_.word(interpreters[i] + runtime_.layout.first_thread);
    heads.insert(heads.end(), {state, objects_.word(state + runtime_.layout.pthread)});
  }
  return heads;
}

// Notes the states that it passes on the way.
void Interpreter::find_states(Tid id) {
  if (states_.size() > 4 * kMostThreads) states_.clear();
  const std::vector<Address> interpreters = list_interpreters(objects_, runtime_.anchors.runtime);
  heads_ = read_heads(interpreters);
  gils_.clear();
  collecting_flags_.clear();
  // A thread that is starting or ending has no frames, so it is sought again and again. If it has a
  // state at all, that is among the newest.
  const Time started = Clock::now();
  const bool rested = started > whole_search_allowed_;
  if (rested) states_.erase(id);
  size_t passed = 0;
  for (const Address interpreter : interpreters) {
    gils_.push_back(gil_of(objects_, runtime_.anchors.runtime, interpreter));
    collecting_flags_.push_back(collecting_flag(objects_, runtime_.anchors.runtime, interpreter));
    const size_t most = passed + (rested ? kMostAtOnce : kNewestStates);
    // A long list is read in parts, and its newest states each time.
    Address& rest = unread_[interpreter];
    const Address first = rested ? std::exchange(rest, 0) : 0;
    size_t limit = passed + (first != 0 ? kNewestStates : most - passed);
    const auto note = [&](Address address, std::string_view bytes) {
      const State state{address, value_at<uint64_t>(bytes, runtime_.layout.pthread)};
      bool found = false;
      for (const Tid owner : possible_ids(objects_, bytes)) {
        std::vector<State>& known = states_[owner];
        std::erase_if(known, [&](const State& other) {
          return other.address == address || other.pthread != state.pthread || known.size() > 64;
        });
        known.push_back(state);
        // Before 3.12, a new thread's state has its maker's ids until the thread starts.
        found = found || (owner == id && id != 0 && runtime_.layout.minor >= 12);
      }
      if (++passed == most && rested) rest = address;
      return passed < limit && (!found || interpreters.size() > 1);
    };
    visit_states(objects_, objects_.word(interpreter + runtime_.layout.first_thread), note);
    limit = most;
    visit_states(objects_, first, note);
  }
  if (rested && passed > kNewestStates && passed < kMostAtOnce)
    whole_search_allowed_ = Clock::now() + 10 * (Clock::now() - started);
}

Script Interpreter::read_known(Tid id, const Snapshot& copy) {
  const auto known = states_.find(id);
  if (known == states_.end()) return {};
  std::vector<RawFrame> all;
  for (const State& state : known->second) {
    const std::string bytes = read_state(objects_, state.address);
    if (value_at<uint64_t>(bytes, runtime_.layout.pthread) != state.pthread) continue;
    const auto frames = read_frames(objects_, bytes, copy);
    if (!frames) return {.unread = true};
    all.insert(all.end(), frames->begin(), frames->end());
  }
  if (known->second.size() > 1) std::ranges::stable_sort(all, {}, &RawFrame::record);
  innermost_ = all.empty() ? RawFrame() : all[0];
  Script script = functions_.name(all);
  // In 3.9, the interpreter's own chain ends at a coroutine that an exception passes through.
  script.unread = script.unread || (all.size() > 1 && all.back().is_suspended);
  return script;
}

Script Interpreter::read_script(Tid id, const Snapshot& copy) {
  if (read_heads(list_interpreters(objects_, runtime_.anchors.runtime)) == heads_) {
    if (Script script = read_known(id, copy); !script.frames.empty()) return script;
  }
  find_states(id);
  return read_known(id, copy);
}

bool Interpreter::is_collecting() const {
  return collecting_flags_.size() == 1 && objects_.memory.read<int>(collecting_flags_[0]) == 1;
}

std::string Interpreter::thread_name(Tid id, uint64_t round) {
  if (std::exchange(threads_read_in_, round) != round) {
    threads_ =
        objects_.items(active_threads_.find(objects_, runtime_.anchors.runtime), kMostThreads);
  }
  if (!threads_.empty() && !states_.contains(id) && std::exchange(searched_in_, round) != round) {
    find_states(0);
  }
  const auto known = states_.find(id);
  if (known == states_.end() || known->second.empty()) return {};
  // The hash of so small an int is the int itself.
  const auto thread =
      std::ranges::find(threads_, known->second.back().pthread, &Objects::Item::hash);
  if (thread == threads_.end()) return {};
  const auto name = objects_.string(objects_.attribute(thread->value, "_name"));
  return name ? name->text : "";
}

Address Interpreter::awaited_gil(Address futex) const {
  const auto found = std::ranges::find_if(
      gils_, [&](Address gil) { return is_wait_for_gil(objects_, gil, futex); });
  return found == gils_.end() ? 0 : *found;
}

}  // namespace stacksnap::python
