#include "core/pattern.h"

#include <fmt/core.h>

#include "core/error.h"

namespace stacksnap {

Pattern::Pattern(std::string_view option, std::string source) : source_(std::move(source)) {
  auto regex = std::make_unique<regex_t>();
  if (const int code = regcomp(regex.get(), source_.c_str(), REG_EXTENDED | REG_NOSUB)) {
    char cause[128];
    regerror(code, regex.get(), cause, sizeof cause);
    throw UsageError(fmt::format(
        "{}: '{}' is not a regular expression ({}); put \\ before any of ([{{*+? that is meant "
        "literally",
        option, source_, cause));
  }
  compiled_.reset(regex.release(), [](regex_t* owned) {
    regfree(owned);
    delete owned;
  });
}

bool Pattern::matches(const std::string& text) const {
  return regexec(compiled_.get(), text.c_str(), 0, nullptr, 0) == 0;
}

}  // namespace stacksnap
