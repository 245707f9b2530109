#include "runtimes/python/locks.h"

#include <map>
#include <set>
#include "runtimes/read_ahead.h"
#include "runtimes/scripts.h"
#include "symbols/bytes.h"

namespace stacksnap::python {
namespace {

using namespace std::chrono_literals;

constexpr uint64_t kMostSlots = 256;
constexpr Address kTagBits = 3;

// Where a frame has its variables, and then its stack of values. With `values`, only the second.
Range slots_of(const Objects& objects, const RawFrame& frame, bool values) {
  const Layout& layout = objects.layout;
  const auto count = [&](Address at) {
    return uint64_t{8} * std::min<uint64_t>(objects.word(at) & UINT32_MAX, kMostSlots);
  };
  if (layout.minor < 11) {
    const Address start = frame.address + (layout.minor == 10 ? 352 : 360);
    return {start, start + count(frame.address + 16)};
  }
  // A code object has the size of the stack just before its first line, and that of the rest after.
  const Address stack = frame.address + layout.locals + count(frame.code + layout.first_line + 4);
  return {values ? stack : frame.address + layout.locals,
          stack + count(frame.code + layout.first_line - 4)};
}

std::string name_at(const Objects& objects, Address pointer) {
  return std::string(string_at(objects.bytes(objects.word(pointer), 32), 0));
}

}  // namespace

// A plain Lock records no owner. But `with lock:` leaves its __exit__ on the stack of values until
// the block ends: as a bound method, or from 3.14 as the method and then the lock.
class Locks::Blocks {
 public:
  explicit Blocks(Instance runtime) : runtime_(std::move(runtime)) {}

  LockTurn turn_of(Address lock) {
    if (Clock::now() > search_due_ && holder_of(lock).empty()) search();
    return {holder_of(lock), lock, true};
  }

 private:
  struct Block {
    RawFrame frame;
    Address slot = 0;
    Address pthread = 0;
  };

  // The lock whose block begins at `slot`, or 0. One that is still being entered has none.
  Address lock_at(Objects& objects, const RawFrame& frame, Address slot) const {
    const Layout& layout = objects.layout;
    const auto value = [&](Address index) { return objects.word(slot + 8 * index) & ~kTagBits; };
    if (layout.minor >= 14) {
      const auto is_method = [&](Address object, std::string_view name) {
        return objects.type_name(object) == "method_descriptor" &&
               name_at(objects, objects.word(object + layout.header + 24)) == name;
      };
      return is_method(value(0), "__exit__") &&
                     !(value(3) == value(1) && is_method(value(2), "__enter__"))
                 ? value(1)
                 : 0;
    }
    const Address method = value(0);
    if (method <= UINT16_MAX || !objects.type_name(method).starts_with("builtin_") ||
        name_at(objects, objects.word(method + layout.header)) != "__exit__")
      return 0;
    return is_entering(objects, frame, slot) ? 0 : objects.word(method + layout.header + 8);
  }

  // Of the blocks of a frame that is at the start of one, that is the last.
  bool is_entering(Objects& objects, const RawFrame& known, Address slot) const {
    constexpr uint32_t kBytecode = 48, kBytes = 32;
    const int minor = objects.layout.minor;
    const RawFrame frame =
        parse_frame(objects.layout, objects.bytes(known.address, frame_size(objects.layout)));
    const Address instruction = minor >= 11 ? frame.instruction
                                            : objects.word(frame.code + kBytecode) + kBytes +
                                                  frame.instruction * (minor == 10 ? 2 : 1);
    const uint8_t begins_block = minor == 13   ? 2
                                 : minor >= 11 ? 53
                                               : 143;  // BEFORE_WITH, SETUP_WITH
    if (frame.code != known.code) return true;
    if (objects.memory.read<uint8_t>(instruction) != begins_block) return false;
    for (Address later = slot + 8, end = slots_of(objects, known, true).end; later < end;
         later += 8) {
      const Address method = objects.word(later);
      if (method > UINT16_MAX && objects.type_name(method).starts_with("builtin_") &&
          name_at(objects, objects.word(method + objects.layout.header)) == "__exit__")
        return false;
    }
    return true;
  }

  // Only one that is alone: a Condition's waiters are within its block too.
  std::vector<Tid> holder_of(Address lock) {
    std::set<Address> holders;
    for (auto [at, end] = blocks_.equal_range(lock); at != end; ++at) {
      if (lock_at(objects_, at->second.frame, at->second.slot) == lock)
        holders.insert(at->second.pthread);
    }
    return holders.size() == 1 ? ids_of_pthread(objects_.memory, *holders.begin())
                               : std::vector<Tid>();
  }

