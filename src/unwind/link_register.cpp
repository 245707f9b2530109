#include "unwind/link_register.h"

namespace stacksnap {
namespace {

// The steps from the leaf whose next step leads to `outer`.
std::vector<Step> steps_towards(Stepper& stepper, const Position& leaf, const Place& outer) {
  std::vector<Step> steps;
  const AddressSpace& space = *stepper.snapshot().space;
  for (const Address link : stepper.calls().calls_between(space, outer, leaf.place)) {
    Position linked = leaf;
    linked.registers.set(arch::kReturnAddress, link);
    const Step step = stepper.step(linked);
    if (!step.caller) continue;
    const Step next = stepper.step(*step.caller);
    if (next.caller ? next.caller->place.address == outer.address : next.lost)
      steps.push_back(step);
  }
  return steps;
}

}  // namespace

Step step_without_link(Stepper& stepper, const Position& leaf, const FrameRule& rule) {
  constexpr uint64_t kLargestFrame = uint64_t{64} << 10;
  const Snapshot& snapshot = stepper.snapshot();
  const Address bottom = leaf.sp() + rule.offset;
  Step skipping;
  bool passed_one = false;
  for (Address slot = bottom; slot - bottom < kLargestFrame; slot += kWord) {
    const std::optional<uint64_t> word = snapshot.word_at(slot);
    if (!word && !skipping.caller && stepper.off_copy(slot) == Verdict::CopyCut) {
      return {.verdict = Verdict::CopyCut};
    }
    if (!word) break;
    if (!stepper.is_return_address(*word)) continue;
    const Place outer = stepper.sites().find(*snapshot.space, {*word & arch::kAddressBits, true});
    std::vector<Step> steps = steps_towards(stepper, leaf, outer);
    if (!steps.empty()) {
      steps.front().unproven = passed_one || steps.size() > 1;
      return steps.front();
    }
    passed_one = true;
    if (!skipping.caller) skipping = stepper.step_through(leaf, slot);
  }
  skipping.unproven = true;
  return skipping.caller ? skipping : Step{};
}

}  // namespace stacksnap
