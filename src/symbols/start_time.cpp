#include "symbols/start_time.h"

#include <unistd.h>

#include <algorithm>

#include "os/procfs.h"

namespace stacksnap {
namespace {

Duration now_on(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return as_duration(now);
}

}  // namespace

Duration as_duration(const timespec& time) {
  constexpr time_t kFarOff = time_t{1} << 33;
  return std::chrono::seconds(std::clamp(time.tv_sec, -kFarOff, kFarOff)) + Duration(time.tv_nsec);
}

std::optional<Duration> start_time(Pid pid) {
  const auto stat = read_stat(pid, pid);
  if (!stat) return std::nullopt;
  const Duration tick = Duration(std::chrono::seconds(1)) / sysconf(_SC_CLK_TCK);
  // One tick early, as the times of files come from a coarse clock.
  return now_on(CLOCK_REALTIME) - now_on(CLOCK_BOOTTIME) +
         tick * (static_cast<int64_t>(stat->started) - 1);
}

}  // namespace stacksnap
