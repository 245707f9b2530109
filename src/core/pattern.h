// A POSIX extended regular expression that matches anywhere in a name.
#pragma once

#include <regex.h>

#include <memory>
#include <string>
#include <string_view>

namespace stacksnap {

// Not std::regex, which is slow and overflows its stack on long C++ names.
class Pattern {
 public:
  // Throws UsageError, which names `option`.
  Pattern(std::string_view option, std::string source);

  bool matches(const std::string& text) const;
  const std::string& source() const { return source_; }

 private:
  std::string source_;
  std::shared_ptr<regex_t> compiled_;
};

}  // namespace stacksnap
