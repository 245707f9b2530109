#include "unwind/unwinder.h"

#include <algorithm>

#include "unwind/search.h"
#include "unwind/stepper.h"

namespace stacksnap {
namespace {

bool lacks_link(const FrameRule& rule, const Position& at) {
  return rule.return_address.kind == Saved::Kind::InRegister &&
         rule.return_address.where == arch::kReturnAddress &&
         !at.registers.get(arch::kReturnAddress) && !at.place.address.is_return;
}

void add_frame(Walk& walk, const Snapshot& snapshot, const WalkedFrame& frame, Address sp) {
  walk.frames.push_back(frame);
  if (snapshot.script) walk.sps.push_back(sp);
  if (snapshot.stacks.empty()) return;
  for (const StackCopy& piece : snapshot.stacks) {
    if (piece.range().contains(sp)) walk.depth = std::max(walk.depth, sp - piece.start);
  }
  const Range copy = snapshot.stacks.front().range();
  if (sp < copy.start || sp > copy.end) return;
  // All that a step reads lies below its caller's sp, but for the registers that a signal saved.
  const bool may_be_signal = snapshot.stacks.size() > 1 && !frame.address.is_return;
  walk.top =
      std::max(walk.top, may_be_signal ? std::min(sp + arch::kSignalFrameSize, copy.end) : sp);
}

}  // namespace

std::string_view verdict_name(Verdict verdict) {
  constexpr std::string_view kNames[] = {"complete", "copy_cut", "no_unwind_info", "unknown_code",
                                         "corrupt",  "too_deep", "engine_failed"};
  return kNames[static_cast<int>(verdict)];
}

struct Unwinder::State {
  Sites sites;
  Calls calls;
  std::unique_ptr<Engine> engine;
};

Unwinder::Unwinder(Modules& modules, EngineKind engine)
    : state_(new State{Sites(modules), Calls(modules),
                       engine == EngineKind::Dwfl ? make_dwfl_engine() : make_libunwind_engine()}) {
}

Unwinder::~Unwinder() = default;

Walk Unwinder::walk(const Snapshot& snapshot) {
  Stepper stepper(snapshot, state_->sites, state_->calls, *state_->engine);
  Walk walk;
  Position at = stepper.first();
  add_frame(walk, snapshot, stepper.frame_at(at), at.sp());
  for (;;) {
    Step step = stepper.step(at);
    if (const FrameRule* rule = step.lost ? stepper.rule_at(at) : nullptr;
        rule != nullptr && lacks_link(*rule, at)) {
      step = step_without_link(stepper, at, *rule);
    }
    walk.verdict = step.verdict;
    walk.leads_to = step.leads_to;
    if (step.lost) {
      const Found found = search_for_callers(stepper, at);
      for (const auto& [frame, sp] : found.callers) add_frame(walk, snapshot, frame, sp);
      walk.verdict = found.verdict;
      walk.leads_to = found.wants_own_stack ? kOwnStack : 0;
    }
    if (!step.caller) return walk;
    if (walk.frames.size() == kMostFrames) {
      walk.verdict = Verdict::TooDeep;
      return walk;
    }
    at = *step.caller;
    add_frame(walk, snapshot, stepper.frame_at(at, step.unproven), at.sp());
  }
}

void Unwinder::trim() {
  state_->sites.trim();
  state_->calls.trim();
  state_->engine->trim();
}

}  // namespace stacksnap
