#include "waits/ages.h"

#include <unistd.h>

#include "core/text.h"
#include "os/procfs.h"

namespace stacksnap {
namespace {

using namespace std::chrono_literals;

// "se.exec_start    :    1234.567890", in milliseconds.
Duration last_ran(Pid pid, Tid tid) {
  const std::string text = read_file(task_path(pid, tid, "sched")).value_or("");
  std::string_view rest =
      std::string_view(text).substr(std::min(text.find("se.exec_start"), text.size()));
  take_until(rest, ':');
  return std::chrono::milliseconds(parse_number<int64_t>(trim(take_until(rest, '.'))).value_or(0));
}

}  // namespace

Duration unix_now() {
  return std::chrono::floor<std::chrono::milliseconds>(
      std::chrono::system_clock::now().time_since_epoch());
}

Duration SleepClock::asleep_since(Pid pid, Tid tid) {
  const Duration ran = last_ran(pid, tid);
  const auto stat = ran != 0ns ? read_stat(pid, tid) : std::nullopt;
  if (!stat || stat->state() == State::Running) return {};
  Offset& offset = offsets_[stat->cpu];
  if (Clock::now() - offset.read_at > 5s) {
    // Where we may not go, another CPU's clock is close enough.
    pin_.move_to(stat->cpu);
    nap(1us);
    offset = {unix_now() - last_ran(getpid(), gettid()), Clock::now()};
    pin_.release();
  }
  return std::min(ran + offset.to_unix, unix_now());
}

}  // namespace stacksnap
