// What tracing needs to know of the processor: its registers, and how a call is made again.
#pragma once

#include <sys/user.h>

#include <optional>
#include <span>

#include "core/registers.h"

namespace stacksnap::arch {

// DWARF register numbers, the ELF machine, and the bytes below sp that a function may use.
#if defined(__x86_64__)
constexpr unsigned kFp = 6;
constexpr unsigned kSp = 7;
constexpr unsigned kReturnAddress = 16;
constexpr unsigned kElfMachine = 62;
constexpr uint64_t kRedZone = 128;
#elif defined(__aarch64__)
constexpr unsigned kFp = 29;
constexpr unsigned kSp = 31;
constexpr unsigned kReturnAddress = 30;
constexpr unsigned kElfMachine = 183;
constexpr uint64_t kRedZone = 0;
#else
#error "stacksnap runs on x86-64 and AArch64"
#endif

// As ptrace gives them.
using RawRegisters = user_regs_struct;

Registers registers_at_stop(const RawRegisters& raw);

// What /proc shows of a sleeper.
Registers registers_at_peek(Address sp, Address pc, const std::optional<Call>& call);

// The call that a stopped thread was on its way out of.
struct FinishedCall {
  Call call;
  int64_t result = 0;
};
std::optional<FinishedCall> call_at_stop(const RawRegisters& raw);

enum class Restart {
  UnlessHandled,  // a signal handler that runs first still makes the call fail with EINTR
  Always,
};
// Changes `raw` so that the finished call is made again.
void restart_call(RawRegisters& raw, Restart how);

// Where a ucontext_t holds sp.
extern const size_t kContextSpOffset;

// If the stack holds a signal frame that says it is on an alternate stack, the sp that the signal
// interrupted.
std::optional<Address> interrupted_sp(Address start, std::span<const uint8_t> stack);

}  // namespace stacksnap::arch
