// What tracing needs to know of the processor: its registers, and how a call is made again.
#pragma once

#include <sys/user.h>

#include <optional>
#include <span>

#include "core/registers.h"

namespace stacksnap::arch {

// DWARF register numbers, and the bytes below sp that a function may use.
//
// kStopHidesCall: before it stops a thread, the kernel decides whether its call is made again,
// forgets that it was in one, and leaves the result in place of the first argument.
#if defined(__x86_64__)
constexpr unsigned kFp = 6;
constexpr unsigned kSp = 7;
constexpr unsigned kReturnAddress = 16;
constexpr uint64_t kRedZone = 128;
constexpr bool kStopHidesCall = false;
#elif defined(__aarch64__)
constexpr unsigned kFp = 29;
constexpr unsigned kSp = 31;
constexpr unsigned kReturnAddress = 30;
constexpr uint64_t kRedZone = 0;
constexpr bool kStopHidesCall = true;
#else
#error "stacksnap runs on x86-64 and AArch64"
#endif

// As ptrace gives them.
using RawRegisters = user_regs_struct;

Registers registers_at_stop(const RawRegisters& raw);

// What a perf sample is asked for, in the order in which it comes: each by the kernel's bit, and by
// its DWARF number.
struct PerfRegister {
  unsigned bit;
  unsigned number;
};
constexpr unsigned kPerfPc = Registers::kCount;
std::span<const PerfRegister> perf_registers();

// What /proc shows of a sleeper.
Registers registers_at_peek(Address sp, Address pc, const std::optional<Call>& call);

// The call that a stopped thread was on its way out of.
struct FinishedCall {
  Call call;
  int64_t result = 0;
};
// The instructions on either side of pc. Needed only with kStopHidesCall.
struct CodeAtPc {
  uint32_t before = 0;
  uint32_t at = 0;
};
std::optional<FinishedCall> call_at_stop(const RawRegisters& raw, const CodeAtPc& code);

// Results that the kernel keeps to itself: it makes the call again.
constexpr int64_t kRestartSys = -512;
constexpr int64_t kRestartNoIntr = -513;
constexpr int64_t kRestartNoHand = -514;
constexpr int64_t kRestartBlock = -516;  // by way of restart_syscall

enum class Restart {
  UnlessHandled,  // a signal handler that runs first still makes the call fail with EINTR
  Always,
};
// Changes `raw` so that the finished call is made again. With kStopHidesCall, always.
void restart_call(RawRegisters& raw, const Call& call, Restart how);

// `raw` is from the end of a call. These make the thread go back and make `call` in its place, or
// see another result. Neither leans on the kernel, so both work at any kind of stop.
RawRegisters with_call(RawRegisters raw, const Call& call);
RawRegisters with_result(RawRegisters raw, int64_t result);
int64_t result_in(const RawRegisters& raw);

// Where a ucontext_t holds sp.
extern const size_t kContextSpOffset;

// If the stack holds a signal frame that says it is on an alternate stack, the sp that the signal
// interrupted.
std::optional<Address> interrupted_sp(Address start, std::span<const uint8_t> stack);

}  // namespace stacksnap::arch
