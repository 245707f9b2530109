// Code that opcache has compiled. It is jumped to from execute_ex, and runs in that one's frame.
#pragma once

#include "runtimes/table.h"
#include "unwind/stepper.h"

namespace stacksnap::php {

class Jit final : public GeneratedCode {
 public:
  Jit(Range code, Address evaluator) : code_(code), evaluator_(evaluator) {}

  const Runtime& runtime() const override { return kPhp; }
  size_t size() const override { return 0; }
  bool contains(Address pc) const override { return code_.contains(pc); }
  void describe(const Snapshot& /*snapshot*/, const Position& /*at*/,
                WalkedFrame& /*frame*/) const override {}
  Names name(const WalkedFrame& /*frame*/) const override { return {.stub = "execute_ex"}; }

  // Some releases take two more words below it.
  Step step(Stepper& stepper, const Position& at) const override {
    constexpr uint64_t kPastPrologue = 48;
    const Snapshot& snapshot = stepper.snapshot();
    const Site& body =
        *stepper.sites().find(*snapshot.space, {evaluator_ + kPastPrologue, false}).site;
    for (const uint64_t more : {0 * kWord, 2 * kWord}) {
      Registers registers = at.registers;
      registers.set(arch::kSp, at.sp() + more);
      const Step step = body.kind == Site::Kind::Cfi
                            ? stepper.arrive(at, apply_rule(body.rule, registers, snapshot), false)
                            : Step();
      if (step.caller && step.caller->place.module != nullptr) return step;
    }
    return stepper.without_table(at);
  }

 private:
  Range code_;
  Address evaluator_;
};

}  // namespace stacksnap::php
