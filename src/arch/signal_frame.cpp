#include <ucontext.h>

#include <cstddef>
#include <cstring>

#include "arch/machine.h"

namespace stacksnap::arch {

std::optional<Address> interrupted_sp(Address start, std::span<const uint8_t> stack) {
  const auto word = [&](size_t offset) {
    uint64_t value = 0;
    std::memcpy(&value, stack.data() + offset, sizeof value);
    return value;
  };
  constexpr size_t kStack = offsetof(ucontext_t, uc_stack);
  constexpr uint64_t kLargestAlternateStack = 1 << 30;
  // The kernel aligns each context to 16 bytes, and records the alternate stack in it.
  for (size_t at = -start % 16; at + kContextSpOffset + sizeof(Address) <= stack.size(); at += 16) {
    const Address base = word(at + kStack + offsetof(stack_t, ss_sp));
    const uint64_t size = word(at + kStack + offsetof(stack_t, ss_size));
    if (start + at - base >= size || size > kLargestAlternateStack) continue;
    const Address sp = word(at + kContextSpOffset);
    if (word(at + offsetof(ucontext_t, uc_link)) == 0 && sp - base >= size) return sp;
  }
  return std::nullopt;
}

}  // namespace stacksnap::arch
