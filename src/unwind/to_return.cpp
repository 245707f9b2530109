#include "unwind/to_return.h"

#include <algorithm>
#include <deque>
#include <unordered_set>

namespace stacksnap {
namespace {

using namespace arch;

// In terms of the registers at the start: base + offset, or the word that lies there.
struct Value {
  RegisterRole base = RegisterRole::Other;  // Other: not known
  int64_t offset = 0;
  bool loaded = false;

  bool is_address() const {
    return !loaded && (base == RegisterRole::Sp || base == RegisterRole::Fp);
  }
  Value plus(int64_t amount) const {
    return is_address() ? Value{base, offset + amount} : amount == 0 ? *this : Value{};
  }
  bool operator==(const Value&) const = default;
};

struct Path {
  Address pc = 0;
  std::array<Value, 3> registers{{{RegisterRole::Sp}, {RegisterRole::Fp}, {RegisterRole::Link}}};
  std::array<std::pair<Value, Value>, 4> stored{};  // slot and value, the latest first
  std::optional<int64_t> probe_constant;
  std::optional<int64_t> highest_call;  // sp at the calls passed, from the start's

  Value get(RegisterRole reg) const {
    return reg <= RegisterRole::Link ? registers.at(static_cast<size_t>(reg)) : Value{};
  }
  void set(RegisterRole reg, const Value& value) {
    if (reg <= RegisterRole::Link) registers.at(static_cast<size_t>(reg)) = value;
  }

  Value load(const Value& slot) const {
    if (!slot.is_address()) return {};
    for (const auto& [where, value] : stored) {
      if (where == slot) return value;
    }
    return {slot.base, slot.offset, true};
  }

  void apply(const Effect& effect) {
    const Value sum = get(effect.base).plus(effect.amount);
    if (effect.reg == RegisterRole::Probe && effect.kind != Effect::Kind::Store) {
      probe_constant =
          effect.kind == Effect::Kind::Set ? std::optional(effect.amount) : std::nullopt;
    } else if (effect.kind == Effect::Kind::Shift && probe_constant) {
      set(RegisterRole::Sp, get(RegisterRole::Sp).plus(effect.amount * *probe_constant));
    } else if (effect.kind != Effect::Kind::Store) {
      const bool is_load = effect.kind == Effect::Kind::Load;
      set(effect.reg, is_load ? load(sum) : effect.kind == Effect::Kind::Add ? sum : Value{});
    } else if (sum.is_address() &&
               (effect.reg == RegisterRole::Fp || effect.reg == RegisterRole::Link)) {
      std::shift_right(stored.begin(), stored.end(), 1);
      stored[0] = {sum, get(effect.reg)};
    }
  }

  void pass_call() {
    const Value sp = get(RegisterRole::Sp);
    if (sp.is_address() && sp.base == RegisterRole::Sp) {
      highest_call = std::max(sp.offset, highest_call.value_or(sp.offset));
    }
    set(RegisterRole::Link, {});
    probe_constant.reset();
  }
};

unsigned number_of(RegisterRole reg) {
  return reg == RegisterRole::Sp   ? arch::kSp
         : reg == RegisterRole::Fp ? arch::kFp
                                   : arch::kReturnAddress;
}

// For a path that has come to the caller's sp, its fp, and the address to go on at.
std::optional<FrameRule> rule_for(Value sp, Value fp, Value pc) {
  if (!sp.is_address()) return std::nullopt;
  const auto find = [&](const Value& value, RegisterRole reg) -> Saved {
    const auto number = static_cast<uint8_t>(number_of(reg));
    if (value == Value{reg}) return {Saved::Kind::InRegister, number, number};
    if (!value.loaded || value.base != sp.base) return {Saved::Kind::Lost, number};
    return {Saved::Kind::AtCfa, number, value.offset - sp.offset};
  };
  FrameRule rule{
      number_of(sp.base), sp.offset, find(pc, RegisterRole::Link), {find(fp, RegisterRole::Fp)}};
  if (rule.return_address.kind == Saved::Kind::Lost) return std::nullopt;
  return rule;
}

class Explorer {
 public:
  Explorer(CodeReader& code, std::optional<Range> extent) : code_(code), extent_(extent) {}

