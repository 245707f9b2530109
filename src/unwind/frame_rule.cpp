#include "unwind/frame_rule.h"

#include <dwarf.h>

#include <bit>
#include <cstdlib>

#include "arch/instruction.h"
#include "symbols/code_table.h"
#include "symbols/unwind_table.h"

namespace stacksnap {
namespace {

// libdw spells every rule as an expression. This knows the spellings of the plain ones.
std::optional<Saved> find_saved(Dwarf_Frame* frame, unsigned number) {
  Dwarf_Op room[3];
  Dwarf_Op* ops = nullptr;
  size_t count = 0;
  Saved saved{Saved::Kind::Lost, static_cast<uint8_t>(number)};
  if (dwarf_frame_register(frame, number, room, &ops, &count) != 0) return saved;
  if (count == 0) return ops == nullptr ? std::nullopt : std::optional(saved);

  saved.kind = Saved::Kind::ByExpression;
  if (count == 1 && ops[0].atom == DW_OP_regx) {
    saved.kind = Saved::Kind::InRegister;
    saved.where = static_cast<int64_t>(ops[0].number);
  } else if (ops[0].atom == DW_OP_call_frame_cfa &&
             (count == 1 || (count == 2 && ops[1].atom == DW_OP_plus_uconst))) {
    saved.kind = Saved::Kind::AtCfa;
    saved.where = count == 2 ? static_cast<int64_t>(ops[1].number) : 0;
  }
  return saved;
}

bool read_cfa(Dwarf_Frame* frame, FrameRule& rule) {
  Dwarf_Op* ops = nullptr;
  size_t count = 0;
  if (dwarf_frame_cfa(frame, &ops, &count) != 0 || count == 0) return false;
  const uint8_t first = ops[0].atom;
  if (first == DW_OP_bregx) {
    rule.base = ops[0].number;
    rule.offset = static_cast<int64_t>(ops[0].number2);
  } else if (first >= DW_OP_breg0 && first <= DW_OP_breg31) {
    rule.base = first - DW_OP_breg0;
  }
  rule.has_expression = count != 1 || first != DW_OP_bregx;
  return true;
}

}  // namespace

std::optional<FrameRule> rule_from_cfi(const UnwindTable* table, FileAddress address) {
  Dwarf_CFI* cfi = table != nullptr ? table->cfi() : nullptr;
  Dwarf_Frame* frame = nullptr;
  if (cfi == nullptr || dwarf_cfi_addrframe(cfi, static_cast<Dwarf_Addr>(address), &frame) != 0) {
    return std::nullopt;
  }
  const std::unique_ptr<Dwarf_Frame, void (*)(void*)> owner(frame, std::free);

  FrameRule rule{.table = table};
  const int column = dwarf_frame_info(frame, nullptr, nullptr, &rule.is_signal_frame);
  if (column < 0 || !read_cfa(frame, rule)) return std::nullopt;
  rule.return_address =
      find_saved(frame, column).value_or(Saved{Saved::Kind::InRegister, 0, column});
  rule.has_expression |= rule.return_address.kind == Saved::Kind::ByExpression;

  for (unsigned number = 0; number < Registers::kCount; ++number) {
    const bool preserved = (arch::kCalleeSaved >> number & 1) != 0;
    if (!preserved && number != arch::kSp) continue;
    const std::optional<Saved> saved = find_saved(frame, number);
    if (!saved || saved->kind == Saved::Kind::Lost) {
      // libdw calls rbx undefined wherever a table does not mention it.
      if (preserved) rule.kept |= 1U << number;
    } else if (preserved || saved->kind != Saved::Kind::ByExpression) {
      rule.saved.push_back(*saved);
      rule.has_expression |= saved->kind == Saved::Kind::ByExpression;
    }
  }
  return rule;
}

FrameRule rule_from_table(const TableFrame& frame) {
  const auto size = static_cast<int64_t>(frame.size);
  constexpr uint8_t kLink = arch::kReturnAddress;
  FrameRule rule{.offset = size + arch::kInstructionSet.pushed_by_call};
  if (arch::kInstructionSet.pushed_by_call != 0) {
    rule.return_address = {Saved::Kind::AtCfa, kLink, -8};
  } else if (size != 0) {
    rule.return_address = {Saved::Kind::AtCfa, kLink, -size};
  } else {
    rule.return_address = {Saved::Kind::InRegister, kLink, kLink};
  }
  return rule;
}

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
