#include "app/option_hints.h"

#include <fmt/core.h>
#include <strings.h>

#include <algorithm>

namespace stacksnap {
namespace {

bool names_a_picture_or_page(const std::string& path) {
  constexpr const char* kEndings[] = {".png", ".jpg", ".jpeg", ".gif", ".pdf", ".html", ".htm"};
  const size_t dot = path.rfind('.');
  return dot != path.npos && std::ranges::any_of(kEndings, [&](const char* ending) {
           return strcasecmp(&path[dot], ending) == 0;
         });
}

// Where a pattern has brackets as our own frames do: "[futex: mutex]", "vfs_read_[k]".
size_t copied_bracket(std::string_view source) {
  if (source.ends_with("_[k]") || source.ends_with("_[j]")) return source.size() - 3;
  const size_t word_end = source.find_first_not_of("abcdefghijklmnopqrstuvwxyz", 1);
  const bool is_mark =
      source.starts_with('[') && source.find(']') == source.size() - 1 && word_end > 3;
  return is_mark ? 0 : source.npos;
}

}  // namespace

std::vector<std::string> hints_on(const Typed& typed) {
  std::vector<std::string> hints;
  const OutputOptions& output = typed.options.output;
  for (const OutputSpec& spec : output.specs) {
    if ((typed.format != nullptr && output.specs.size() == 1) ||
        !names_a_picture_or_page(spec.path))
      continue;
    hints.push_back(fmt::format(
        "{} gets {} text, whatever its ending; for a flame graph, which any browser opens, use -o "
        "{}.svg",
        spec.path, spec.format->name, spec.path.substr(0, spec.path.rfind('.'))));
  }
  const auto check = [&](std::string_view option, const std::vector<Pattern>& patterns) {
    for (const Pattern& pattern : patterns) {
      const std::string& source = pattern.source();
      const size_t at = copied_bracket(source);
      if (at == source.npos) continue;
      hints.push_back(fmt::format(
          "{}: '{}' is a character class, and matches any one of its characters; for the frame "
          "itself, write '{}\\{}'",
          option, source.substr(at), source.substr(0, at), source.substr(at)));
    }
  };
  check("--focus", output.filters.focus);
  check("--ignore", output.filters.ignore);
  check("--skip-after", output.filters.skip_after);
  return hints;
}

}  // namespace stacksnap
