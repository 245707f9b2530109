#include "os/background.h"

#include <sched.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <thread>
#include <utility>

namespace stacksnap {

void start_detached(std::function<void()> work) {
  // Handed over by moving, so that what it owns is freed on the other thread.
  const auto shared = std::make_shared<std::function<void()>>(std::move(work));
  try {
    std::thread([shared] {
      prctl(PR_SET_NAME, "job", 0, 0, 0);
      // The tracer may have been pinned to a target's CPU.
      cpu_set_t ours;
      if (sched_getaffinity(getpid(), sizeof ours, &ours) == 0) {
        sched_setaffinity(0, sizeof ours, &ours);
      }
      std::exchange(*shared, nullptr)();
    }).detach();
  } catch (const std::system_error&) {
    (*shared)();  // at the limit on threads, late is better than never
  }
}

}  // namespace stacksnap
