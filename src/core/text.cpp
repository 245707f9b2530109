#include "core/text.h"

#include <algorithm>
#include <cstdint>

namespace stacksnap {
namespace {

bool is_space(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }

// Controls, and what XML refuses or what would reorder or break a line on a terminal.
bool is_unprintable(uint32_t point) {
  return point < 0xa0 || (point >= 0x2028 && point <= 0x202e) ||
         (point >= 0x2066 && point <= 0x2069) || (point >= 0xd800 && point <= 0xdfff) ||
         point == 0xfeff || point == 0xfffe || point == 0xffff || point > 0x10ffff;
}

// The length of the printable character that `text` starts with, or 0.
size_t printable_length(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  if (lead < 0x80) return lead >= 0x20 && lead != 0x7f ? 1 : 0;
  const size_t length = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
  if (lead < 0xc2 || lead > 0xf4 || text.size() < length) return 0;
  uint32_t point = lead & (0x7fU >> length);
  for (size_t i = 1; i < length; ++i) {
    const auto next = static_cast<uint8_t>(text[i]);
    if ((next & 0xc0) != 0x80) return 0;
    point = point << 6 | (next & 0x3fU);
  }
  constexpr uint32_t kLeast[] = {0, 0, 0x80, 0x800, 0x10000};
  return point < kLeast[length] || is_unprintable(point) ? 0 : length;
}

}  // namespace

std::string clean_text(std::string_view bytes) {
  std::string clean;
  clean.reserve(bytes.size());
  while (!bytes.empty()) {
    const size_t length = printable_length(bytes);
    if (length > 0) {
      clean.append(bytes.substr(0, length));
    } else {
      constexpr std::string_view kDigits = "0123456789abcdef";
      const auto byte = static_cast<uint8_t>(bytes[0]);
      clean += {'\\', 'x', kDigits[byte >> 4], kDigits[byte & 15]};
    }
    bytes.remove_prefix(std::max<size_t>(length, 1));
  }
  return clean;
}

void append_utf8(std::string& text, uint32_t point) {
  const int more = point < 0x80 ? 0 : point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
  constexpr uint32_t kLeads[] = {0, 0xc0, 0xe0, 0xf0};
  text += static_cast<char>(kLeads[more] | point >> (6 * more));
  for (int i = more - 1; i >= 0; --i) text += static_cast<char>(0x80 | (point >> (6 * i) & 0x3f));
}

std::string_view take_until(std::string_view& text, char separator) {
  const size_t end = text.find(separator);
  const std::string_view taken = text.substr(0, end);
  text.remove_prefix(end == std::string_view::npos ? text.size() : end + 1);
  return taken;
}

std::string_view take_word(std::string_view& text) {
  size_t start = 0;
  while (start < text.size() && is_space(text[start])) ++start;
  size_t end = start;
  while (end < text.size() && !is_space(text[end])) ++end;
  const std::string_view word = text.substr(start, end - start);
  text.remove_prefix(end);
  return word;
}

std::string_view trim(std::string_view text) {
  while (!text.empty() && is_space(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_space(text.back())) text.remove_suffix(1);
  return text;
}

bool matches_any(std::string_view text, std::string_view patterns) {
  const auto matches = [](std::string_view rest, std::string_view pattern) {
    const size_t first = pattern.find('*');
    if (first == pattern.npos) return rest == pattern;
    const size_t last = pattern.rfind('*');
    const std::string_view tail = pattern.substr(last + 1);
    if (rest.size() < first + tail.size() || !rest.starts_with(pattern.substr(0, first)) ||
        !rest.ends_with(tail)) {
      return false;
    }
    rest = rest.substr(first, rest.size() - first - tail.size());
    for (pattern = pattern.substr(first + 1, last - first); !pattern.empty();) {
      const std::string_view part = take_until(pattern, '*');
      const size_t at = rest.find(part);
      if (at == rest.npos) return false;
      rest.remove_prefix(at + part.size());
    }
    return true;
  };
  while (!patterns.empty()) {
    if (matches(text, take_until(patterns, ' '))) return true;
  }
  return false;
}

}  // namespace stacksnap
