// Reading numbers and strings out of untrusted tables, never past their end.
#pragma once

#include <cstdint>
#include <cstring>
#include <string_view>

namespace stacksnap {

// Zero if it does not lie wholly inside `bytes`.
template <typename Value>
Value value_at(std::string_view bytes, uint64_t offset) {
  Value value{};
  if (offset <= bytes.size() && sizeof value <= bytes.size() - offset) {
    std::memcpy(&value, bytes.data() + offset, sizeof value);
  }
  return value;
}

inline std::string_view bytes_from(std::string_view bytes, uint64_t offset) {
  return offset <= bytes.size() ? bytes.substr(offset) : std::string_view();
}

// Up to the next zero byte.
inline std::string_view string_at(std::string_view bytes, uint64_t offset) {
  bytes = bytes_from(bytes, offset);
  return bytes.substr(0, bytes.find('\0'));
}

// Removes and returns an unsigned LEB128 number; zero at the end of `bytes`.
inline uint64_t take_varint(std::string_view& bytes) {
  uint64_t value = 0;
  for (unsigned shift = 0; !bytes.empty() && shift < 64; shift += 7) {
    const auto byte = static_cast<uint8_t>(bytes.front());
    bytes.remove_prefix(1);
    value |= uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) break;
  }
  return value;
}

}  // namespace stacksnap
