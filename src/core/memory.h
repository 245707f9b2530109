// Memory to read from: another process's, or bytes that stand for it.
#pragma once

#include <optional>
#include <span>

#include "core/ids.h"

namespace stacksnap {

class Memory {
 public:
  virtual ~Memory() = default;

  // Returns how many bytes, from the start of `into`, could be read.
  virtual size_t read(Address address, std::span<uint8_t> into) const = 0;

  // Reads `ranges` one after another into `into`, all or nothing. It is only for ranges that have
  // been read before, and is then much quicker.
  virtual bool read_again(std::span<const Range> ranges, std::span<uint8_t> into) const {
    for (const Range& range : ranges) {
      if (read(range.start, into.first(range.size())) != range.size()) return false;
      into = into.subspan(range.size());
    }
    return true;
  }

  template <typename Value>
  std::optional<Value> read(Address address) const {
    Value value{};
    const std::span bytes(reinterpret_cast<uint8_t*>(&value), sizeof value);
    return read(address, bytes) == sizeof value ? std::optional(value) : std::nullopt;
  }
};

}  // namespace stacksnap
