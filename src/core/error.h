// What ends a run. Each carries the one line that the user will read: the cause, then the remedy.
#pragma once

#include <stdexcept>
#include <string>
#include <system_error>

namespace stacksnap {

// Nothing could be sampled, or a file could not be read or written.
struct Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// The command line is wrong.
struct UsageError : Error {
  using Error::Error;
};

inline std::string message_of(const std::exception& error) {
  if (dynamic_cast<const std::bad_alloc*>(&error) == nullptr) return error.what();
  return "out of memory; raise the limit (ulimit -v, or the cgroup's), take fewer threads or a "
         "shorter time, or write folded text, which streams";
}

inline std::string errno_text(int number) { return std::generic_category().message(number); }

}  // namespace stacksnap
