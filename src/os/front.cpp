#include "os/front.h"

#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>

#include "os/procfs.h"
#include "os/signals.h"

namespace stacksnap {
namespace {

Pid front_pid = 0;
Pid front_group = 0;
bool stays_in_group = false;

[[noreturn]] void die_of(int signal) {
  // Only the child's core would be of use, and ours could take its place.
  prctl(PR_SET_DUMPABLE, 0, 0, 0, 0);
  Signals::obey(signal);
  _exit(128 + signal);  // a namespace's init is immune
}

[[noreturn]] void be_front(const Line& line, Pid child) {
  for (const int fd : list_ids("/proc/self/fd")) {
    if (fd != line.descriptor()) close(fd);
  }
  Signals signals;
  signals.take_all();
  line.put(0);
  pollfd orders{line.descriptor(), POLLIN, 0};
  int status = 0;
  for (bool may_stop = false, ended = false;;) {
    for (const int signal : signals.wait({&orders, 1}, std::chrono::hours(ended ? 0 : 1))) {
      if (signal == SIGCHLD) continue;
      may_stop = signal != SIGCONT && (may_stop || Signals::suspends(signal));
      line.put(signal);
      // This also reaches a child that is waiting to write.
      if (Signals::asks_to_end(signal) && !ended) kill(child, signal);
    }
    // Its last order comes before its own end.
    if (!ended && waitpid(child, &status, WNOHANG) == child) ended = true;
    if (poll(&orders, 1, 0) <= 0) {
      if (!ended) continue;
      if (WIFSIGNALED(status)) die_of(WTERMSIG(status));
      _exit(WEXITSTATUS(status));
    }
    const std::optional<int> order = line.get();
    if (!order) {
      orders.fd = -1;
    } else if (*order >= 0) {
      _exit(*order);
    } else if (!Signals::suspends(-*order)) {
      die_of(-*order);
    } else if (std::exchange(may_stop, false)) {
      Signals::obey(-*order);
      // None comes if we did not stop, as in a group that no shell controls.
      line.put(SIGCONT);
    }
  }
}

}  // namespace

Front::Front(bool needs_group) {
  front_pid = getpid();
  front_group = getpgrp();
  stays_in_group = needs_group;
  if (const Pid child = line_.fork()) be_front(line_, child);
  prctl(PR_SET_NAME, kSamplerName, 0, 0, 0);
  prctl(PR_SET_PDEATHSIG, SIGTERM, 0, 0, 0);
  if (!line_.get()) _exit(1);
  if (!needs_group) setpgid(0, 0);
}

int Front::take_signal() {
  const std::optional<int> signal = line_.get();
  if (!signal) line_.close();
  return signal.value_or(SIGKILL);
}

void Front::dismiss(int status, std::span<const int> outputs) const {
  // Their numbers stay taken, since another thread may be about to use them.
  const Fd nothing = Fd::open("/", O_PATH);
  for (const int fd : outputs) dup2(nothing.get(), fd);
  for (const int fd : list_ids("/proc/self/fd")) {
    if (fcntl(fd, F_GETFD) == 0) dup2(nothing.get(), fd);
  }
  line_.put(status);
}

void Front::shelter(bool wanted) {
  if (stays_in_group) setpgid(0, wanted ? 0 : front_group);
}

Pid Front::pid() { return front_pid != 0 ? front_pid : getpid(); }
Pid Front::group() { return front_pid != 0 ? front_group : getpgrp(); }

}  // namespace stacksnap
