#include "unwind/from_entry.h"

#include <algorithm>
#include <set>

namespace stacksnap {
namespace {

using arch::Effect;
using arch::Flow;
using arch::RegisterRole;
using arch::Target;

constexpr int64_t kUnbounded = Distance::kUnbounded;

Distance plus(Distance distance, int64_t least, int64_t most) {
  const auto sum = [](int64_t a, int64_t b) {
    return a == kUnbounded ? a : std::clamp(a + b, -kUnbounded, kUnbounded);
  };
  return {sum(distance.least, least), sum(distance.most, most)};
}

StackLevel lowered(StackLevel level, int64_t least, int64_t most) {
  level.below_entry = plus(level.below_entry, least, most);
  if (level.below_fp) level.below_fp = plus(*level.below_fp, least, most);
  return level;
}

// Where base + amount points, if into this frame.
std::optional<StackLevel> level_of(const FrameShape& shape, const Effect& effect) {
  std::optional<StackLevel> base;
  if (effect.base == RegisterRole::Sp) base = shape.sp;
  if (effect.base == RegisterRole::Probe) base = shape.probe;
  if (effect.base == RegisterRole::Fp && shape.sp.below_fp)
    base = {shape.fp_below_entry, Distance{}};
  return base ? std::optional(lowered(*base, -effect.amount, -effect.amount)) : std::nullopt;
}

void assign(FrameShape& shape, RegisterRole reg, const std::optional<StackLevel>& level) {
  if (reg == RegisterRole::Probe) {
    shape.probe = level;
    shape.probe_constant.reset();
  }
  if (reg == RegisterRole::Link) shape.link.changed = true;
  if (reg == RegisterRole::Sp && level) {
    shape.sp = *level;
  } else if (reg == RegisterRole::Sp) {
    // Put back from a register, after an array of variable length: anywhere in the frame.
    shape.sp.below_entry = {0, kUnbounded};
    if (shape.sp.below_fp) shape.sp.below_fp = {0, kUnbounded};
  } else if (reg == RegisterRole::Fp) {
    shape.fp.changed = true;
    shape.sp.below_fp.reset();
    shape.fp_below_entry = {};
    shape.probe.reset();
  }
}

void apply(FrameShape& shape, const Effect& effect) {
  const std::optional<StackLevel> level = level_of(shape, effect);
  Custody* custody = effect.reg == RegisterRole::Fp     ? &shape.fp
                     : effect.reg == RegisterRole::Link ? &shape.link
                                                        : nullptr;
  const bool in_slot = custody != nullptr && level && level->below_entry.exact();
  switch (effect.kind) {
    case Effect::Kind::Add:
      assign(shape, effect.reg, level);
      if (effect.reg == RegisterRole::Fp && effect.base == RegisterRole::Sp && level) {
        shape.sp.below_fp = {effect.amount, effect.amount};
        shape.fp_below_entry = level->below_entry;
      }
      break;
    case Effect::Kind::Load:
      assign(shape, effect.reg, std::nullopt);
      if (in_slot && custody->saved_below_entry == level->below_entry.least) *custody = {};
      break;
    case Effect::Kind::Store:
      if (in_slot && !custody->changed && !custody->saved_below_entry) {
        custody->saved_below_entry = level->below_entry.least;
      }
      break;
    case Effect::Kind::Clobber:
      if (effect.reg == RegisterRole::Sp) {
        shape.sp = lowered(shape.sp, 0, kUnbounded);
      } else {
        assign(shape, effect.reg, std::nullopt);
      }
      break;
    case Effect::Kind::Align:
      shape.sp = lowered(shape.sp, 0, effect.amount - 1);
      break;
    case Effect::Kind::Set:
      shape.probe.reset();
      shape.probe_constant = effect.amount;
      break;
    case Effect::Kind::Shift:
      if (shape.probe_constant) {
        const int64_t down = -effect.amount * *shape.probe_constant;
        shape.sp = lowered(shape.sp, down, down);
      } else if (effect.amount < 0) {
        shape.sp = lowered(shape.sp, 0, kUnbounded);
      } else {
        assign(shape, RegisterRole::Sp, std::nullopt);
      }
      break;
    case Effect::Kind::Reach:
      if (shape.probe) shape.sp = *shape.probe;
      break;
  }
}

// `hastily` goes to the limit at once, so that a loop that moves sp comes to rest.
Distance joined(Distance old, Distance other, bool hastily) {
  if (other.least < old.least) old.least = hastily ? std::min<int64_t>(old.least, 0) : other.least;
  if (other.most > old.most) old.most = hastily ? kUnbounded : other.most;
  return old;
}

FrameShape joined(FrameShape old, const FrameShape& other, bool hastily) {
  old.sp.below_entry = joined(old.sp.below_entry, other.sp.below_entry, hastily);
  // Paths with and without a frame meet only by falling through a call that never returns.
  if (other.sp.below_fp && old.sp.below_fp) {
    old.sp.below_fp = joined(*old.sp.below_fp, *other.sp.below_fp, hastily);
    old.fp_below_entry = joined(old.fp_below_entry, other.fp_below_entry, hastily);
  } else if (other.sp.below_fp) {
    old.sp.below_fp = other.sp.below_fp;
    old.fp_below_entry = other.fp_below_entry;
  }
  if (old.probe != other.probe) old.probe.reset();
  if (old.probe_constant != other.probe_constant) old.probe_constant.reset();
  for (Custody FrameShape::*member : {&FrameShape::fp, &FrameShape::link}) {
    Custody& custody = old.*member;
    custody.changed |= (other.*member).changed;
    if (custody.saved_below_entry != (other.*member).saved_below_entry) {
      custody.saved_below_entry.reset();
    }
  }
  return old;
}

class Follower {
 public:
  Follower(CodeReader& code, std::optional<Range> extent)
      : code_(code), extent_(extent), budget_(extent ? 400'000 : 6'000) {}