  void search() {
    constexpr int kRestPerSearch = 50;
    const Time started = Clock::now();
    const ReadAhead ahead(objects_.memory);
    Objects objects(ahead, runtime_.layout);
    blocks_.clear();
    for (const Address interpreter : list_interpreters(objects, runtime_.anchors.runtime)) {
      visit_states(
          objects, objects.word(interpreter + runtime_.layout.first_thread),
          [&](Address, std::string_view state) {
            for (const RawFrame& frame :
                 read_frames(objects, state, {}).value_or(std::vector<RawFrame>())) {
              const Range slots = slots_of(objects, frame, true);
              for (Address slot = slots.start; slot < slots.end; slot += 8) {
                if (const Address lock = lock_at(objects, frame, slot))
                  blocks_.insert(
                      {lock, {frame, slot, value_at<Address>(state, runtime_.layout.pthread)}});
              }
            }
            return Clock::now() - started < 1s;
          });
    }
    search_due_ = started + kRestPerSearch * (Clock::now() - started);
  }

  Instance runtime_;
  Objects objects_{*runtime_.memory, runtime_.layout};
  std::multimap<Address, Block> blocks_;  // by lock
  Time search_due_;
};

Locks::Locks(const Instance& runtime)
    : runtime_(runtime),
      objects_(*runtime_.memory, runtime_.layout),
      blocks_(std::make_shared<Blocks>(runtime)) {}

// The futex is in a semaphore that the object points to, or else the waiter's own.
Locks::Found Locks::check(const Objects& objects, Address object, Address futex,
                          Address parked_on) const {
  constexpr size_t kLargest = 160;
  const uint32_t header = runtime_.layout.header;
  const std::string bytes = object > UINT16_MAX && object % 16 == 0 && object >> 47 == 0
                                ? objects.bytes(object, header + kLargest)
                                : "";
  for (size_t at = header; at < bytes.size(); at += 8) {
    const auto word = value_at<Address>(bytes, at);
    if (word != futex && word != parked_on && object + at != parked_on) continue;
    std::string type = name_at(objects, objects.type_of(object) + header + 8);
    if (!matches_any(type, at == header ? "_thread.lock _thread.RLock" : "_io.Buffered*")) break;
    return {object, object + at, std::move(type)};
  }
  return {};
}

Locks::Found Locks::search(Address futex, Address parked_on, const Snapshot& copy,
                           const RawFrame& frame) const {
  constexpr uint64_t kNativeFrames = 2048;
  const ReadAhead ahead(objects_.memory);
  const Objects objects(ahead, runtime_.layout);
  const uint32_t header = runtime_.layout.header;
  std::vector<Address> candidates{parked_on - header};
  const Range slots = slots_of(objects, frame, false);
  for (Address slot = slots.start; slot < slots.end; slot += 8) {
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

std::optional<RuntimeLock> Locks::awaited(const Call& futex, const Snapshot& copy,
                                          const RawFrame& frame) {
  const bool timed = futex.args[3] != 0;
  const ScriptFunction& function = *copy.script->frames[0].function;
  if (function.file == "threading.py") {
    // Its other waits are on locks that the waiter holds itself, for another thread to release.
    if (!matches_any(function.name, "*_wait_for_tstate_lock Thread.join")) return std::nullopt;
    const Address thread = objects_.word(slots_of(objects_, frame, false).start) & ~kTagBits;
    const Address id = objects_.attribute(thread, "_native_id");
    if (objects_.type_name(id) != "int") return std::nullopt;
    const LockTurn turn{{objects_.memory.read<Tid>(id + runtime_.layout.header + 8).value_or(0)}};
    return RuntimeLock{
        .held = Held::Thread, .name = "thread", .timed = timed, .turn = turn, .identity = thread};
  }

  // From 3.13 a waiter notes the lock just before the semaphore that it sleeps on.
  const bool is_parked = runtime_.layout.minor >= 13 && copy.word_at(futex.args[0]);
  const Address parked_on = is_parked ? copy.word_at(futex.args[0] - 8).value_or(1) : 1;
  if (known_.size() > 4096) known_.clear();
  Found& found = known_[is_parked ? parked_on : futex.args[0]];
  if (found.object != 0) found = check(objects_, found.object, futex.args[0], parked_on);
  if (found.object == 0 && Clock::now() > found.until)
    found = search(futex.args[0], parked_on, copy, frame);
  if (found.object == 0) return std::nullopt;

  RuntimeLock lock{.held = Held::Mutex, .name = "Lock", .timed = timed, .identity = found.object};
  if (found.type == "_thread.lock") {
    lock.read_turn = [blocks = blocks_, object = found.object] { return blocks->turn_of(object); };
    lock.turn.is_unread = true;
    return lock;
  }
  // The others keep their owner's pthread_t in the next word.
  lock.name = found.type == "_thread.RLock" ? "RLock" : "the lock of a buffered file";
  lock.read_turn = [memory = runtime_.memory, word = found.word] {
    return LockTurn{ids_of_pthread(*memory, memory->word(word + 8)), word};
  };
  lock.turn = lock.read_turn();
  return lock;
}

}  // namespace stacksnap::python
