#include "runtimes/hotspot/frames.h"

#include "runtimes/table.h"
#include "unwind/stepper.h"
#include "unwind/study.h"

namespace stacksnap::hotspot {
namespace {

bool is_interpreted_frame(const JavaCode& code, const Snapshot& snapshot, Address fp) {
  return code.cache.contains(snapshot.word_at(fp + kWord).value_or(0)) &&
         may_be_callers_sp(fp, snapshot.word_at(fp + kCallersSpAt).value_or(0));
}

// Whether generated code makes a call that returns to `address`.
bool is_java_return(const JavaCode& code, Address address) {
  const JavaSite* site = code.site(address);
  return code.interpreter.contains(address) ||
         (site != nullptr && (site->is_call || site->frames.empty()));
}

// The fp of the interpreter's frame at `at`, or 0.
Address find_interpreted_frame(const JavaCode& code, const Snapshot& snapshot, const Position& at) {
  const Address fp = at.registers.get(arch::kFp).value_or(0);
  const bool fits = fp > at.sp() && is_interpreted_frame(code, snapshot, fp);
  if (fits && at.place.address.is_return) return fp;
  // /proc does not show fp, and native code may not have saved it. In a frame that is just being
  // left it is the caller's, which proves nothing if compiled frames lie in between.
  for (Address slot = at.sp(); const auto word = snapshot.word_at(slot); slot += kWord) {
    if (fits && slot == fp) return fp;
    if (!at.place.address.is_return) {
      const JavaSite* site = code.site(*word);
      if (!fits || (site != nullptr && site->is_call)) break;
    } else if (slot + kBytecodeAt >= at.sp() && is_interpreted_frame(code, snapshot, slot) &&
               code.method(snapshot.word_at(slot + kMethodAt).value_or(0)) != nullptr) {
      return slot;
    }
  }
  return 0;
}

// On its way into an interpreted method, a thread has its caller's sp in a register.
std::optional<Registers> caller_at_entry(const JavaCode& code, const Snapshot& snapshot,
                                         const Position& at) {
  const JavaSite* site = code.site(at.place.address.value);
  const bool in_adapter = site != nullptr && site->stub.find("C2I") != std::string::npos;
  if (at.place.address.is_return ||
      !(in_adapter || code.interpreter.contains(at.place.address.value))) {
    return std::nullopt;
  }
  Address callers_sp = at.registers.get(arch::kSenderSp).value_or(0);
  if (!may_be_callers_sp(at.sp() - 2 * kWord, callers_sp)) {
    if (!in_adapter) return std::nullopt;
    callers_sp = at.sp() + kWord;
  }
  const auto word = [&](Address address) { return snapshot.word_at(address).value_or(0); };
  Address fp = at.registers.get(arch::kFp).value_or(0);
  Registers caller;
  if (!in_adapter && fp >= at.sp() && fp < callers_sp) {
    caller.pc = word(fp + kWord);
    fp = word(fp);
  } else {
    // The return address is taken off the stack while the locals are put there.
    for (const Address pc : {at.registers.get(arch::kResult).value_or(0),
                             word(at.sp() + (word(at.sp()) == fp ? kWord : 0))}) {
      if (is_java_return(code, pc)) caller.pc = pc;
    }
  }
  caller.set(arch::kSp, callers_sp);
  caller.set(arch::kFp, fp);
  return is_java_return(code, caller.pc) ? std::optional(caller) : std::nullopt;
}

}  // namespace

const Runtime& JavaCode::runtime() const { return kHotspot; }

void JavaCode::describe(const Snapshot& snapshot, const Position& at, WalkedFrame& frame) const {
  const auto word = [&](Address address) {
    return address >= at.sp() ? snapshot.word_at(address).value_or(0) : 0;
  };
  if (const JavaSite* here = site(frame.address.value)) {
    // A frame that is to be deoptimised returns to a handler.
    if (here->is_call || !frame.address.is_return) return;
    const Address original = word(at.sp() + here->original_pc_at);
    const JavaSite* call = site(original);
    if (call != nullptr && call->is_call && call->blob == here->blob)
      frame.address.value = original;
    return;
  }
  if (!interpreter.contains(frame.address.value) || caller_at_entry(*this, snapshot, at)) return;
  const Address fp = find_interpreted_frame(*this, snapshot, at);
  if (fp == 0) return;
  frame.function = word(fp + kMethodAt);
  const JavaMethod* running = method(frame.function);
  // The frame has it only as of its last call.
  const Address live = frame.address.is_return ? 0 : at.registers.get(arch::kSenderSp).value_or(0);
  for (const Address position : {word(fp + kBytecodeAt + kWord), word(fp + kBytecodeAt), live}) {
    if (running != nullptr && running->bytecode.contains(position)) {
      frame.offset = static_cast<int>(position - running->bytecode.start);
    }
  }
}

Step JavaCode::step(Stepper& stepper, const Position& at) const {
  const Snapshot& snapshot = stepper.snapshot();
  if (const auto caller = caller_at_entry(*this, snapshot, at))
    return stepper.arrive(at, {caller}, false);
  if (interpreter.contains(at.place.address.value)) {
    const Address fp = find_interpreted_frame(*this, snapshot, at);
    if (fp == 0) return {.lost = true};
    Registers registers;
    registers.set(arch::kFp, fp);
    Unwound unwound = apply_rule(frame_pointer_rule(), registers, snapshot);
    if (unwound.caller) unwound.caller->set(arch::kSp, snapshot.word_at(fp + kCallersSpAt));
    return stepper.arrive(at, unwound, false);
  }

  const JavaSite* here = site(at.place.address.value);
  if (here == nullptr) return stepper.without_table(at);
  const auto leads_to_java = [&](const Step& step) {
    return step.caller && is_java_return(*this, step.caller->registers.pc);
  };
  // Only its code shows whether the innermost frame is half made, or half gone.
  if (!at.place.address.is_return && !here->is_call) {
    if (const std::optional<WayOut>& way = way_out(*snapshot.space, at.place)) {
      if (Step step = stepper.arrive(at, apply_rule(way->rule, at.registers, snapshot), false);
          leads_to_java(step)) {
        return step;
      }
    }
  }
  FrameRule rule = frame_pointer_rule();
  const bool is_innermost = !at.place.address.is_return;
  if (here->frame_size != 0 && !(is_innermost && here->in_prologue)) {
    rule.base = arch::kSp;
    rule.offset = static_cast<int64_t>(here->frame_size);
  } else if (is_innermost) {
    return stepper.without_table(at);
  }
  Step step = stepper.arrive(at, apply_rule(rule, at.registers, snapshot), false);
  if (step.verdict == Verdict::CopyCut) return step;
  // Only a stub is called from native code.
  if (step.caller && (here->frames.empty() || contains(step.caller->registers.pc))) return step;
  // The barrier at a method's entry keeps a word between its frame and the return address.
  rule.offset += kWord;
  rule.saved[0].where -= kWord;
  step = stepper.arrive(at, apply_rule(rule, at.registers, snapshot), false);
  return here->frames.empty() && step.caller && contains(step.caller->registers.pc)
             ? step
             : stepper.without_table(at);
}

GeneratedCode::Names JavaCode::name(const WalkedFrame& frame) const {
  if (const JavaMethod* found = method(frame.function)) return {{{found->function, frame.offset}}};
  if (interpreter.contains(frame.address.value)) {
    return {.stub = frame.function == 0 && !frame.address.is_return ? "Interpreter" : ""};
  }
  const JavaSite* found = site(frame.address.value);
  // A virtual thread's outer frames stay in the heap until it returns to them, through this stub.
  if (found == nullptr || (frame.address.is_return && matches_any(found->stub, "*ontinuation*")))
    return {};
  return {found->frames, found->stub};
}

}  // namespace stacksnap::hotspot
