// The way across Go's switches between a goroutine's stack and its thread's.
#include "runtimes/go/reader.h"
#include "runtimes/go/table.h"
#include "symbols/module.h"
#include "unwind/stepper.h"

namespace stacksnap::go {
namespace {

// asmcgocall notes the goroutine, and below it the depth in its stack, which may move meanwhile. If
// it did not have to switch, it notes no goroutine, and its sp. The place has changed over time.
void add_notes_of_call(const Snapshot& snapshot, Address sp, std::vector<Address>& sps) {
  const auto* go = std::any_cast<GoStacks>(&snapshot.other_stacks);
  for (const Address note : {sp, sp + 5 * kWord}) {
    const uint64_t depth = snapshot.word_at(note).value_or(0);
    const std::optional<uint64_t> g = snapshot.word_at(note + kWord);
    if (go != nullptr && g == go->goroutine) sps.push_back(go->own.end - depth);
    if (g == 0U) sps.push_back(depth);
  }
}

}  // namespace

// Each place where its frame may lie is tried, and one counts if it returns to a call of it.
Step cross_stacks(Stepper& stepper, const Position& at) {
  const Snapshot& snapshot = stepper.snapshot();
  const auto* go = std::any_cast<GoStacks>(&snapshot.other_stacks);
  constexpr unsigned kMostSwitches = 1024;
  const std::optional<Range> function = at.place.module->function_at(at.place.location().address);
  const uint8_t role = at.place.site->table_kind;
  const bool has_caller = role == kCallC || role == kCallback;
  // A clock event copies one stack only. Without a role, fp shows whether there is another.
  const uint64_t fp = at.registers.get(arch::kFp).value_or(0);
  const bool lacks_stack =
      snapshot.sight == Sight::Perf && (role != kOrdinary || (fp != 0 && !snapshot.word_at(fp)));
  const Step end{.verdict = lacks_stack                         ? Verdict::CopyCut
                            : !has_caller                       ? Verdict::Complete
                            : snapshot.partial && go != nullptr ? Verdict::CopyCut
                                                                : Verdict::NoUnwindInfo};
  if (!function || at.stack_switches > kMostSwitches || arch::kInstructionSet.pushed_by_call == 0) {
    return end;
  }

  Position to{.stack_switches = at.stack_switches + 1, .callback_sp = at.callback_sp};
  const auto returns_to = [&](Address pc, Address sp) {
    to.registers.pc = pc;
    to.registers.set(arch::kSp, sp);
    if (!stepper.is_return_address(pc)) return false;
    to.place = stepper.sites().find(*snapshot.space, {pc, true});
    return true;
  };
  const bool on_goroutine = go != nullptr && go->own.contains(at.sp());
  const int64_t size = at.place.site->rule.offset;
  std::vector<Address> sps;
  if (go != nullptr && !on_goroutine) {
    if (role == kMoreStack && returns_to(go->pc, go->sp)) return {to};
    if (role == kSystemStack) sps.push_back(go->sp);
  }
  if (role == kCallC) add_notes_of_call(snapshot, at.sp(), sps);
  if (role == kCallback && on_goroutine) {
    // Its frame on the thread's stack starts with the place of the one before.
    sps.push_back(at.callback_sp != 0 ? at.callback_sp : go->system_sp);
    to.callback_sp = snapshot.word_at(sps.back()).value_or(0);
  } else {
    // Go leaves fp on the stack that it came from, and before and after the switch its table holds.
    sps.insert(sps.end(), {fp + 2 * kWord - size, at.sp()});
  }

  for (const Address sp : sps) {
    if (!returns_to(snapshot.word_at(sp + size - kWord).value_or(0), sp + size)) continue;
    const std::optional<arch::Target>& call = to.place.site->call;
    if (to.place.module == at.place.module && call && call->kind == arch::Target::Kind::Direct &&
        call->address == function->start) {
      return {to};
    }
  }
  return end;
}

}  // namespace stacksnap::go