  void follow(Address start, const FrameShape& shape) {
    reach(start, shape);
    // In order of address, most instructions are visited once.
    while (!pending_.empty() && budget_ > 0) {
      --budget_;
      visit(pending_.extract(pending_.begin()).value());
    }
    if (!pending_.empty()) leave({});
  }

  void follow_hidden_paths(Range extent) {
    const FrameShape shape = at_switch_ ? *at_switch_ : at_call_.value_or(FrameShape{});
    for (Address address = extent.start; address < extent.end && budget_ > 0; --budget_) {
      const std::optional<arch::Instruction> instruction = code_.decode(address);
      if (!instruction) return leave({});
      if (!instruction->is_padding && !flow_.visits.contains(address)) follow(address, shape);
      address += instruction->length;
    }
  }

  FunctionFlow take() { return std::move(flow_); }

 private:
  void leave(const Target& target) {
    if (std::ranges::find(flow_.exits, target) == flow_.exits.end()) flow_.exits.push_back(target);
  }

  void reach(Address address, const FrameShape& shape) {
    if (extent_ && !extent_->contains(address)) return leave({Target::Kind::Direct, address});
    auto [entry, is_new] = flow_.visits.try_emplace(address, FunctionFlow::Visit{shape});
    FunctionFlow::Visit& visit = entry->second;
    if (!is_new) {
      const FrameShape both = joined(visit.before, shape, visit.changes >= 4);
      if (both == visit.before) return;
      visit.before = both;
      ++visit.changes;
    }
    pending_.insert(address);
  }

  void note_call(const Target& target, Address next, const FrameShape& shape, bool first_visit) {
    if (first_visit) flow_.calls.emplace_back(target, next);
    if (!at_call_ || shape.sp.below_entry.least < at_call_->sp.below_entry.least) at_call_ = shape;
    // A retpoline calls into itself, and then returns to wherever it likes.
    if (target.kind == Target::Kind::Direct && target.address - next < 16 &&
        (!extent_ || extent_->contains(target.address))) {
      leave({});
    }
  }

  void note_computed_jump(const FrameShape& shape) {
    if (shape.sp.below_entry.least <= 0 || !extent_) leave({});
    if (shape.sp.below_entry.least <= 0) return;
    at_switch_ = at_switch_ ? joined(*at_switch_, shape, false) : shape;
  }

  void visit(Address address) {
    const std::optional<arch::Instruction> instruction = code_.decode(address);
    if (!instruction) return leave({});
    FunctionFlow::Visit& visit = flow_.visits.at(address);
    const bool first_visit = visit.length == 0;
    visit.length = instruction->length;
    FrameShape shape = visit.before;
    for (const Effect& effect : instruction->effects()) apply(shape, effect);

    const Address next = address + instruction->length;
    const Target& target = instruction->target;
    const Flow flow = instruction->flow;
    if (flow == Flow::Call) {
      note_call(target, next, shape, first_visit);
      assign(shape, RegisterRole::Probe, std::nullopt);
      if (!extent_ || extent_->contains(next)) reach(next, shape);
    }
    if (flow == Flow::Next || flow == Flow::Branch) reach(next, shape);
    if (flow != Flow::Jump && flow != Flow::Branch) return;
    if (target.kind == Target::Kind::Direct) reach(target.address, shape);
    if (target.kind == Target::Kind::Slot) leave(target);
    if (target.kind == Target::Kind::Computed) note_computed_jump(shape);
  }

  CodeReader& code_;
  std::optional<Range> extent_;
  int budget_;
  FunctionFlow flow_;
  std::set<Address> pending_;
  std::optional<FrameShape> at_switch_;
  std::optional<FrameShape> at_call_;  // with no arguments pushed, as at a landing pad
};

}  // namespace

const FrameShape* FunctionFlow::shape_at(Address inside) const {
  auto visit = visits.upper_bound(inside);
  if (visit == visits.begin()) return nullptr;
  --visit;
  return inside - visit->first < visit->second.length ? &visit->second.before : nullptr;
}

FunctionFlow follow_function(CodeReader& code, Address start, std::optional<Range> extent) {
  Follower follower(code, extent);
  follower.follow(start, {});
  if (extent && extent->start == start) follower.follow_hidden_paths(*extent);
  return follower.take();
}

std::optional<FrameRule> rule_from_shape(const FrameShape& shape, const arch::InstructionSet& set) {
  const bool by_sp = shape.sp.below_entry.exact();
  if (!by_sp && !(shape.sp.below_fp && shape.fp_below_entry.exact())) return std::nullopt;
  const int64_t pushed = set.pushed_by_call;
  FrameRule rule{.base = by_sp ? arch::kSp : arch::kFp,
                 .offset = (by_sp ? shape.sp.below_entry : shape.fp_below_entry).least + pushed};
  const auto find = [&](const Custody& custody, uint8_t number) -> Saved {
    if (custody.saved_below_entry) {
      return {Saved::Kind::AtCfa, number, -(*custody.saved_below_entry + pushed)};
    }
    return {custody.changed ? Saved::Kind::Lost : Saved::Kind::InRegister, number, number};
  };
  rule.saved = {find(shape.fp, arch::kFp)};
  rule.return_address = pushed != 0 ? Saved{Saved::Kind::AtCfa, arch::kReturnAddress, -pushed}
                                    : find(shape.link, arch::kReturnAddress);
  if (rule.return_address.kind == Saved::Kind::Lost) return std::nullopt;
  return rule;
}

}  // namespace stacksnap
