// How to get from a frame to its caller at one address: a row of an unwind table, or what stands
// in for one.
#pragma once

#include <vector>

#include "arch/landmarks.h"
#include "arch/machine.h"

namespace stacksnap {

class UnwindTable;
struct TableFrame;

// Where the caller's value of a register is.
struct Saved {
  enum class Kind : uint8_t { AtCfa, InRegister, ByExpression, Lost };
  Kind kind = Kind::Lost;
  uint8_t number = 0;  // of the register that is saved
  int64_t where = 0;   // an offset from the CFA, or a register's number

  bool operator==(const Saved&) const = default;
};

//   CFA ->  | the caller's frame |   the canonical frame address is the caller's sp
//           | return address     |
//   fp  ->  | the caller's fp    |   if this function keeps a frame pointer
//           | locals, alloca     |
//   sp  ->  |                    |
struct FrameRule {
  unsigned base = arch::kSp;  // CFA = base + offset, unless an expression says otherwise
  int64_t offset = 0;
  Saved return_address;
  std::vector<Saved> saved;
  uint32_t kept = 0;  // the registers that still hold the caller's values
  bool has_expression = false;
  bool is_signal_frame = false;
  const UnwindTable* table = nullptr;  // that it was read from, if any
};

// From DWARF call frame information, which may be null. In a thread's outermost frame the return
// address is Lost.
std::optional<FrameRule> rule_from_cfi(const UnwindTable* table, FileAddress address);

FrameRule rule_from_table(const TableFrame& frame);

// For a frame whose fp points at the caller's fp, with the return address above that.
FrameRule frame_pointer_rule();

// What one step gave.
struct Unwound {
  std::optional<Registers> caller;
  std::optional<Address> missing;  // a stack word that was wanted, and is not in the copy
};

// For a rule with no expression.
Unwound apply_rule(const FrameRule& rule, const Registers& registers, const Snapshot& snapshot);

}  // namespace stacksnap