  // The paths that pass the fewest calls are the surest, and are taken first.
  std::optional<WayOut> explore(const Path& first) {
    constexpr size_t kBudget = 3000;
    paths_.push_back(first);
    while (!paths_.empty() && seen_.size() < kBudget && !sure_) {
      Path path = paths_.front();
      paths_.pop_front();
      while (seen_.size() < kBudget && seen_.insert(path.pc).second && advance(path)) {
      }
    }
    if (sure_) return WayOut{*sure_};
    return likely_ ? std::optional(WayOut{*likely_, true}) : std::nullopt;
  }

 private:
  std::optional<FrameRule> make_rule(const Path& path, Value sp, Value fp, Value pc) const {
    // A function that makes a call has a frame. If a pushed return address lies right where sp was
    // at one, that call never returns, and the path has fallen into the next function.
    const bool fell_through = code_.set().pushed_by_call != 0 && pc.base == RegisterRole::Sp &&
                              pc.offset <= path.highest_call.value_or(-1);
    return fell_through ? std::nullopt : rule_for(sp, fp, pc);
  }

  // Loading fp from where it points takes down a frame. Code that goes on to drop its arguments
  // moves the return address about in other registers, so this is the last sure sign of it.
  void note_frame_record(const Path& path, const Effect& effect) {
    const Value fp = path.get(RegisterRole::Fp);
    if (code_.set().pushed_by_call == 0 || effect.kind != Effect::Kind::Load ||
        effect.reg != RegisterRole::Fp || path.get(effect.base).plus(effect.amount) != fp) {
      return;
    }
    sure_ = make_rule(path, fp.plus(16), path.load(fp), path.load(fp.plus(8)));
  }

  std::optional<FrameRule> tail_call(const Path& path) const {
    const Value sp = path.get(RegisterRole::Sp);
    const int64_t pushed = code_.set().pushed_by_call;
    return make_rule(path, sp.plus(pushed), path.get(RegisterRole::Fp),
                     pushed != 0 ? path.load(sp) : path.get(RegisterRole::Link));
  }

  // Returns whether the path goes straight on.
  bool advance(Path& path) {
    const std::optional<arch::Instruction> instruction = code_.decode(path.pc);
    if (!instruction) return false;
    for (const Effect& effect : instruction->effects()) {
      note_frame_record(path, effect);
      if (sure_) return false;
      path.apply(effect);
    }
    path.pc += instruction->length;
    const Target& target = instruction->target;
    switch (instruction->flow) {
      case Flow::Next:
        return true;
      case Flow::Branch:
        paths_.push_front(path);
        paths_.front().pc = target.address;
        return true;
      case Flow::Jump:
        path.pc = target.address;
        if (target.kind == Target::Kind::Slot) sure_ = tail_call(path);
        if (target.kind == Target::Kind::Computed && !likely_) likely_ = tail_call(path);
        return target.kind == Target::Kind::Direct;
      case Flow::Call:
        path.pass_call();
        if (!extent_ || path.pc != extent_->end) paths_.push_back(path);
        return false;
      case Flow::Return:
        sure_ = make_rule(path, path.get(RegisterRole::Sp), path.get(RegisterRole::Fp),
                          path.get(RegisterRole::Link));
        return false;
      case Flow::Trap:
        break;
    }
    return false;
  }

  CodeReader& code_;
  std::optional<Range> extent_;
  std::deque<Path> paths_;
  std::unordered_set<Address> seen_;
  std::optional<FrameRule> sure_;
  std::optional<FrameRule> likely_;
};

}  // namespace

std::optional<WayOut> follow_to_return(CodeReader& code, CodeAddress from,
                                       std::optional<Range> extent) {
  if (extent && from.value >= extent->end) return std::nullopt;
  Path path{from.value};
  if (from.is_return) path.pass_call();
  return Explorer(code, extent).explore(path);
}

}  // namespace stacksnap
