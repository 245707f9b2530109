// A thread's registers, of which only some may be known.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "core/ids.h"

namespace stacksnap {

// Indexed by DWARF register number. The program counter stands apart.
class Registers {
 public:
  static constexpr unsigned kCount = 32;

  Address pc = 0;

  std::optional<uint64_t> get(unsigned number) const {
    if (number >= kCount || (known_ >> number & 1U) == 0) return std::nullopt;
    return values_[number];
  }
  void set(unsigned number, std::optional<uint64_t> value) {
    if (number >= kCount) return;
    values_[number] = value.value_or(0);
    known_ = value ? known_ | 1U << number : known_ & ~(1U << number);
  }

 private:
  std::array<uint64_t, kCount> values_{};
  uint32_t known_ = 0;
};

// A system call that a thread is in.
struct Call {
  long number = -1;
  std::array<uint64_t, 6> args{};

  bool operator==(const Call&) const = default;
};

}  // namespace stacksnap
