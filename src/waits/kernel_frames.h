// Where in the kernel a thread is.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/ids.h"

namespace stacksnap {

// The functions in /proc/PID/stack, innermost first.
std::vector<std::string> parse_kernel_stack(std::string_view text);

// The innermost function that is not the scheduler's. Empty if the kernel does not say.
std::string read_wchan(Pid pid, Tid tid);

// Innermost first: the kernel's stack where we may read it, and otherwise the one wchan frame.
std::vector<std::string> read_kernel_frames(Pid pid, Tid tid);

// Names the addresses of a running thread.
class KernelSymbols {
 public:
  explicit KernelSymbols(std::string_view kallsyms);
  bool empty() const { return starts_.empty(); }
  // Innermost first, as they are given.
  std::vector<std::string> name(const std::vector<Address>& addresses) const;

 private:
  std::vector<std::pair<Address, size_t>> starts_;  // with the name's place
  std::string names_;
};

}  // namespace stacksnap
