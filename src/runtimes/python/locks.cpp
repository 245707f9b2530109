// The locks of the threading and io modules: which one a thread waits for, and who holds it.
#include <map>
#include <set>

#include "runtimes/python/frames.h"
#include "runtimes/python/reader.h"
#include "runtimes/python/thread_states.h"
#include "runtimes/read_ahead.h"
#include "runtimes/scripts.h"
#include "symbols/bytes.h"

namespace stacksnap::python {
namespace {

using namespace std::chrono_literals;

constexpr uint64_t kMostSlots = 256;
constexpr Address kTagBits = 3;

Address variables_of(const Layout& layout, const RawFrame& frame) {
  return frame.address + (layout.minor >= 11 ? layout.locals : layout.minor == 10 ? 352 : 360);
}

// The values that the blocks around a frame's instruction keep on its stack. Those above may be
// left from other frames.
Range kept_values(Objects& objects, const RawFrame& frame) {
  const Layout& layout = objects.layout;
  const auto size_at = [&](Address at) {
    return uint64_t{8} * std::min<uint64_t>(objects.word(at) & UINT32_MAX, kMostSlots);
  };
  if (layout.minor < 11) {
    // It has a stack of 20 blocks before its variables: each a kind, a handler and a depth.
    constexpr uint32_t kValues = 64, kBlockSize = 12, kBlocks = 20;
    const uint64_t blocks = size_at(frame.address + layout.instruction + 8) / 8;
    const Address start = objects.word(frame.address + kValues);
    return {start, start + (blocks - 1 < kBlocks ? size_at(variables_of(layout, frame) -
                                                           kBlockSize * (kBlocks - blocks) - 4)
                                                 : 0)};
  }
  // Each entry of the table of exceptions has a start, a length, a handler and twice the depth.
  const Address start = variables_of(layout, frame) + size_at(frame.code + layout.first_line + 4);
  const Address code = bytecode_of(objects, frame);
  const auto table = objects.byte_string(objects.word(frame.code + layout.header + 24), 16 << 10);
  for (std::string_view rest = table ? table->text : std::string_view(); !rest.empty();) {
    std::array<uint64_t, 4> entry{};
    for (uint64_t& number : entry) {
      for (char byte = 64; (byte & 64) != 0 && !rest.empty(); rest.remove_prefix(1))
        number = number << 6 | ((byte = rest[0]) & 63);
    }
    if ((frame.instruction - code) / 2 - entry[0] < entry[1])
      return {start, start + 8 * std::min(entry[3] / 2, kMostSlots)};
  }
  return {};
}

std::string name_at(const Objects& objects, Address pointer) {
  return c_string(objects.memory, objects.word(pointer), 32);
}

// A plain Lock records no owner. But `with lock:` leaves its __exit__ on the stack of values until
// the block ends: as a bound method, or from 3.14 as the method and then the lock.
class Blocks {
 public:
  Blocks(std::shared_ptr<const Memory> memory, const Layout& layout)
      : memory_(std::move(memory)), layout_(layout) {}

  LockTurn turn_of(Address lock) {
    if (Clock::now() > search_due_ && holder_of(lock).empty()) search();
    return {holder_of(lock), lock, true};
  }

 private:
  struct Block {
    Address frame = 0;
    Address slot = 0;
    Address pthread = 0;
  };

  // The lock whose block begins at `slot`, or 0.
  static Address lock_at(Objects& objects, Address slot) {
    const uint32_t header = objects.layout.header;
    const bool is_bound = objects.layout.minor < 14;
    const Address method = objects.word(slot) & ~kTagBits;
    if (method <= UINT16_MAX ||
        !objects.type_name(method).starts_with(is_bound ? "builtin_" : "method_descriptor") ||
        name_at(objects, objects.word(method + header + (is_bound ? 0 : 24))) != "__exit__")
      return 0;
    return objects.word(is_bound ? method + header + 8 : slot + 8) & ~kTagBits;
  }

  // Only one that is alone: a Condition's waiters are within its block too.
  std::vector<Tid> holder_of(Address lock) {
    std::set<Address> holders;
    for (auto [at, end] = blocks_.equal_range(lock); at != end; ++at) {
      const auto& [address, slot, pthread] = at->second;
      RawFrame frame = parse_frame(layout_, objects_.bytes(address, frame_size(layout_)));
      frame.address = address;
      if (lock_at(objects_, slot) == lock && kept_values(objects_, frame).contains(slot))
        holders.insert(pthread);
    }
    return holders.size() == 1 ? ids_of_pthread(objects_.memory, *holders.begin())
                               : std::vector<Tid>();
  }

  void search() {
    constexpr int kRestPerSearch = 50;
    const Time started = Clock::now();
    const ReadAhead ahead(objects_.memory);
    Objects objects(ahead, layout_);
    const auto note = [&](Address, std::string_view state) {
      const auto pthread = value_at<Address>(state, layout_.pthread);
      for (const RawFrame& frame :
           read_frames(objects, state, {}).value_or(std::vector<RawFrame>())) {
        const Range slots = kept_values(objects, frame);
        for (Address slot = slots.start; slot < slots.end; slot += 8) {
          if (const Address lock = lock_at(objects, slot))
            blocks_.insert({lock, {frame.address, slot, pthread}});
        }
      }
      return Clock::now() - started < 1s;
    };
    blocks_.clear();
    for (const Address interpreter : list_interpreters(objects))
      visit_states(objects, objects.word(interpreter + layout_.first_thread), note);
    search_due_ = started + kRestPerSearch * (Clock::now() - started);
  }

