#include "app/job.h"

#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>

#include "core/error.h"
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

}  // namespace stacksnap
