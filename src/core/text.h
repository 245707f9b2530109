// Taking text apart, and making a target's bytes safe to print.
#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace stacksnap {

// Valid UTF-8 with no control characters: any other byte is spelled \xNN.
std::string clean_text(std::string_view bytes);

// Half a surrogate pair comes out as invalid UTF-8, which is spelled out like any other.
void append_utf8(std::string& text, uint32_t point);

// Removes from `text`, and returns, all that comes before the next separator.
std::string_view take_until(std::string_view& text, char separator);

// Removes and returns the next run of characters other than white space.
std::string_view take_word(std::string_view& text);

std::string_view trim(std::string_view text);

// `patterns` has spaces between them. In each, a * stands for any text.
bool matches_any(std::string_view text, std::string_view patterns);

// The last part of a path.
inline std::string_view file_name(std::string_view path) {
  return path.substr(path.rfind('/') + 1);
}

// The whole of `text` as a number. In base 16 it may start with 0x.
template <typename Number>
std::optional<Number> parse_number(std::string_view text, int base = 10) {
  if (base == 16 && text.starts_with("0x")) text.remove_prefix(2);
  Number value{};
  auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, base);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

}  // namespace stacksnap
