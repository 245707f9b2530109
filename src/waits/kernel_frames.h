// Where in the kernel a thread sleeps.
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

}  // namespace stacksnap
