// From one frame of a snapshot to its caller, wherever that takes no search of the stack.
#pragma once

#include "unwind/calls.h"
#include "unwind/engine.h"
#include "unwind/sites.h"
#include "unwind/unwinder.h"

namespace stacksnap {

constexpr uint64_t kWord = 8;

// An 8 MB stack holds at most half as many.
constexpr size_t kMostFrames = size_t{1} << 21;

struct Position {
  Registers registers;
  Place place;
  Address sp_before_call = 0;  // if the callee moved sp and kept a note of it, as HotSpot's do
  unsigned stack_switches = 0;
  Address callback_sp = 0;  // on the thread's own stack: of the next call from C into a runtime

  Address sp() const { return registers.get(arch::kSp).value_or(0); }
};

struct Step {
  std::optional<Position> caller;
  Verdict verdict = Verdict::NoUnwindInfo;  // with no caller
  bool lost = false;                        // with no caller: a search may find one
  bool unproven = false;
  Address leads_to = 0;  // with no caller: its frame is there, on a stack that was not copied
};

class Stepper {
 public:
  Stepper(const Snapshot& snapshot, Sites& sites, Calls& calls, Engine& engine)
      : snapshot_(snapshot),
        space_(*snapshot.space),
        sites_(sites),
        calls_(calls),
        engine_(engine) {}

  Position first();
  Step step(const Position& at);
  WalkedFrame frame_at(const Position& at, bool unproven = false) const;

  // For a search: where the return address of a lost frame may lie, and the step if it is at
  // `slot`.
  Range likely_slots(const Position& at);
  Step step_through(const Position& at, Address slot);

  // Whether it has a rule, which goes by an fp that is unknown.
  bool lacks_only_fp(const Position& at);

  // From a table or else from the code; null if neither gives one.
  const FrameRule* rule_at(const Position& at);

  // Whether `word` points just past a call, or at something else that is returned to.
  bool is_return_address(uint64_t word);

  // Why a walk ends that needs the word at `address`, which is not in the copy.
  Verdict off_copy(Address address) const;

  CallLink link(const Position& caller, const Position& callee) {
    return calls_.between(space_, caller.place, callee.place);
  }
  // For a runtime's own steps. The first checks the caller that it has worked out.
  Step arrive(const Position& from, const Unwound& unwound, bool interrupted);
  Step without_table(const Position& at);

  const Snapshot& snapshot() const { return snapshot_; }
  Sites& sites() { return sites_; }
  Calls& calls() { return calls_; }

 private:
  void settle_sp(Position& at);
  Step by_rule(const Position& at, const FrameRule& rule);
  Step with_fp(Position at, const FrameRule& rule, Address fp);
  Step by_table(const Position& at);
  Step by_way_out(const Position& at, const WayOut& way);
  Step by_frame_pointer(const Position& at);
  bool is_generated(Address pc) const {
    return snapshot_.generated && snapshot_.generated->contains(pc);
  }
  Address sp_before_call(const Position& at, Address cfa) const;
  bool may_be_new_code(const Place& place) const;

  const Snapshot& snapshot_;
  const AddressSpace& space_;
  Sites& sites_;
  Calls& calls_;
  Engine& engine_;
};

}  // namespace stacksnap
