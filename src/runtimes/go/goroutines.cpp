// Lists goroutines with their stacks. Nothing is stopped for this, so one counts only if it is the
// same after its stack has been read.
#include <algorithm>
#include <unordered_map>
#include <utility>

#include "arch/instruction.h"
#include "runtimes/go/reader.h"
#include "runtimes/read_ahead.h"
#include "symbols/bytes.h"

namespace stacksnap::go {
namespace {

enum Status : uint32_t {
  kRunnable = 1,
  kRunning = 2,
  kInCall = 3,
  kWaiting = 4,
  kBeingMoved = 8,
  kPreempted = 9,
  kLeaked = 10,
  kBeingScanned = 0x1000,
};

constexpr uint64_t kMostGoroutines = 1 << 24;
constexpr uint64_t kLargestStack = 1 << 20;

// In mstats, of mstats.go: the last end, the total of the pauses, a ring of pauses, a ring of ends
// in Unix time, and the number of collections.
constexpr size_t kRing = 256;
constexpr size_t kEnds = 16 + 8 * kRing;
constexpr size_t kCount = kEnds + 8 * kRing;

// Variables are sorted by size, and the largest may never have been touched.
Address find_statistics(const Memory& memory, Range variables) {
  constexpr uint64_t kSearched = 2 << 20;
  constexpr uint64_t kYear2020 = uint64_t{1'577'836'800} * 1'000'000'000;
  const ReadAhead ahead(memory);
  for (Address at = variables.start; at - variables.start < std::min(variables.size(), kSearched);
       at += 8) {
    const uint64_t last = ahead.word(at);
    if (last < kYear2020) continue;
    const uint32_t count = ahead.read<uint32_t>(at + kCount).value_or(0);
    if (count > 1 && ahead.word(at + kEnds + 8 * ((count - 1) % kRing)) == last) return at;
  }
  return 0;
}

class GoroutineReader {
 public:
  GoroutineReader(std::shared_ptr<const Memory> memory, GoLayout layout, FrameAt frame_at)
      : memory_(std::move(memory)), layout_(std::move(layout)), frame_at_(std::move(frame_at)) {}

  TaskList read(const TaskOrder& order) {
    collection_ends_.reset();
    const auto slice = memory_->read<std::array<uint64_t, 2>>(layout_.goroutines);
    const uint64_t count = slice ? std::min((*slice)[1], kMostGoroutines) : 0;
    TaskList list{.weight = order.weight(count)};
    constexpr size_t kMostKnownFrames = 1 << 20;
    if (frames_.size() > kMostKnownFrames) frames_.clear();
    const ReadAhead ahead(*memory_);
    std::unordered_map<std::string, size_t> places;
    std::vector<std::string> stacks;  // of each group's first
    for (uint64_t i = order.offset % list.weight; slice && i < count; i += list.weight) {
      const auto address = ahead.read<Address>((*slice)[0] + 8 * i);
      if (!address) break;
      std::optional<TaskGroup> found = read_one(*address, order.on_threads_too);
      if (!found) continue;
      std::string key = found->state;
      const auto add = [&](Address word) {
        key.append(reinterpret_cast<char*>(&word), sizeof word);
      };
      add(found->creator);
      if (!order.for_survey) found->lock = 0;
      add(found->lock);
      for (const CodeAddress& frame : found->frames) add(frame.value);
      const Waited waited = found->waited;
      const std::vector<uint64_t> ids = std::exchange(found->ids, {});
      const auto [place, is_new] = places.try_emplace(std::move(key), list.groups.size());
      if (is_new) list.groups.push_back(std::move(*found));
      TaskGroup& group = list.groups[place->second];
      if (order.for_survey && is_new) {
        constexpr size_t kSearched = 16 << 10;
        stacks.push_back(stack_.substr(0, kSearched));
        if (poll_ != 0) group.descriptor = memory_->read<int>(poll_ + 8).value_or(-1);
      }
      if (order.for_survey) std::ranges::copy(ids, std::back_inserter(group.ids));
      group.count += list.weight;
      group.waited.add(waited);
    }
    if (order.for_survey) find_suspects(list.groups, stacks);
    return list;
  }

 private:
  // A lower bound, or 0. The collector stamps a goroutine that it finds waiting, but
  // with the time of the collection before, when the goroutine may not even have existed. So the
  // wait is counted from the end of the collection that gave the stamp, which the runtime's
  // statistics have for the last 256.
  Duration waited_since(Time stamp) {
    if (!statistics_) statistics_ = find_statistics(*memory_, layout_.plain_variables);
    if (!collection_ends_) {
      const Duration unix_now = std::chrono::system_clock::now().time_since_epoch();
      const Time now = Clock::now();
      const auto ring = *statistics_ != 0
                            ? memory_->read<std::array<int64_t, kRing>>(*statistics_ + kEnds)
                            : std::nullopt;
      collection_ends_.emplace();
      for (const int64_t end : ring.value_or(std::array<int64_t, kRing>())) {
        if (end > 0 && Duration(end) < unix_now)
          collection_ends_->push_back(now - (unix_now - Duration(end)));
      }
      std::ranges::sort(*collection_ends_);
    }
    // The first is the end of the collection whose time the stamp has.
    const auto first = std::ranges::upper_bound(*collection_ends_, stamp);
    return collection_ends_->end() - first < 2 ? Duration() : Clock::now() - first[1];
  }

  void walk(std::string_view g, bool in_call, TaskGroup& found) {
    const GoFields& fields = layout_.fields;
    const uint64_t pushed = arch::kInstructionSet.pushed_by_call;
    const auto sp = value_at<Address>(g, in_call ? fields.syscall_sp : fields.sp);
    const auto top = value_at<Address>(g, fields.stack + 8);
    const std::string& stack = stack_ = memory_->bytes(sp, std::min(top - sp, kLargestStack));
    poll_ = 0;
    CodeAddress pc{value_at<Address>(g, in_call ? fields.syscall_pc : fields.pc), true};
    for (uint64_t at = 0; at <= stack.size();) {
      const auto frame_at = [&](Address address) -> const std::optional<TableFrame>& {
        const auto [entry, is_new] = frames_.try_emplace(address);
        return is_new ? entry->second = frame_at_(address) : entry->second;
      };
      // One that has yet to start is at its function's first instruction.
      if (const auto& exact = frame_at(pc.value); exact && exact->at_entry) pc.is_return = false;
      const std::optional<TableFrame>& frame = frame_at(pc.inside());
      if (!frame) return;
      found.frames.push_back(pc);
      // An argument that is needed after a call is kept just above the function's frame.
      const auto argument = value_at<Address>(stack, at + frame->size + 8);
      if (frame->kind == kSemaphore) found.lock = argument;
      if (frame->kind == kPollWait) poll_ = argument;
      // A call back from C is made to look like a call from where Go went to C.
      found.complete = frame->outermost && frame->kind != kCallback;
      if (found.complete) return;
      const bool in_link = pushed == 0 && frame->size == 0;
      if (in_link && found.frames.size() > 1) return;
      pc = {in_link ? value_at<Address>(g, fields.link)
                    : value_at<Address>(stack, pushed == 0 ? at : at + frame->size),
            frame->kind != kInterruption};
      at += frame->size + pushed;
    }
  }

  // None for one that is dead, or not wanted.
  std::optional<TaskGroup> read_one(Address address, bool on_threads_too) {
    constexpr int kAttempts = 4;
    const GoFields& fields = layout_.fields;
    const auto status_in = [&](std::string_view g) {
      return value_at<uint32_t>(g, fields.status) & ~kBeingScanned;
    };
    std::string g = memory_->bytes(address, fields.g_size);
    for (int attempt = 1;; ++attempt) {
      const auto word = [&](uint32_t offset) { return value_at<uint64_t>(g, offset); };
      const uint32_t status = status_in(g);
      const size_t reason = value_at<uint8_t>(g, fields.wait_reason);
      TaskGroup found{.complete = false, .creator = word(fields.creator)};
      if (word(fields.self) != address) return std::nullopt;
      found.ids = {(word(fields.id) << 8 | value_at<uint8_t>(g, fields.runs)) * 0x9e3779b97f4a7c15 ^
                   word(fields.pc)};
      if (status == kWaiting || status == kLeaked) {
        found.state =
            reason < layout_.wait_reasons.size() ? layout_.wait_reasons[reason] : "waiting";
      } else if (status == kRunnable || status == kPreempted || status == kBeingMoved) {
        found.state = "runnable";
        found.runs = true;
      } else if (on_threads_too && (status == kRunning || status == kInCall)) {
        found.state = status == kRunning ? "running" : "syscall";
        found.runs = status == kRunning;
      } else {
        return std::nullopt;
      }
      if (const auto stamp = static_cast<int64_t>(word(fields.wait_since)); stamp > 0) {
        found.waited.least = found.waited.most = waited_since(Time(Duration(stamp)));
      }
      // Its thread has the stack, so none is missing.
      found.complete = status == kRunning;
      if (status == kRunning) return found;

      walk(g, word(fields.syscall_sp) != 0, found);
      const std::string after = memory_->bytes(address, fields.g_size);
      const bool still =
          status != kBeingMoved && status_in(after) == status &&
          std::ranges::all_of(
              std::array{fields.id, fields.stack, fields.sp, fields.pc, fields.syscall_sp},
              [&](uint32_t offset) { return value_at<uint64_t>(after, offset) == word(offset); });
      if (still && (found.complete || attempt == kAttempts)) return found;
      if (attempt == kAttempts)
        return TaskGroup{
            .complete = false, .state = "moving", .runs = true, .creator = found.creator};
      g = after;
    }
  }

  // A mutex records no owner. But its holder mostly has its address on the stack, for the deferred
  // Unlock, or has passed an instruction that names it, if it is a global one.
  void find_suspects(std::vector<TaskGroup>& groups, const std::vector<std::string>& stacks) {
    constexpr size_t kMostLocks = 16, kMostGroups = 500, kMostCode = 4096;
    // From the start of a struct that begins with a few fields and an RWMutex, to its semaphores.
    constexpr uint64_t kReach = 48;
    std::vector<Address> locks;
    for (const TaskGroup& group : groups) {
      if (group.lock != 0 && locks.size() < kMostLocks &&
          std::ranges::count(locks, group.lock) == 0)
        locks.push_back(group.lock);
    }
    const ReadAhead ahead(*memory_);
    for (size_t i = 0; !locks.empty() && i < std::min(groups.size(), kMostGroups); ++i) {
      TaskGroup& group = groups[i];
      const auto note = [&](Address word) {
        for (const Address lock : locks) {
          if (lock - word <= kReach && lock != group.lock &&
              std::ranges::count(group.may_hold, lock) == 0)
            group.may_hold.push_back(lock);
        }
      };
      for (size_t at = 0; at < stacks[i].size(); at += 8) note(value_at<Address>(stacks[i], at));
      for (const CodeAddress& pc : group.frames) {
        const uint32_t size =
            std::min<uint32_t>(frames_[pc.inside()].value_or(TableFrame()).offset, kMostCode);
        const std::string code = ahead.bytes(pc.inside() - size, size);
        // On x86-64, an operand that is relative to the end of its instruction.
        for (size_t at = 1; at + 4 <= code.size(); ++at) {
          if ((code[at - 1] & 0xc7) == 0x05)
            note(pc.inside() - size + at + 4 + value_at<int32_t>(code, at));
        }
      }
    }
  }

  std::shared_ptr<const Memory> memory_;
  GoLayout layout_;
  FrameAt frame_at_;
  std::optional<Address> statistics_;
  std::optional<std::vector<Time>> collection_ends_;  // for one reading
  std::string stack_;                                 // of the last walk
  Address poll_ = 0;  // the runtime's record of the descriptor that it waits on
  std::unordered_map<Address, std::optional<TableFrame>> frames_;
};

}  // namespace

TaskReader make_task_reader(std::shared_ptr<const Memory> memory, GoLayout layout,
                            FrameAt frame_at) {
  return std::bind_front(
      &GoroutineReader::read,
      std::make_shared<GoroutineReader>(std::move(memory), std::move(layout), std::move(frame_at)));
}

}  // namespace stacksnap::go
