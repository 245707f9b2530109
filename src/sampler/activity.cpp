#include "sampler/activity.h"

#include <algorithm>

namespace stacksnap {

void Activity::note_schedstat(const Schedstat& now, Time time) {
  if (looked_at_ != Time() && now.ran_ns != 0) {
    const auto ran = static_cast<double>(now.ran_ns - schedstat_.ran_ns);
    const auto queued = static_cast<double>(now.queued_ns - schedstat_.queued_ns);
    const auto passed = static_cast<double>((time - looked_at_).count()) + 1;
    constexpr double kMemoryNs = 200e6;
    busy_ += ((ran + queued) / passed - busy_) * std::min(passed / kMemoryNs, 1.0);
    // The kernel adds these up only at a tick or a switch, so no change says nothing.
    if (ran + queued > 0) queueing_ns_ = queueing_ns_ / 2 + queued - ran;
  }
  if (looked_at_ != Time() && now != schedstat_) ran_lately_ = true;
  schedstat_ = now;
  looked_at_ = time;
}

Time Activity::note_pause(Duration pause, double share, Time now) {
  // So that the odd long pause costs no round.
  constexpr Duration kRecent = std::chrono::milliseconds(100);
  return rested_at_ = std::max(rested_at_, now - kRecent) +
                      std::chrono::duration_cast<Duration>(pause / share);
}

Way choose_way(const Activity& activity, const Evidence& now) {
  if (now.stop_awaited || now.schedstat == activity.preempted_by_us()) return Way::Defer;
  const Look& last = activity.last_look();
  if (!now.running) {
    // One that has been woken has the same stack, but that may not have been wanted of a sleeper.
    const bool same_state = now.state.value_or(last.state) == last.state ||
                            (now.state == State::Running && last.has_snapshot);
    const bool holds = now.schedstat == last.holds_while && same_state && !now.owed_rounds;
    return holds ? Way::Reuse : Way::Peek;
  }
  if (now.replay != 0) {
    return last.has_snapshot && last.replay == now.replay ? Way::Reuse : Way::Unseen;
  }
  return now.may_stop ? Way::Stop : Way::Unseen;
}

}  // namespace stacksnap
