#include "runtimes/ruby/reader.h"

#include "runtimes/read_ahead.h"
#include "runtimes/ruby/frames.h"
#include "runtimes/scripts.h"
#include "runtimes/table.h"

namespace stacksnap::ruby {
namespace {

constexpr size_t kMostThreads = 1024;  // in one ring, which take about 2 ms

// It keeps nothing, so that the wait stage can have a copy.
struct Threads {
  std::shared_ptr<const Memory> memory;
  const Layout& layout;

  uint64_t word(Address address) const { return memory->word(address); }
  Address ring_of(Address thread) const { return word(thread + kRactor) + layout.threads; }

  // Before 3.3 a fork leaves the id that Ruby keeps as it was, but not the C library's.
  Address pthread_of(Address thread) const {
    return word((layout.version > 31 ? word(thread + kNativeThread) : thread) + layout.pthread);
  }
  std::vector<Tid> ids_of(Address thread) const {
    return thread != 0 ? ids_of_pthread(*memory, pthread_of(thread)) : std::vector<Tid>();
  }

  // The first node of a ring for which `wanted` holds, or 0.
  template <typename Wanted>
  Address find(Address head, Wanted wanted) const {
    Address node = word(head);
    for (size_t i = 0; i < kMostThreads && node != 0 && node != head; ++i, node = word(node)) {
      if (wanted(node)) return node;
    }
    return 0;
  }

  // From 4.0 a mutex names its thread, and before that its fiber.
  Address owner_of(Address mutex, Address waiter) const {
    const Address data = word(mutex + kData);
    const Address owner = word(layout.version >= 40 ? data + 8 : data);
    return find(ring_of(waiter), [&](Address thread) {
      return owner != 0 &&
             owner ==
                 (layout.version >= 40 ? thread : word(word(thread + layout.context) + kFiber));
    });
  }

  // Every wait sleeps on the thread's own condition, so only the VM's own records tell them apart.
  std::optional<RuntimeLock> awaited_lock(Address thread, bool wants_holder) const {
    const Address ring = ring_of(thread);
    if (find(ring + layout.gvl_queue,
             [&](Address node) { return node == thread + layout.queue_node; }) != 0) {
      return RuntimeLock{.held = Held::Interpreter,
                         .name = "GVL",
                         .turn = {ids_of(wants_holder ? word(ring + layout.gvl_holder) : 0)},
                         .identity = ring};
    }
    const Address mutex = word(thread + layout.awaited_mutex);
    if (!Objects{layout, *memory}.is(mutex, kOfCode)) return std::nullopt;
    return RuntimeLock{.held = Held::Mutex,
                       .name = "Mutex",
                       .turn = {ids_of(wants_holder ? owner_of(mutex, thread) : 0), mutex},
                       .identity = mutex};
  }
};

class Reader final : public RuntimeReader {
 public:
  Reader(const ReaderSetup& setup, const Layout& layout, Range variables)
      : threads_{setup.memory, layout}, variables_(variables), options_(setup.options) {
    is_ready();
  }

  std::string trouble() const override { return trouble_; }

  void read_still(Tid id, Snapshot& copy) override {
    if (!frames_) return;
    const Address thread = find(id);
    receiver_ = {};
    copy.script = thread == 0 ? Script()
                              : frames_->read(threads_.word(thread + threads_.layout.context), copy,
                                              receiver_);
    copy.script->runtime = &kRuby;
  }

  bool read_rest(Snapshot& copy, bool /*held*/) override {
    if (copy.script) return !copy.script->unread;
    if (is_ready()) copy.script = {.runtime = &kRuby};
    return !trouble_.empty();
  }

  std::string thread_name(Tid id, uint64_t /*round*/) override {
    const Address thread = frames_ ? find(id) : 0;
    return thread != 0
               ? objects().text(threads_.word(thread + threads_.layout.name), *threads_.memory)
               : "";
  }

