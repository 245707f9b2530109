// Follows a function's code from its start, to learn how its frame stands at each instruction.
// Compilers interleave prologues with other work and move them off the fast path, so no pattern
// at the start would do.
#pragma once

#include <map>
#include <vector>

#include "unwind/code_reader.h"
#include "unwind/frame_rule.h"

namespace stacksnap {

// A number of bytes that depends on the path taken, on alignment, or on alloca.
struct Distance {
  static constexpr int64_t kUnbounded = int64_t{1} << 48;

  int64_t least = 0;
  int64_t most = 0;

  bool exact() const { return least == most; }
  bool operator==(const Distance&) const = default;
};

struct StackLevel {
  Distance below_entry;              // the sp that the function began with
  std::optional<Distance> below_fp;  // once fp points into this frame

  bool operator==(const StackLevel&) const = default;
};

// What has become of a register of the caller's.
struct Custody {
  bool changed = false;
  std::optional<int64_t> saved_below_entry;

  bool operator==(const Custody&) const = default;
};

struct FrameShape {
  StackLevel sp;
  std::optional<StackLevel> probe;  // if it points into the frame
  std::optional<int64_t> probe_constant;
  Distance fp_below_entry;  // if sp.below_fp is set
  Custody fp;
  Custody link;

  bool operator==(const FrameShape&) const = default;
};

struct FunctionFlow {
  struct Visit {
    FrameShape before;
    uint8_t length = 0;
    uint8_t changes = 0;
  };
  std::map<Address, Visit> visits;
  std::vector<arch::Target> exits;  // jumps out of it; a Computed one for any that is unknown
  std::vector<std::pair<arch::Target, Address>> calls;  // with where each returns to

  // Before the instruction that holds `inside`; null if no path leads there.
  const FrameShape* shape_at(Address inside) const;
};

// With no `extent`, every direct jump is followed. With one that begins at `start`, the code that
// only a switch table or an exception leads to is covered too.
FunctionFlow follow_function(CodeReader& code, Address start, std::optional<Range> extent);

std::optional<FrameRule> rule_from_shape(const FrameShape& shape, const arch::InstructionSet& set);

}  // namespace stacksnap
