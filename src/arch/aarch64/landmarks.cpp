#include "arch/landmarks.h"

#if defined(__aarch64__)

#include <sys/syscall.h>
#include <sys/ucontext.h>

#include <csignal>
#include <cstddef>
#include <cstring>

#include "arch/system_call_site.h"

namespace stacksnap::arch {
namespace {

constexpr uint32_t kSvc = 0xd4000001;

// The instruction `index` places after the address, or before it if negative; 0 if out of reach.
uint32_t instruction(const Surroundings& code, ptrdiff_t index) {
  const std::span<const uint8_t> side = index < 0 ? code.before : code.after;
  const ptrdiff_t offset = index * 4 + (index < 0 ? std::ssize(side) : 0);
  uint32_t word = 0;
  if (offset >= 0 && offset + 4 <= std::ssize(side)) std::memcpy(&word, &side[offset], 4);
  return word;
}

// mov x8 or w8, number
bool selects_call(uint32_t word, uint32_t number) {
  return (word & 0x7fffffff) == (0x52800008 | number << 5);
}

bool makes_call(const Surroundings& code, ptrdiff_t index, uint32_t number) {
  return selects_call(instruction(code, index), number) && instruction(code, index + 1) == kSvc;
}

}  // namespace

bool is_signal_return(const Surroundings& code) {
  return makes_call(code, 0, SYS_rt_sigreturn) || makes_call(code, -1, SYS_rt_sigreturn);
}

std::optional<Registers> interrupted_registers(const Snapshot& snapshot, Address sp) {
  // x0 to x30, sp and pc lie in a row, as DWARF numbers them.
  const Address first = sp + sizeof(siginfo_t) + offsetof(ucontext_t, uc_mcontext.regs);
  const std::optional<uint64_t> pc = snapshot.word_at(first + 8 * kPc);
  if (!pc) return std::nullopt;
  Registers registers;
  registers.pc = *pc;
  for (unsigned number = 0; number < Registers::kCount; ++number) {
    registers.set(number, snapshot.word_at(first + 8 * number));
  }
  return registers;
}

bool follows_clone(const Surroundings& code) {
  for (ptrdiff_t call = -1; call >= -5; --call) {
    if (instruction(code, call) != kSvc) continue;
    // fork and vfork test for an error; only a new thread's code tests for 0.
    const uint32_t test = instruction(code, call + 1);
    if (test != 0xf100001f && (test & 0xff00001f) != 0xb4000000) return false;  // cmp, cbz
    const uint32_t select = instruction(code, call - 1);
    constexpr int kClone3 = 435;  // which older headers lack
    return selects_call(select, SYS_clone) || selects_call(select, kClone3);
  }
  return false;
}

bool exits_thread(const Surroundings& code) { return makes_call(code, 0, SYS_exit); }

bool is_jit_prologue(std::span<const uint8_t> bytes) {
  const Surroundings code{{}, bytes};
  const uint32_t first = instruction(code, 0);
  if ((first & 0xffc07fff) == 0xa9807bfd) return true;  // stp x29, x30, [sp, -size]!
  // sub sp, sp, size; stp x29, x30, [sp, offset]
  return (first & 0xffc003ff) == 0xd10003ff && (instruction(code, 1) & 0xffc07fff) == 0xa9007bfd;
}

bool leaves_context(const Surroundings& code) {
  const ptrdiff_t first = (instruction(code, 0) & 0xfffff01f) == 0xd503201f ? 1 : 0;  // bti or nop
  // mov x0, x19, which holds the next context; then cbz or cbnz on it
  return instruction(code, first) == 0xaa1303e0 &&
         (instruction(code, first + 1) & 0xfe00001f) == 0xb4000000;
}

SystemCallSite system_call_site(const CodeBeforePc& code) {
  const uint32_t last = instruction({code, {}}, -2);  // the one before the svc
  SystemCallSite site;
  if ((last & 0x7fe0001f) == 0x52800008) site.number = last >> 5 & 0xffff;  // mov x8, #N
  site.wrapper = last == 0xaa0703e6;                                        // mov x6, x7
  return site;
}

}  // namespace stacksnap::arch

#endif
