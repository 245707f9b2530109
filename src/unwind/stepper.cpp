#include "unwind/stepper.h"

#include <algorithm>

#include "symbols/module.h"
#include "unwind/study.h"

namespace stacksnap {
namespace {

constexpr uint64_t kLargestFrame = uint64_t{1} << 20;

Step ended(Verdict verdict) { return {.verdict = verdict}; }
Step lost() { return {.lost = true}; }

bool needs_fp(const FrameRule& rule, const Position& at) {
  return rule.base == arch::kFp && !at.registers.get(arch::kFp);
}

// HotSpot's interpreter calls a few bytes ahead on its way into the VM. That makes no frame.
bool follows_local_call(const Place& place) {
  const std::optional<arch::Target>& call = place.site->call;
  return place.module == nullptr && call && call->kind == arch::Target::Kind::Direct &&
         call->address - place.address.value < 16;
}

// From fp to the return address.
int64_t slot_above_fp(const FrameRule& rule) {
  const bool plain = !rule.has_expression && rule.return_address.kind == Saved::Kind::AtCfa;
  return plain ? rule.offset + rule.return_address.where : kWord;
}

}  // namespace

Position Stepper::first() {
  return {snapshot_.registers, sites_.find(space_, {snapshot_.registers.pc, false})};
}

WalkedFrame Stepper::frame_at(const Position& at, bool unproven) const {
  // A planted return address is named by the code that it points at, not by what lies before.
  const CodeAddress& address = at.place.address;
  WalkedFrame frame{{address.value, address.is_return && !at.place.site->planted}, unproven};
  frame.is_signal_return =
      at.place.site->kind == Site::Kind::SignalReturn || at.place.site->rule.is_signal_frame;
  if (is_generated(address.value)) snapshot_.generated->describe(snapshot_, at, frame);
  return frame;
}

Verdict Stepper::off_copy(Address address) const {
  constexpr uint64_t kLargestStack = uint64_t{1} << 30;
  const auto leads_on_to_it = [&](const StackCopy& copy) {
    return address + kWord - copy.range().end - 1 < kLargestStack;
  };
  const bool cut = snapshot_.partial && std::ranges::any_of(snapshot_.stacks, leads_on_to_it);
  return cut ? Verdict::CopyCut : Verdict::Corrupt;
}

bool Stepper::is_return_address(uint64_t word) {
  const CodeAddress address{word & arch::kAddressBits, true};
  const Mapping* mapping = space_.find(address.inside());
  if (mapping == nullptr || !mapping->executable) return false;
  const Place place = sites_.find(space_, address);
  return (place.site->call && !follows_local_call(place)) || place.site->planted;
}

// A JIT may have mapped it since the address space was read.
bool Stepper::may_be_new_code(const Place& place) const {
  return place.site->call && std::ranges::any_of(space_.mappings, [](const Mapping& mapping) {
           return mapping.executable && mapping.path.empty();
         });
}

Step Stepper::arrive(const Position& from, const Unwound& unwound, bool interrupted) {
  constexpr unsigned kMostStackSwitches = 1024;
  const FrameRule& rule = from.place.site->rule;
  const bool may_switch = snapshot_.is_away && from.place.site->kind == Site::Kind::Cfi &&
                          (rule.base != arch::kSp || rule.has_expression);
  if (!unwound.caller) {
    if (!unwound.missing) return ended(Verdict::EngineFailed);
    const bool is_far = may_switch && (*unwound.missing - from.sp() > kLargestFrame ||
                                       off_copy(*unwound.missing) != Verdict::CopyCut);
    return {.verdict = is_far ? Verdict::CopyCut : off_copy(*unwound.missing),
            .leads_to = is_far ? *unwound.missing : 0};
  }
  Step step;
  Position& to =
      step.caller.emplace(Position{*unwound.caller, {}, 0, from.stack_switches, from.callback_sp});
  to.registers.pc &= arch::kAddressBits;

  // No walk can loop: sp rises at every call. It may stay where it is only in a frame that has made
  // none, as vfork's does, and may fall only where the thread changed stacks.
  const bool rose = to.sp() > from.sp() || (to.sp() == from.sp() && !from.place.address.is_return);
  const bool switched = interrupted || may_switch;
  if (switched && to.sp() <= from.sp()) ++to.stack_switches;
  if (switched ? to.stack_switches > kMostStackSwitches : !rose) return ended(Verdict::Corrupt);
  to.place = sites_.find(space_, {to.registers.pc, !interrupted});
  if (interrupted || is_generated(to.registers.pc)) return step;

  const Site& site = *to.place.site;
  if (to.place.module != nullptr) {
    // Before glibc 2.20, a lock's slow path is jumped to, and its table computes the way back.
    const bool computed = from.place.site->rule.return_address.kind == Saved::Kind::ByExpression;
    if (!site.call && !site.planted && site.runtime == nullptr && !computed)
      return ended(Verdict::Corrupt);
  } else {
    // An interpreter that a JIT made pushes return addresses with no call, so any code will do.
    const Mapping* mapping = space_.find(to.place.address.inside());
    if (mapping != nullptr ? !mapping->executable : !may_be_new_code(to.place)) {
      return ended(Verdict::Corrupt);
    }
  }
  return step;
}

// HotSpot's interpreter puts its locals between a compiled caller's frame and the return address.
// Below the saved fp it keeps the caller's real sp, and then its own last sp, if any. While it is
// still building the frame, the caller's sp is in a register.
Address Stepper::sp_before_call(const Position& at, Address cfa) const {
  constexpr uint64_t kMostLocals = uint64_t{64} << 10;
  const Address record = cfa - 2 * kWord;
  const auto pushed = [&](Address slot, uint64_t until_then) {
    return slot >= at.sp() ? snapshot_.word_at(slot).value_or(0) : until_then;
  };
  const uint64_t callers = pushed(record - kWord, at.registers.get(arch::kSenderSp).value_or(0));
  const uint64_t own = pushed(record - 2 * kWord, 0);
  const bool own_fits = record - own < kMostLocals || -own < kMostLocals;  // newer ones count slots
  return own_fits && callers - cfa < kMostLocals ? callers : 0;
}

Step Stepper::by_rule(const Position& at, const FrameRule& rule) {
  const Saved& return_address = rule.return_address;
  if (!at.registers.get(rule.base) ||
      (return_address.kind == Saved::Kind::InRegister && !at.registers.get(return_address.where))) {
    return lost();
  }
  const Unwound unwound = at.place.site->kind == Site::Kind::Cfi
                              ? engine_.step(snapshot_, {at.registers, at.place.address.inside(),
                                                         at.place.location(), rule})
                              : apply_rule(rule, at.registers, snapshot_);
  Step step = arrive(at, unwound, rule.is_signal_frame);
  const bool may_be_interpreter =
      at.place.module == nullptr && (rule.base == arch::kFp || !at.place.address.is_return);
  if (step.caller && may_be_interpreter) {
    step.caller->sp_before_call = sp_before_call(at, step.caller->sp());
  }
  return step;
}

Step Stepper::with_fp(Position at, const FrameRule& rule, Address fp) {
  at.registers.set(arch::kFp, fp);
  return by_rule(at, rule);
}

Step Stepper::by_table(const Position& at) {
  const FrameRule& rule = at.place.site->rule;
  if (!needs_fp(rule, at)) {
    Step step = by_rule(at, rule);
    const bool redirected =
        at.place.site->throws && step.caller && link(*step.caller, at) == CallLink::None;
    return redirected ? ended(Verdict::Corrupt) : step;
  }

  // /proc does not show fp, but in a frame of fixed size the code does.
  const std::optional<Distance>& distance = fp_above_sp(space_, at.place);
  if (!distance || !distance->exact()) return lost();
  Step step = with_fp(at, rule, at.sp() + distance->least);
  step.unproven = step.caller && link(*step.caller, at) == CallLink::None;
  return step;
}

Step Stepper::by_way_out(const Position& at, const WayOut& way) {
  if (at.sp_before_call != 0 && way.rule.base == arch::kSp) {
    Position moved = at;
    moved.registers.set(arch::kSp, at.sp_before_call);
    if (Step step = by_rule(moved, way.rule); step.caller) return step;
  }
  Step step = by_rule(at, way.rule);
  if (step.caller && follows_local_call(step.caller->place)) return lost();
  // V8's baseline code has a callee build its frame, which no reading of its own code shows.
  step.unproven = way.rule.base == arch::kFp && !at.place.address.is_return &&
                  is_return_address(snapshot_.word_at(at.sp()).value_or(0));
  // Its callee may have realigned the stack, and so have left us with the wrong sp.
  const bool doubtful =
      way.by_computed_jump || (at.place.address.is_return && at.place.module != nullptr &&
                               at.place.module->function_at(at.place.location().address));
  if (step.caller && doubtful && link(*step.caller, at) == CallLink::None) return lost();
  return step;
}

// fp may be a caller's, which this function has left alone. It is shown to be this frame's if no
// return address lies below it.
Step Stepper::by_frame_pointer(const Position& at) {
  static const FrameRule kRule = frame_pointer_rule();
  const std::optional<uint64_t> fp = at.registers.get(arch::kFp);
  if (!fp || *fp - at.sp() > kLargestFrame || *fp % kWord != 0) return lost();
  Step step = by_rule(at, kRule);
  if (!step.caller) return step.verdict == Verdict::CopyCut ? step : lost();
  for (Address slot = at.sp(); slot < *fp && !step.unproven; slot += kWord) {
    step.unproven = is_return_address(snapshot_.word_at(slot).value_or(0));
  }
  // A function that has made no call may have its return address in the link register.
  step.unproven |= arch::kInstructionSet.pushed_by_call == 0 && !at.place.address.is_return;
  if (arch::kInstructionSet.pushed_by_call == 0) settle_sp(*step.caller);
  return link(*step.caller, at) == CallLink::None ? lost() : step;
}

Step Stepper::without_table(const Position& at) {
  bool contradicted = false;
  if (const std::optional<WayOut>& way = way_out(space_, at.place)) {
    Step step = by_way_out(at, *way);
    if (step.caller || step.verdict == Verdict::CopyCut) return step;
    contradicted = !step.lost && !way->by_computed_jump && at.place.address.is_return;
  }
  // A new thread that is peeked before its first instruction shows no result.
  if (at.place.site->after_clone) return ended(Verdict::Complete);
  Step step = by_frame_pointer(at);
  step.unproven |= contradicted;
  return step;
}

Step Stepper::step(const Position& at) {
  if (at.place.site->after_clone && at.registers.get(arch::kResult) == 0) {
    return ended(Verdict::Complete);
  }
  if (is_generated(at.place.address.value)) return snapshot_.generated->step(*this, at);
  switch (at.place.site->kind) {
    case Site::Kind::Entry:
      return at.place.site->switches_stack ? at.place.site->runtime->cross_stacks(*this, at)
                                           : ended(Verdict::Complete);
    case Site::Kind::SignalReturn: {
      const Address end = at.sp() + arch::kSignalFrameSize - kWord;
      return arrive(at, {arch::interrupted_registers(snapshot_, at.sp()), end}, true);
    }
    case Site::Kind::Cfi:
    case Site::Kind::Table:
      return by_table(at);
    case Site::Kind::Bare:
      break;
  }
  return without_table(at);
}

// Where calls push nothing, the saved fp and return address may lie anywhere in a frame, so they
// do not show the caller's sp. The caller's fp does: it points at where its own rule saves fp.
void Stepper::settle_sp(Position& at) {
  const FrameRule* rule = rule_at(at);
  const std::optional<uint64_t> fp = at.registers.get(arch::kFp);
  if (rule == nullptr || rule->base != arch::kSp || !fp) return;
  for (const Saved& saved : rule->saved) {
    if (saved.number != arch::kFp || saved.kind != Saved::Kind::AtCfa) continue;
    const Address sp = *fp - saved.where - rule->offset;
    if (sp >= at.sp() && snapshot_.word_at(sp)) at.registers.set(arch::kSp, sp);
  }
}

const FrameRule* Stepper::rule_at(const Position& at) {
  if (at.place.site->kind != Site::Kind::Bare) return &at.place.site->rule;
  const std::optional<WayOut>& way = way_out(space_, at.place);
  return way ? &way->rule : nullptr;
}

bool Stepper::lacks_only_fp(const Position& at) {
  const FrameRule* rule = rule_at(at);
  return rule != nullptr && needs_fp(*rule, at);
}

Range Stepper::likely_slots(const Position& at) {
  Distance distance{0, Distance::kUnbounded};
  int64_t above_fp = 0;
  const FrameRule* rule = rule_at(at);
  if (rule != nullptr && needs_fp(*rule, at)) {
    distance = fp_above_sp(space_, at.place).value_or(distance);
    above_fp = slot_above_fp(*rule);
  }
  const Address base = at.sp() + above_fp;
  return {base + std::max<int64_t>(distance.least, 0), base + distance.most + kWord};
}

Step Stepper::step_through(const Position& at, Address slot) {
  const FrameRule* rule = rule_at(at);
  if (rule != nullptr && needs_fp(*rule, at)) {
    return with_fp(at, *rule, slot - slot_above_fp(*rule));
  }

  Registers caller;
  caller.pc = snapshot_.word_at(slot).value_or(0);
  caller.set(arch::kSp, slot + kWord);
  // JITs save fp next to the return address, even those that then use it for something else. So
  // does all code whose calls push nothing.
  const bool pushes = arch::kInstructionSet.pushed_by_call != 0;
  const std::optional<uint64_t> fp = snapshot_.word_at(slot - kWord);
  if (at.place.module == nullptr || !pushes) caller.set(arch::kFp, fp);
  Step step = arrive(at, {caller}, false);
  if (step.caller && !pushes) settle_sp(*step.caller);
  return step;
}

}  // namespace stacksnap
