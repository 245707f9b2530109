// The functions that a JIT compiler has listed in its perf-PID.map, which is untrusted text.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "core/ids.h"

namespace stacksnap {

class PerfMap {
 public:
  struct Function {
    Range range;
    std::string name;  // clean (core/text.h)
  };

  explicit PerfMap(size_t most_bytes = 64 << 20) : most_bytes_(most_bytes) {}

  // The next bytes of the file. A line counts once its end has come, and it replaces every
  // function that it overlaps, whose code must have been thrown away.
  void append(std::string_view text);

  const Function* find(Address address) const;

  // Whether functions were forgotten to stay within the limit on memory.
  bool overflowed() const { return overflowed_; }

 private:
  void add(std::string_view line);

  size_t most_bytes_;
  size_t bytes_ = 0;
  bool overflowed_ = false;
  std::map<Address, Function> by_end_;
  std::string unfinished_;
};

}  // namespace stacksnap
