#include "formats/wording.h"

#include <fmt/core.h>

#include <algorithm>

namespace stacksnap {
namespace {

std::string grouped(uint64_t count, uint64_t unit) {
  std::string digits = count_text(count, unit);
  for (size_t end = std::min(digits.find('.'), digits.size()); end > 3; end -= 3) {
    digits.insert(end - 3, 1, ',');
  }
  return digits;
}

}  // namespace

std::string count_text(uint64_t count, uint64_t unit) {
  std::string text = std::to_string(count / unit);
  if (count % unit != 0) text += '.';
  for (count %= unit; count != 0; count %= unit) {
    unit /= 10;
    text += static_cast<char>('0' + count / unit);
  }
  return text;
}

std::string counted(uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string tasks_text(uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", grouped(count, 1), noun, count == 1 ? "" : "s");
}

std::string samples_text(uint64_t count, uint64_t unit) {
  return grouped(count, unit) + (count == unit ? " sample" : " samples");
}

std::string run_text(const RunInfo& run, uint64_t samples) {
  std::string text = samples_text(samples, run.unit);
  if (run.frequency > 0) {
    text += fmt::format(" at {:g} Hz over {}", run.frequency, time_text(seconds(run.elapsed)));
  }
  if (run.filtered_out > 0) {
    text += fmt::format(" ({} filtered out)", grouped(run.filtered_out, run.unit));
  }
  return text;
}

std::string time_text(double seconds) {
  if (seconds < 0.01) return fmt::format("{:.2g} ms", seconds * 1000);
  if (seconds < 0.9995) return fmt::format("{:.0f} ms", seconds * 1000);
  if (seconds < 600) return fmt::format("{:.1f} s", seconds);
  if (seconds < 5400) return fmt::format("{:.1f} min", seconds / 60);
  return fmt::format("{:.1f} h", seconds / 3600);
}

std::string fit_text(std::string_view text, size_t columns) {
  constexpr std::string_view kCut = "..";
  size_t used = 0;
  size_t room = 0;  // in bytes: what fits before kCut
  for (size_t i = 0; i < text.size(); ++i) {
    const auto byte = static_cast<uint8_t>(text[i]);
    if ((byte & 0xc0) == 0x80) continue;
    if (used + kCut.size() <= columns) room = i;
    // Every wide character is above U+1000. Taking all of those as wide needs no locale.
    used += byte > 0xe0 ? 2 : 1;
    if (used > columns) return std::string(text.substr(0, room)).append(kCut.substr(0, columns));
  }
  return std::string(text);
}

}  // namespace stacksnap
