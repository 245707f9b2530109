#include "runtimes/python/reader.h"

#include <fmt/core.h>
#include <sys/syscall.h>

#include <algorithm>
#include <utility>

#include "runtimes/python/frames.h"
#include "runtimes/python/thread_states.h"
#include "runtimes/scripts.h"
#include "runtimes/table.h"
#include "symbols/bytes.h"

namespace stacksnap::python {
namespace {

constexpr size_t kMostThreads = 16384;
constexpr size_t kNewestStates = 64;
constexpr size_t kMostAtOnce = 1024;  // about 2 ms

// Whether the interpreter's code may be anywhere on the stack.
bool may_be_in(Range code, const Snapshot& copy) {
  bool found = false;
  size_t unsearched = 0;
  for (const StackCopy& stack : copy.stacks) unsearched += stack.bytes.size() / sizeof(Address);
  visit_words(copy, [&](Address word) {
    found = found || code.contains(word);
    unsearched -= unsearched > 0 ? 1 : 0;
  });
  return found || unsearched > 0;
}

class Reader final : public RuntimeReader {
 public:
  Reader(std::shared_ptr<const Memory> memory, const Anchors& anchors, Range code,
         RuntimeOptions options)
      : memory_(std::move(memory)), anchors_(anchors), code_(code), options_(options) {}

  std::string trouble() const override {
    if (is_known(anchors_.version)) return {};
    return fmt::format(
        "Python {} is not a version that stacksnap can read, so only its native frames are shown; "
        "3.8 to 3.15 are",
        version_text(anchors_.version));
  }

  void read_still(Tid id, Snapshot& copy) override {
    const bool in_it = has_started() && may_be_in(code_, copy);
    copy.script = in_it ? read_script(id, copy) : Script();
    copy.script->runtime = &kPython;
    // No symbol shows the collector in a stripped build. With the GIL, only its thread can run.
    std::vector<ScriptFrame>& frames = copy.script->frames;
    if (options_.holders && !frames.empty() && copy.sight == Sight::Stopped && is_collecting(id)) {
      frames.insert(frames.begin(), {collection_, 0, frames[0].record, true});
    }
  }

  bool read_rest(Snapshot& copy, bool /*held*/) override {
    if (copy.script) return !copy.script->unread;
    copy.script.emplace();
    return false;
  }