  std::optional<RuntimeLock> awaited_lock(Tid id, const Call& /*call*/,
                                          const Snapshot& copy) override {
    const Address thread =
        copy.script && !copy.script->frames.empty() && knows_locks_ ? find(id) : 0;
    if (thread == 0) return std::nullopt;
    if (auto lock = threads_.awaited_lock(thread, options_.holders)) {
      lock->read_turn = [threads = threads_, thread] {
        return threads.awaited_lock(thread, true).value_or(RuntimeLock()).turn;
      };
      return lock;
    }
    const ScriptFunction& called = *copy.script->frames[0].function;
    if (!called.file.empty() || !matches_any(called.name, "join value Thread#join Thread#value"))
      return std::nullopt;
    const Address joined = threads_.word(receiver_.self + kData);
    if (threads_.word(joined + kVm) != threads_.word(thread + kVm)) return std::nullopt;
    const auto read_turn = [threads = threads_, joined] {
      return LockTurn{threads.ids_of(joined)};
    };
    return RuntimeLock{Held::Thread, "thread", !receiver_.is_bare, read_turn(), read_turn, joined};
  }

 private:
  Objects objects() const { return {threads_.layout, *threads_.memory}; }
  Address main_thread() const { return threads_.word(threads_.word(roots_.vm) + kMainThread); }

  bool is_ready() {
    constexpr int kMostTries = 12;
    const Time started = Clock::now();
    if (frames_ || started < next_try_ || !trouble_.empty()) return frames_.has_value();
    const ReadAhead ahead(*threads_.memory);
    if (const auto roots = find_roots({threads_.layout, ahead}, variables_)) {
      roots_ = *roots;
      const Address main = main_thread();
      if (threads_.find(threads_.ring_of(main), [&](Address thread) { return thread == main; }) !=
          0) {
        frames_.emplace(objects(), roots_.symbols, options_);
        // Patch releases have moved a thread's later fields. Wrong ones would give false owners.
        const Address name = threads_.word(main + threads_.layout.name);
        knows_locks_ =
            name == (threads_.layout.version == 31 ? 8 : 4) || objects().is(name, kString);
        return true;
      }
    }
    next_try_ = Clock::now() + std::chrono::milliseconds(1 << tries_);
    if (++tries_ == kMostTries)
      trouble_ =
          "Ruby's frames are not shown, because its VM is not laid out as its version's should be";
    return false;
  }

  // A thread may end, or move to another native one, so what is known is checked.
  Address find(Tid id) {
    const auto known = by_id_.find(id);
    if (known != by_id_.end() && threads_.pthread_of(known->second.first) == known->second.second &&
        threads_.word(threads_.word(known->second.first + threads_.layout.context) + kThread) ==
            known->second.first) {
      return known->second.first;
    }
    const Time started = Clock::now();
    if (started < next_listing_) return 0;
    by_id_.clear();
    threads_.find(threads_.ring_of(main_thread()), [&](Address thread) {
      for (const Tid its : threads_.ids_of(thread))
        by_id_[its] = {thread, threads_.pthread_of(thread)};
      return false;
    });
    // A short ring may be read for every stranger.
    if (by_id_.size() > 32) next_listing_ = Clock::now() + 10 * (Clock::now() - started);
    return by_id_.contains(id) ? by_id_[id].first : 0;
  }

  Threads threads_;
  Range variables_;
  RuntimeOptions options_;
  Roots roots_;
  std::optional<Frames> frames_;
  Frames::Receiver receiver_;  // of the snapshot in hand
  bool knows_locks_ = false;
  int tries_ = 0;
  Time next_try_;
  std::string trouble_;
  std::unordered_map<Tid, std::pair<Address, Address>> by_id_;  // each with its pthread_t
  Time next_listing_;
};

}  // namespace

std::unique_ptr<RuntimeReader> make_reader(const ReaderSetup& setup) {
  const RuntimeFile& file = setup.files.front();
  const auto anchors = std::any_cast<Anchors>(file.facts);
  const Layout* layout = layout_of(anchors.version);
  if (layout == nullptr)
    return std::make_unique<Unreadable>("Ruby " + clean_text(anchors.version) +
                                        " is not a version that stacksnap can read, so only its "
                                        "native frames are shown; 3.1 to 4.0 are");
  return std::make_unique<Reader>(
      setup, *layout,
      Range{anchors.variables.start + file.bias, anchors.variables.end + file.bias});
}

}  // namespace stacksnap::ruby
