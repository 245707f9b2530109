#include "runtimes/python/lines.h"

#include <cstdint>

namespace stacksnap::python {
namespace {

int valid(int64_t line) { return line > 0 && line <= INT32_MAX ? static_cast<int>(line) : 0; }

// Six bits to a byte, the low ones first, and the sign in the lowest of all.
int64_t signed_number(std::string_view bytes) {
  int64_t value = 0;
  for (size_t i = 0; i < bytes.size() && i < 6; ++i) {
    value |= int64_t{bytes[i] & 63} << (6 * i);
    if ((bytes[i] & 64) == 0) break;
  }
  return (value & 1) != 0 ? -(value >> 1) : value >> 1;
}

}  // namespace

// Pairs: so many bytes on, the line changes by so much.
int line_until_3_9(std::string_view table, int first_line, int offset) {
  int64_t line = first_line;
  int64_t start = 0;
  for (; table.size() >= 2 && (start += static_cast<uint8_t>(table[0])) <= offset;
       table.remove_prefix(2)) {
    line += static_cast<int8_t>(table[1]);
  }
  return valid(line);
}

// Pairs: the next so many bytes are on a line that differs by so much.
int line_in_3_10(std::string_view table, int first_line, int offset) {
  constexpr int8_t kNoLine = -128;
  if (offset < 0) return valid(first_line);
  int64_t line = first_line;
  for (int64_t end = 0; table.size() >= 2; table.remove_prefix(2)) {
    const auto change = static_cast<int8_t>(table[1]);
    line += change == kNoLine ? 0 : change;
    end += static_cast<uint8_t>(table[0]);
    if (offset < end) return change == kNoLine ? 0 : valid(line);
  }
  return 0;
}

// Records whose first byte alone has the high bit, with a form, and a length in units of two bytes.
int line_from_3_11(std::string_view table, int first_line, int offset) {
  constexpr int kSameLine = 10, kNumberFollows = 13, kNoLine = 15;
  if (offset < 0) return valid(first_line);
  int64_t line = first_line;
  int64_t end = 0;
  for (size_t at = 0; at < table.size(); ++at) {
    const auto byte = static_cast<uint8_t>(table[at]);
    if (byte < 0x80) continue;
    const int form = byte >> 3 & 15;
    if (form > kSameLine && form < kNumberFollows) line += form - kSameLine;
    if (form >= kNumberFollows && form < kNoLine) line += signed_number(table.substr(at + 1));
    end += int64_t{2} * ((byte & 7) + 1);
    if (offset < end) return form == kNoLine ? 0 : valid(line);
  }
  return 0;
}

}  // namespace stacksnap::python
