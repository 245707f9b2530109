#include "arch/machine.h"

#if defined(__aarch64__)

#include <ucontext.h>

#include <algorithm>
#include <cstddef>

namespace stacksnap::arch {
namespace {

constexpr uint32_t kCallInstruction = 0xd4000001;
constexpr unsigned kCallNumber = 8;

}  // namespace

const size_t kContextSpOffset = offsetof(ucontext_t, uc_mcontext) + offsetof(mcontext_t, sp);

Registers registers_at_stop(const RawRegisters& raw) {
  Registers registers;
  for (unsigned number = 0; number < kSp; ++number) registers.set(number, raw.regs[number]);
  registers.set(kSp, raw.sp);
  registers.pc = raw.pc;
  return registers;
}

std::span<const PerfRegister> perf_registers() {
  // x0 to x30, sp and pc, numbered alike on both sides.
  static constexpr auto kRegisters = [] {
    std::array<PerfRegister, kPerfPc + 1> all{};
    for (unsigned i = 0; i < all.size(); ++i) all[i] = {i, i};
    return all;
  }();
  return kRegisters;
}

Registers registers_at_peek(Address sp, Address pc, const std::optional<Call>& call) {
  Registers registers;
  registers.set(kSp, sp);
  registers.pc = pc;
  for (unsigned i = 0; call && i < call->args.size(); ++i) registers.set(i, call->args[i]);
  return registers;
}

// The kernel forgets that the thread was in a call before it stops it, so only the code tells.
std::optional<FinishedCall> call_at_stop(const RawRegisters& raw, const CodeAtPc& code) {
  if (code.before != kCallInstruction && code.at != kCallInstruction) return std::nullopt;
  FinishedCall finished;
  finished.call.number = static_cast<int>(raw.regs[kCallNumber]);
  std::copy_n(raw.regs, finished.call.args.size(), finished.call.args.begin());
  // At the svc itself, the kernel has taken it back there, with its first argument restored.
  finished.result =
      code.at == kCallInstruction ? kRestartNoHand : static_cast<int64_t>(raw.regs[0]);
  return finished;
}

void restart_call(RawRegisters& raw, const Call& call, Restart /*how*/) {
  raw.pc -= sizeof kCallInstruction;
  raw.regs[0] = call.args[0];
}

RawRegisters with_call(RawRegisters raw, const Call& call) {
  raw.pc -= sizeof kCallInstruction;
  std::ranges::copy(call.args, raw.regs);
  return raw;
}

RawRegisters with_result(RawRegisters raw, int64_t result) {
  raw.regs[0] = result;
  return raw;
}

int64_t result_in(const RawRegisters& raw) { return static_cast<int64_t>(raw.regs[0]); }

}  // namespace stacksnap::arch

#endif
