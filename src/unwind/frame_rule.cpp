#include "unwind/frame_rule.h"

#include <bit>

namespace stacksnap {

FrameRule frame_pointer_rule() {
  return {.base = arch::kFp,
          .offset = 16,
          .return_address = {Saved::Kind::AtCfa, arch::kReturnAddress, -8},
          .saved = {{Saved::Kind::AtCfa, arch::kFp, -16}}};
}

Unwound apply_rule(const FrameRule& rule, const Registers& registers, const Snapshot& snapshot) {
  Unwound result;
  const std::optional<uint64_t> base = registers.get(rule.base);
  if (!base) return result;
  const Address cfa = *base + rule.offset;
  const auto fetch = [&](const Saved& saved) -> std::optional<uint64_t> {
    if (saved.kind == Saved::Kind::AtCfa) {
      // A clock event copies nothing below sp. What a table still places there has been popped.
      const bool popped =
          snapshot.sight == Sight::Perf && cfa + saved.where < registers.get(arch::kSp);
      return popped ? registers.get(saved.number) : snapshot.word_at(cfa + saved.where);
    }
    return saved.kind == Saved::Kind::InRegister ? registers.get(saved.where) : std::nullopt;
  };

  const std::optional<uint64_t> pc = fetch(rule.return_address);
  if (!pc) {
    const Saved& wanted = rule.return_address;
    if (wanted.kind == Saved::Kind::AtCfa) result.missing = cfa + wanted.where;
    return result;
  }
  Registers& caller = result.caller.emplace();
  caller.pc = *pc;
  caller.set(arch::kSp, cfa);
  for (uint32_t rest = rule.kept; rest != 0; rest &= rest - 1) {
    const unsigned number = std::countr_zero(rest);
    caller.set(number, registers.get(number));
  }
  for (const Saved& saved : rule.saved) caller.set(saved.number, fetch(saved));
  return result;
}

}  // namespace stacksnap
