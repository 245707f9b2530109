#include "arch/landmarks.h"

#if defined(__x86_64__)

#include <sys/ucontext.h>

#include <cstddef>
#include <cstring>
#include <string_view>

#include "arch/system_call_site.h"

namespace stacksnap::arch {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kSyscall = "\x0f\x05";

std::string_view text(std::span<const uint8_t> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

bool holds(std::string_view code, std::string_view part) {
  return code.find(part) != std::string_view::npos;
}

}  // namespace

bool is_signal_return(const Surroundings& code) {
  const std::string_view after = text(code.after);
  // mov $SYS_rt_sigreturn, to rax or to eax
  for (const std::string_view load : {"\x48\xc7\xc0\x0f\0\0\0"sv, "\xb8\x0f\0\0\0"sv}) {
    if (after.starts_with(load) && after.substr(load.size()).starts_with(kSyscall)) return true;
    if (text(code.before).ends_with(load) && after.starts_with(kSyscall)) return true;
  }
  return false;
}

std::optional<Registers> interrupted_registers(const Snapshot& snapshot, Address sp) {
  constexpr int kInDwarfOrder[] = {REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI,
                                   REG_RBP, REG_RSP, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                   REG_R12, REG_R13, REG_R14, REG_R15};
  const auto saved = [&](int index) {
    return snapshot.word_at(sp + offsetof(ucontext_t, uc_mcontext.gregs) + index * sizeof(greg_t));
  };
  const std::optional<uint64_t> pc = saved(REG_RIP);
  if (!pc) return std::nullopt;
  Registers registers;
  registers.pc = *pc;
  unsigned number = 0;
  for (const int index : kInDwarfOrder) registers.set(number++, saved(index));
  return registers;
}

bool follows_clone(const Surroundings& code) {
  constexpr size_t kFurthest = 14;
  const std::string_view before = text(code.before);
  const size_t call = before.rfind(kSyscall);
  if (call == std::string_view::npos || before.size() - call > kFurthest) return false;
  // fork and vfork test for an error; only a new thread's code tests the result itself.
  const std::string next =
      std::string(before.substr(call + kSyscall.size())).append(text(code.after));
  if (!next.starts_with("\x48\x85\xc0") && !next.starts_with("\x85\xc0")) return false;
  // SYS_clone3 to eax, SYS_clone to eax, and musl's SYS_clone to al
  return holds(before, "\xb8\xb3\x01\0\0"sv) || holds(before, "\xb8\x38\0\0\0"sv) ||
         holds(before, "\x31\xc0\xb0\x38");
}

bool exits_thread(const Surroundings& code) {
  const std::string_view next = text(code.after).substr(0, 12);
  return holds(next, "\xb0\x3c\x0f\x05") || holds(next, "\xb8\x3c\0\0\0\x0f\x05"sv);
}

bool is_jit_prologue(std::span<const uint8_t> bytes) {
  const std::string_view code = text(bytes);
  // push %rbp, then sub from rsp or mov of rsp to rbp
  for (const std::string_view next :
       {"\x48\x83\xec", "\x48\x81\xec", "\x48\x8b\xec", "\x48\x89\xe5"}) {
    if (code.starts_with('\x55') && code.substr(1).starts_with(next)) return true;
  }
  // sub from rsp, then mov of rbp to the top of that room
  return code.starts_with("\x48\x81\xec") && code.size() >= 11 &&
         code.substr(7, 4) == "\x48\x89\x6c\x24";
}

bool leaves_context(const Surroundings& code) {
  return holds(text(code.after).substr(0, 7), "\x48\x89\xdc");  // mov %rbx, %rsp; after any endbr64
}

SystemCallSite system_call_site(const CodeBeforePc& code) {
  const auto has = [&](size_t distance, std::string_view bytes) {
    return text(code).substr(code.size() - distance).starts_with(bytes);
  };
  uint32_t constant = 0;
  std::memcpy(&constant, &code[code.size() - 6], sizeof constant);
  SystemCallSite site;
  site.foreign = has(2, "\xcd\x80");  // int $0x80, which sysenter returns after too
  if (has(7, "\xb8") && constant < 1024) site.number = constant;  // to %eax
  // Both wrappers fetch the sixth argument from their caller's stack last.
  site.wrapper = has(7, "\x4c\x8b\x4c\x24\x08") ||              // mov 8(%rsp), %r9
                 (site.number && has(12, "\x44\x8b\x4c\x24"));  // mov N(%rsp), %r9d
  return site;
}

}  // namespace stacksnap::arch

#endif
