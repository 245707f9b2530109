#include "app/watchdog.h"

#include <unistd.h>

#include "os/fd.h"

namespace stacksnap {

bool Watchdog::is_stuck(Tid ours, Duration limit) {
  const Time now = Clock::now();
  const auto schedstat =
      parse_schedstat(read_file(task_path(getpid(), ours, "schedstat")).value_or(""));
  if (std::exchange(schedstat_, schedstat) != schedstat ||
      read_stat(getpid(), ours).value_or(Stat()).letter != 'D' || since_ == Time()) {
    since_ = now;
  }
  return now - since_ > limit;
}

}  // namespace stacksnap
