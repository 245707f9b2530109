// The calling convention, and the few pieces of code that no unwind table describes truly: they
// are known by their bytes.
#pragma once

#include <optional>
#include <span>

#include "core/snapshot.h"

namespace stacksnap::arch {

// The registers that a call preserves, a bit for each DWARF number; the number of pc; the register
// in which HotSpot's interpreter is given its caller's sp; and the bits of a saved return address
// that are address, not signature.
#if defined(__x86_64__)
constexpr uint32_t kCalleeSaved = 0xf048;
constexpr int kPc = 16;
constexpr unsigned kSenderSp = 13;
constexpr uint64_t kAddressBits = ~uint64_t{0};
#else
constexpr uint32_t kCalleeSaved = 0x3ff80000;
constexpr int kPc = 32;
constexpr unsigned kSenderSp = 19;
constexpr uint64_t kAddressBits = (uint64_t{1} << 48) - 1;
#endif
constexpr unsigned kResult = 0;  // the register that holds a system call's result

// The code on both sides of an address. Either side may be short.
struct Surroundings {
  static constexpr size_t kReach = 48;

  std::span<const uint8_t> before;
  std::span<const uint8_t> after;
};

// The trampoline that a signal handler returns to.
bool is_signal_return(const Surroundings& code);

// From that trampoline's sp, how far the interrupted registers reach.
constexpr uint64_t kSignalFrameSize = 640;
std::optional<Registers> interrupted_registers(const Snapshot& snapshot, Address sp);

// Just past the system call that makes a thread: the new one is here with an empty stack.
bool follows_clone(const Surroundings& code);

// What a thread's first function returns to: the system call that ends the thread.
bool exits_thread(const Surroundings& code);

// How the JVM and V8 begin a compiled function's frame.
bool is_jit_prologue(std::span<const uint8_t> bytes);

// What makecontext has a fiber's first function return to, given that a function starts here.
bool leaves_context(const Surroundings& code);

}  // namespace stacksnap::arch