  std::shared_ptr<const Memory> memory_;
  Layout layout_;
  Objects objects_{*memory_, layout_};
  std::multimap<Address, Block> blocks_;  // by lock
  Time search_due_;
};

class Locks {
 public:
  Locks(std::shared_ptr<const Memory> memory, const Layout& layout)
      : memory_(std::move(memory)), layout_(layout) {}

  std::optional<RuntimeLock> awaited(const Call& futex, const Snapshot& copy,
                                     const RawFrame& frame) {
    const bool timed = futex.args[3] != 0;
    const ScriptFunction& function = *copy.script->frames[0].function;
    if (function.file == "threading.py") {
      // Its other waits are on locks that the waiter holds itself, for another thread to release.
      if (!matches_any(function.name, "*_wait_for_tstate_lock Thread.join")) return std::nullopt;
      const Address thread = objects_.word(variables_of(layout_, frame)) & ~kTagBits;
      const Address id = objects_.attribute(thread, "_native_id");
      if (objects_.type_name(id) != "int") return std::nullopt;
      const LockTurn turn{{objects_.memory.read<Tid>(id + layout_.header + 8).value_or(0)}};
      return RuntimeLock{
          .held = Held::Thread, .name = "thread", .timed = timed, .turn = turn, .identity = thread};
    }

    // From 3.13 a waiter notes the lock just before the semaphore that it sleeps on.
    const bool is_parked = layout_.minor >= 13 && copy.word_at(futex.args[0]);
    const Address parked_on =
        is_parked ? copy.word_at(futex.args[0] - 8).value_or(0) : futex.args[0];
    if (known_.size() > 4096) known_.clear();
    Found& found = known_[is_parked ? parked_on : futex.args[0]];
    if (found.object != 0) found = check(objects_, found.object, futex.args[0], parked_on);
    if (found.object == 0 && Clock::now() > found.until)
      found = search(futex.args[0], parked_on, copy, frame);
    if (found.object == 0) return std::nullopt;

    // A condition is built of a lock that its waiter holds itself.
    const auto is_wait = [](const ScriptFrame& caller) {
      return caller.function->name.ends_with("wait");
    };
    const std::span callers =
        std::span(copy.script->frames).first(std::min<size_t>(copy.script->frames.size(), 2));
    if (found.type == "_queue.SimpleQueue") return RuntimeLock{.name = "SimpleQueue"};
    if (found.type == "_thread.lock" && std::ranges::any_of(callers, is_wait))
      return RuntimeLock{.name = "condition"};

    RuntimeLock lock{.held = Held::Mutex, .name = "Lock", .timed = timed, .identity = found.object};
    if (found.type == "_thread.lock") {
      lock.read_turn = [blocks = blocks_, object = found.object] {
        return blocks->turn_of(object);
      };
      lock.turn.is_unread = true;
      return lock;
    }
    // The others keep their owner's pthread_t in the next word.
    lock.name = found.type == "_thread.RLock" ? "RLock" : "the lock of a buffered file";
    lock.read_turn = [memory = memory_, word = found.word] {
      return LockTurn{ids_of_pthread(*memory, memory->word(word + 8)), word};
    };
    lock.turn = lock.read_turn();
    return lock;
  }

 private:
  struct Found {
    Address object = 0;
    Address word = 0;  // in it, that is the lock or points to it
    std::string type;
    Time until;
  };

  // The futex is in a semaphore that the object points to, or else the waiter's own.
  Found check(const Objects& objects, Address object, Address futex, Address parked_on) const {
    constexpr size_t kLargest = 160;
    const uint32_t header = layout_.header;
    const std::string bytes = object > UINT16_MAX && object % 16 == 0 && object >> 47 == 0
                                  ? objects.bytes(object, header + kLargest)
                                  : "";
    for (size_t at = header; at < bytes.size(); at += 8) {
      const auto word = value_at<Address>(bytes, at);
      if (word != futex && word != parked_on && object + at != parked_on) continue;
      std::string type = name_at(objects, objects.type_of(object) + header + 8);
      if (!matches_any(type, at == header ? "_thread.lock _thread.RLock _queue.SimpleQueue"
                                          : "_io.Buffered*"))
        break;
      return {object, object + at, std::move(type)};
    }
    return {};
  }

  Found search(Address futex, Address parked_on, const Snapshot& copy,
               const RawFrame& frame) const {
    constexpr uint64_t kNativeFrames = 2048;
    const ReadAhead ahead(objects_.memory);
    const Objects objects(ahead, layout_);
    const uint32_t header = layout_.header;
    std::vector<Address> candidates{parked_on - header};
    const Address slots = variables_of(layout_, frame);
    for (Address slot = slots; slot < slots + 8 * kMostSlots / 2; slot += 8) {
      // It may be a bound method's.
      const Address value = candidates.emplace_back(objects.word(slot) & ~kTagBits);
      if (value > UINT16_MAX) candidates.push_back(objects.word(value + header + 8));
    }
    const Address sp = copy.stacks.empty() ? 0 : copy.stacks[0].start;
    for (Address at = sp; at < sp + kNativeFrames; at += 8)
      candidates.push_back(copy.word_at(at).value_or(0));
    for (const Address object : candidates) {
      if (Found found = check(objects, object, futex, parked_on); found.object != 0) return found;
    }
    return {.until = Clock::now() + 1s};
  }

  std::shared_ptr<const Memory> memory_;
  Layout layout_;
  Objects objects_{*memory_, layout_};
  std::unordered_map<Address, Found> known_;  // by futex
  // For the wait stage.
  std::shared_ptr<Blocks> blocks_ = std::make_shared<Blocks>(memory_, layout_);
};

}  // namespace

LockReader make_lock_reader(std::shared_ptr<const Memory> memory, const Layout& layout) {
  return std::bind_front(&Locks::awaited, std::make_shared<Locks>(std::move(memory), layout));
}

}  // namespace stacksnap::python