  // As the threading module has it.
  std::string thread_name(Tid id, uint64_t round) override {
    if (!has_started()) return {};
    if (std::exchange(threads_read_in_, round) != round) {
      threads_ = objects_.items(active_threads_.find(objects_), kMostThreads);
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

  std::optional<RuntimeLock> awaited_lock(Tid /*id*/, const Call& futex,
                                          const Snapshot& copy) override {
    if (futex.number != SYS_futex || !has_started()) return std::nullopt;
    for (const Address gil : gils_) {
      if (gil == 0 || !is_wait_for_gil(objects_, gil, futex.args[0])) continue;
      RuntimeLock lock{.held = Held::Interpreter, .name = "GIL", .identity = gil};
      if (!options_.holders) return lock;
      lock.read_turn = [memory = memory_, layout = layout_, gil] {
        return read_gil_turn({*memory, layout}, gil);
      };
      lock.turn = lock.read_turn();
      return lock;
    }
    if (!options_.holders || !copy.script || copy.script->frames.empty() ||
        copy.script->runtime != &kPython)
      return std::nullopt;
    if (!locks_) locks_ = make_lock_reader(memory_, layout_);
    return locks_(futex, copy, innermost_);
  }

  TaskReader task_reader() override {
    if (!tasks_ && has_started()) tasks_ = make_task_reader(memory_, layout_, options_.lines);
    return tasks_;
  }

 private:
  struct State {
    Address address = 0;
    uint64_t pthread = 0;
  };

  bool has_started() {
    if (layout_.minor == 0) layout_ = read_layout(*memory_, anchors_).value_or(Layout());
    return layout_.minor != 0;
  }

  // With several interpreters, a thread may enter another at any time, and so gain a state there.
  // That is then the newest, so this changes.
  std::vector<uint64_t> read_heads(const std::vector<Address>& interpreters) const {
    std::vector<uint64_t> heads = interpreters;
    for (size_t i = 0; interpreters.size() > 1 && i < interpreters.size(); ++i) {
      const Address state = objects_.word(interpreters[i] + layout_.first_thread);
      heads.insert(heads.end(), {state, objects_.word(state + layout_.pthread)});
    }
    return heads;
  }

  // Notes the states that it passes on the way.
  void find_states(Tid id) {
    if (states_.size() > 4 * kMostThreads) states_.clear();
    const std::vector<Address> interpreters = list_interpreters(objects_);
    heads_ = read_heads(interpreters);
    gils_.clear();
    // A thread that is starting or ending has no frames, so it is sought again and again. If it has
    // a state at all, that is among the newest.
    const Time started = Clock::now();
    const bool rested = started > whole_search_allowed_;
    if (rested) states_.erase(id);
    size_t passed = 0;
    for (const Address interpreter : interpreters) {
      gils_.push_back(gil_of(objects_, interpreter));
      const size_t most = passed + (rested ? kMostAtOnce : kNewestStates);
      // A long list is read in parts, and its newest states each time.
      Address& rest = unread_[interpreter];
      const Address first = rested ? std::exchange(rest, 0) : 0;
      size_t limit = passed + (first != 0 ? kNewestStates : most - passed);
      const auto note = [&](Address address, std::string_view bytes) {
        const State state{address, value_at<uint64_t>(bytes, layout_.pthread)};
        bool found = false;
        for (const Tid owner : possible_ids(objects_, bytes)) {
          std::vector<State>& known = states_[owner];
          std::erase_if(known, [&](const State& other) {
            return other.address == address || other.pthread != state.pthread || known.size() > 64;
          });
          known.push_back(state);
          // Before 3.12, a new thread's state has its maker's ids until the thread starts.
          found = found || (owner == id && id != 0 && layout_.minor >= 12);
        }
        if (++passed == most && rested) rest = address;
        return passed < limit && (!found || interpreters.size() > 1);
      };
      visit_states(objects_, objects_.word(interpreter + layout_.first_thread), note);
      limit = most;
      visit_states(objects_, first, note);
    }
    if (rested && passed > kNewestStates && passed < kMostAtOnce)
      whole_search_allowed_ = Clock::now() + 10 * (Clock::now() - started);
  }

  Script read_known(Tid id, const Snapshot& copy) {
    const auto known = states_.find(id);
    if (known == states_.end()) return {};
    std::vector<RawFrame> all;
    for (const State& state : known->second) {
      const std::string bytes = read_state(objects_, state.address);
      if (value_at<uint64_t>(bytes, layout_.pthread) != state.pthread) continue;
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

  Script read_script(Tid id, const Snapshot& copy) {
    if (read_heads(list_interpreters(objects_)) == heads_) {
      if (Script script = read_known(id, copy); !script.frames.empty()) return script;
    }
    find_states(id);
    return read_known(id, copy);
  }

  // Whether this thread runs the collector. That is known only with one interpreter.
  bool is_collecting(Tid id) const {
    if (heads_.size() != 1 || memory_->read<int>(collecting_flag(objects_, heads_[0])) != 1)
      return false;
    if (layout_.free_threaded()) return true;
    const LockTurn turn = read_gil_turn(objects_, gil_of(objects_, heads_[0]));
    return std::ranges::count(turn.holder_ids, id) > 0;
  }

  std::shared_ptr<const Memory> memory_;
  Anchors anchors_;
  Range code_;
  RuntimeOptions options_;
  Layout layout_;  // once it has started
  Objects objects_{*memory_, layout_};
  Functions functions_{objects_, options_.lines};

  std::vector<uint64_t> heads_;  // as of the last search
  std::vector<Address> gils_;
  RawFrame innermost_;  // of the last script that was read
  Time whole_search_allowed_;
  std::unordered_map<Address, Address> unread_;         // by interpreter: the state to go on from
  std::unordered_map<Tid, std::vector<State>> states_;  // one for each interpreter that it has used

  Global active_threads_{"threading", "_active", 4096};
  std::vector<Objects::Item> threads_;
  uint64_t threads_read_in_ = 0;  // rounds
  uint64_t searched_in_ = 0;

  LockReader locks_;
  TaskReader tasks_;
  std::shared_ptr<const ScriptFunction> collection_ = function_by_lines(kPython, "gc.collect");
};

}  // namespace

std::unique_ptr<RuntimeReader> make_reader(const ReaderSetup& setup) {
  Anchors all;
  Range code;
  for (const RuntimeFile& file : setup.files) {
    const auto anchors = std::any_cast<Anchors>(file.facts);
    if (anchors.asyncio_offsets != 0) all.asyncio_offsets = file.bias + anchors.asyncio_offsets;
    if (anchors.version == 0 || all.version != 0) continue;
    all.version = anchors.version;
    all.runtime = file.bias + anchors.runtime;
    code = file.code;
  }
  if (all.version == 0) return nullptr;
  return std::make_unique<Reader>(setup.memory, all, code, setup.options);
}

}  // namespace stacksnap::python
