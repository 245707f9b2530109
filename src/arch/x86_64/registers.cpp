#include "arch/machine.h"

#if defined(__x86_64__)

#include <ucontext.h>

#include <cstddef>

namespace stacksnap::arch {

const size_t kContextSpOffset = offsetof(ucontext_t, uc_mcontext) + REG_RSP * sizeof(greg_t);

Registers registers_at_stop(const RawRegisters& raw) {
  Registers registers;
  unsigned number = 0;
  for (const uint64_t value :
       {raw.rax, raw.rdx, raw.rcx, raw.rbx, raw.rsi, raw.rdi, raw.rbp, raw.rsp, raw.r8, raw.r9,
        raw.r10, raw.r11, raw.r12, raw.r13, raw.r14, raw.r15}) {
    registers.set(number++, value);
  }
  registers.pc = raw.rip;
  return registers;
}

std::span<const PerfRegister> perf_registers() {
  // rax, rbx, rcx, rdx, rsi, rdi, rbp, rsp and rip; then r8 to r15.
  static constexpr PerfRegister kRegisters[] = {
      {0, 0},  {1, 3},  {2, 2},   {3, 1},   {4, 4},   {5, 5},   {6, 6},   {7, 7},  {8, kPerfPc},
      {16, 8}, {17, 9}, {18, 10}, {19, 11}, {20, 12}, {21, 13}, {22, 14}, {23, 15}};
  return kRegisters;
}

Registers registers_at_peek(Address sp, Address pc, const std::optional<Call>& call) {
  Registers registers;
  registers.set(kSp, sp);
  registers.pc = pc;
  constexpr unsigned kArguments[] = {5, 4, 1, 10, 8, 9};  // rdi, rsi, rdx, r10, r8, r9
  for (size_t i = 0; call && i < call->args.size(); ++i)
    registers.set(kArguments[i], call->args[i]);
  return registers;
}

std::optional<FinishedCall> call_at_stop(const RawRegisters& raw, const CodeAtPc& /*code*/) {
  const auto number = static_cast<long>(raw.orig_rax);
  if (number < 0) return std::nullopt;
  return FinishedCall{{number, {raw.rdi, raw.rsi, raw.rdx, raw.r10, raw.r8, raw.r9}},
                      static_cast<int64_t>(raw.rax)};
}

// The kernel acts on these results of its own once the thread goes on, with or without us.
void restart_call(RawRegisters& raw, const Call& /*call*/, Restart how) {
  raw.rax = how == Restart::Always ? kRestartNoIntr : kRestartNoHand;
}

RawRegisters with_call(RawRegisters raw, const Call& call) {
  constexpr uint64_t kSyscallSize = 2;
  raw.rip -= kSyscallSize;
  raw.rax = call.number;
  raw.orig_rax = -1;
  size_t i = 0;
  for (auto* argument : {&raw.rdi, &raw.rsi, &raw.rdx, &raw.r10, &raw.r8, &raw.r9}) {
    *argument = call.args[i++];
  }
  return raw;
}

RawRegisters with_result(RawRegisters raw, int64_t result) {
  raw.rax = result;
  return raw;
}

int64_t result_in(const RawRegisters& raw) { return static_cast<int64_t>(raw.rax); }

}  // namespace stacksnap::arch

#endif
