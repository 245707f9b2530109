#include "runtimes/go/goroutines.h"

#include <algorithm>
#include <utility>

#include "arch/instruction.h"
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

}  // namespace

void GoroutineReader::walk(std::string_view g, bool in_call, TaskGroup& found) {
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
std::optional<TaskGroup> GoroutineReader::read_one(Address address, bool on_threads_too) {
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
      found.state = reason < layout_.wait_reasons.size() ? layout_.wait_reasons[reason] : "waiting";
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
      found.waited.least = found.waited.most = collections_.waited(*memory_, Time(Duration(stamp)));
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
void GoroutineReader::find_suspects(std::vector<TaskGroup>& groups,
                                    const std::vector<std::string>& stacks) {
  constexpr size_t kMostLocks = 16, kMostGroups = 500, kMostCode = 4096;
  // From the start of a struct that begins with a few fields and an RWMutex, to its semaphores.
  constexpr uint64_t kReach = 48;
  std::vector<Address> locks;
  for (const TaskGroup& group : groups) {
    if (group.lock != 0 && locks.size() < kMostLocks && std::ranges::count(locks, group.lock) == 0)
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

TaskList GoroutineReader::read(const TaskOrder& order) {
  collections_.begin_survey();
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
    const auto add = [&](Address word) { key.append(reinterpret_cast<char*>(&word), sizeof word); };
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

}  // namespace stacksnap::go
