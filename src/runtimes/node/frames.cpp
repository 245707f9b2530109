#include "runtimes/node/frames.h"

#include "runtimes/table.h"
#include "unwind/stepper.h"

namespace stacksnap::node {
namespace {

// The interpreter's own registers.
constexpr unsigned kOffsetRegister = 9, kBytecodeRegister = 12;
// For WalkedFrame::function: it is a JavaScript frame, and its function is not known.
constexpr Address kUnread = 1;

uint64_t word(const Snapshot& snapshot, Address address) {
  return snapshot.word_at(address).value_or(0);
}

}  // namespace

const Runtime& Code::runtime() const { return kNode; }

// Pages are added within a range that was reserved for them, and may be newer than our list.
bool Code::is_compiled(Address pc) const {
  constexpr uint64_t kReserved = 128 << 20;
  if (const Mapping* mapping = space->find(pc)) return mapping->inode == 0 && mapping->path.empty();
  const auto is_near = [&](const Range& range) {
    return pc + kReserved - range.start < 2 * kReserved;
  };
  return std::any_of(builtins.begin() + 1, builtins.end(), is_near) ||
         std::ranges::any_of(space->mappings, [&](const Mapping& mapping) {
           return mapping.path.empty() && is_near(mapping.range);
         });
}

Address Code::shared_at(const Snapshot& snapshot, Address fp) const {
  const auto found = functions.find(word(snapshot, fp + kClosureAt));
  return word(snapshot, fp + kKindAt) % 2 == 1 && found != functions.end() ? found->second : 0;
}

const Unit* Code::bytecode_at(const Snapshot& snapshot, Address fp) const {
  return value_for(bytecodes, key_of(shared_at(snapshot, fp), word(snapshot, fp + kBytecodeAt)));
}

// Whether the frame at `fp` is shown to be that of the compiled code at `pc`.
bool Code::owns(const Snapshot& snapshot, Address pc, Address fp) const {
  const Unit* unit = value_for(sites, pc);
  if (unit == nullptr) return false;
  if (unit->bytecode != 0) return word(snapshot, fp + kBytecodeAt) == unit->bytecode;
  return unit->shared != 0 && unit->shared == shared_at(snapshot, fp);
}

// Where the return address is, if the code has no frame just now and fp is its caller's.
Address Code::return_slot(const Snapshot& snapshot, const Position& at) const {
  constexpr uint64_t kMostPushed = 64 * kWord;
  const Address pc = at.place.address.value;
  const Address fp = at.registers.get(arch::kFp).value_or(0);
  const bool is_first = !at.place.address.is_return;
  if (!is_builtin(pc) && (!is_first || owns(snapshot, pc, fp))) return 0;
  for (Address slot = at.sp(); slot < std::min(fp, at.sp() + kMostPushed); slot += kWord) {
    const Address found = word(snapshot, slot);
    // A frame may hold what an earlier one left, so only the top is taken on trust.
    const bool is_at_top =
        is_first && (slot == at.sp() || (slot == at.sp() + kWord && word(snapshot, at.sp()) == fp));
    if (owns(snapshot, found, fp) || (is_at_top && is_builtin(found) &&
                                      (!is_builtin(pc) || bytecode_at(snapshot, fp) != nullptr)))
      return slot;
  }
  return 0;
}

Step Code::step(Stepper& stepper, const Position& at) const {
  const Snapshot& snapshot = stepper.snapshot();
  const Address fp = at.registers.get(arch::kFp).value_or(0);
  if (fp < at.sp() || fp % kWord != 0) return stepper.without_table(at);
  if (const Address slot = return_slot(snapshot, at)) {
    Registers caller;
    caller.pc = word(snapshot, slot);
    caller.set(arch::kSp, slot + kWord);
    caller.set(arch::kFp, fp);
    return stepper.arrive(at, {caller}, false);
  }
  const Step step =
      stepper.arrive(at, apply_rule(frame_pointer_rule(), at.registers, snapshot), false);
  return step.caller || step.verdict == Verdict::CopyCut ? step : stepper.without_table(at);
}

void Code::describe(const Snapshot& snapshot, const Position& at, WalkedFrame& frame) const {
  const Address pc = frame.address.value;
  const Address fp = at.registers.get(arch::kFp).value_or(0);
  if (fp < at.sp() || return_slot(snapshot, at) != 0) return;
  const Unit* compiled = value_for(sites, pc);
  if (compiled != nullptr && (compiled->bytecode == 0 || !owns(snapshot, pc, fp))) return;
  const Address array = word(snapshot, fp + kBytecodeAt);
  if (bytecode_at(snapshot, fp) == nullptr) {
    // A builtin's frame has a closure too, but is named by its symbol.
    const bool is_script =
        !is_builtin(pc) ||
        (array % 2 == 1 && (word(snapshot, fp + kOffsetAt) & UINT32_MAX) == 0 &&
         word(snapshot, fp + kOffsetAt) >> 32 >= static_cast<uint64_t>(bytecodes_at) - 2);
    if (word(snapshot, fp + kKindAt) % 2 == 1 && is_script) frame.function = kUnread;
    return;
  }
  frame.function = key_of(shared_at(snapshot, fp), array);
  if (!is_builtin(pc)) return;
  // The frame has it only as of its last call.
  const Registers& live = snapshot.registers;
  const bool is_live = live.get(arch::kFp) == fp && live.get(kBytecodeRegister) == array;
  const uint64_t offset =
      is_live ? live.get(kOffsetRegister).value_or(0) : word(snapshot, fp + kOffsetAt) >> 32;
  frame.offset = static_cast<int>(offset & 0xffffff) + 1 - bytecodes_at;
}

GeneratedCode::Names Code::name(const WalkedFrame& frame) const {
  if (frame.function == kUnread) return {};
  const Unit* compiled = value_for(sites, frame.address.value);
  const int offset = compiled != nullptr
                         ? static_cast<int>(frame.address.inside() - compiled->code.start)
                         : frame.offset;
  if (frame.function == 0) {
    if (compiled != nullptr && compiled->function.named) return {compiled->frames_at(offset)};
    return {.is_native = true};
  }
  const Unit& unit = *bytecodes.at(frame.function);
  return {unit.frames_at(compiled != nullptr ? compiled->bytecode_offset(offset) : offset)};
}

}  // namespace stacksnap::node
