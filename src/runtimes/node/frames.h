// What V8 had, at the moment of a snapshot, at the addresses that its stack points to.
#pragma once

#include "runtimes/node/heap.h"
#include "runtimes/proof.h"

namespace stacksnap::node {

// A JavaScript frame, from its fp, on x86-64 (frame-constants.h of V8 10 to 14):
//
//    +8 | return address  |
//     0 | the caller's fp |
//    -8 | context         |   in other frames an even number, twice their kind
//   -16 | closure         |
//   -32 | bytecode array  |   unless it is optimised
//   -40 | offset in that  |   if it is interpreted
constexpr int64_t kKindAt = -8, kClosureAt = -16, kBytecodeAt = -32, kOffsetAt = -40;

struct Code final : GeneratedCode {
  const Runtime& runtime() const override;
  size_t size() const override { return 48 * (sites.size() + functions.size() + bytecodes.size()); }
  bool contains(Address pc) const override { return is_builtin(pc) || is_compiled(pc); }
  Step step(Stepper& stepper, const Position& at) const override;
  void describe(const Snapshot& snapshot, const Position& at, WalkedFrame& frame) const override;
  Names name(const WalkedFrame& frame) const override;

  bool is_builtin(Address pc) const {
    return std::ranges::any_of(builtins, [&](const Range& range) { return range.contains(pc); });
  }
  bool is_compiled(Address pc) const;

  static Address key_of(Address shared, Address bytecode) {
    return shared * 0x9e3779b97f4a7c15 + bytecode;
  }

  int bytecodes_at = 0;         // in their array
  std::vector<Range> builtins;  // then the copy that each thread has beside its compiled code
  std::shared_ptr<const AddressSpace> space;
  Wanted<Unit> sites;                              // by pc
  std::unordered_map<Address, Address> functions;  // from a closure to its SharedFunctionInfo
  Wanted<Unit> bytecodes;                          // by key_of()

 private:
  Address shared_at(const Snapshot& snapshot, Address fp) const;
  const Unit* bytecode_at(const Snapshot& snapshot, Address fp) const;
  bool owns(const Snapshot& snapshot, Address pc, Address fp) const;
  Address return_slot(const Snapshot& snapshot, const Position& at) const;
};

}  // namespace stacksnap::node
