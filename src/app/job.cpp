#include "app/job.h"

#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>
#include <utility>

#include "core/error.h"
#include "os/fd.h"
#include "os/scheduler.h"

namespace stacksnap {

Job::Job(const char* name, int bell, std::function<void()> work)
    : thread_([this, name, bell, work = std::move(work)] {
        tid_ = gettid();
        prctl(PR_SET_NAME, name, 0, 0, 0);
        try {
          work();
        } catch (const std::exception& error) {
          error_ = message_of(error);
        }
        done_ = true;
        eventfd_write(bell, 1);
      }) {}

Job::~Job() {
  thread_.join();
  while (tgkill(getpid(), tid_, 0) == 0) nap(std::chrono::microseconds(50));
}

void Job::signal(int number) { pthread_kill(thread_.native_handle(), number); }

bool Job::is_stuck(Duration limit) {
  const Time now = Clock::now();
  const auto schedstat =
      parse_schedstat(read_file(task_path(getpid(), tid_, "schedstat")).value_or(""));
  if (std::exchange(schedstat_, schedstat) != schedstat ||
      read_stat(getpid(), tid_).value_or(Stat()).letter != 'D' || asleep_since_ == Time()) {
    asleep_since_ = now;
  }
  return now - asleep_since_ > limit;
}

}  // namespace stacksnap
