// When a process started, for holding against the times of files.
#pragma once

#include <optional>

#include "core/ids.h"

namespace stacksnap {

// In Unix time, and no later than the time on any file that it wrote. None if it is gone.
std::optional<Duration> start_time(Pid pid);

Duration as_duration(const timespec& time);

}  // namespace stacksnap
