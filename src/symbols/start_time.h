// When a process started, to compare with the times of files.
#pragma once

#include <unistd.h>

#include <ctime>
#include <optional>

#include "os/procfs.h"

namespace stacksnap {

// In Unix time, and no later than the time on any file that it wrote. None if it is gone.
inline std::optional<Duration> start_time(Pid pid) {
  const auto stat = read_stat(pid, pid);
  if (!stat) return std::nullopt;
  const Duration now = std::chrono::system_clock::now().time_since_epoch();
  timespec uptime{};
  clock_gettime(CLOCK_BOOTTIME, &uptime);
  const Duration booted = now - std::chrono::seconds(uptime.tv_sec) - Duration(uptime.tv_nsec);
  const Duration tick = Duration(std::chrono::seconds(1)) / sysconf(_SC_CLK_TCK);
  // One tick early, as the times of files come from a coarse clock.
  return booted + tick * (static_cast<int64_t>(stat->started) - 1);
}

}  // namespace stacksnap
