// What the instructions just before a sleeper's pc say of the system call that it is in.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

namespace stacksnap::arch {

// The bytes that end at pc, so with the instruction that entered the kernel.
using CodeBeforePc = std::array<uint8_t, 16>;

struct SystemCallSite {
  std::optional<long> number;  // where the code loads it as a constant
  bool wrapper = false;        // syscall(2), or Go's own: it passes on whatever it is given
  bool foreign = false;        // a 32-bit call, whose number means something else
};

SystemCallSite system_call_site(const CodeBeforePc& code);

}  // namespace stacksnap::arch
