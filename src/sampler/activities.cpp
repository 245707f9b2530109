#include "sampler/activities.h"

namespace stacksnap {

bool Activities::leave_idle(const Thread& thread) {
  Entry& entry = entries_[thread];
  if (!std::exchange(entry.idle, false)) return false;
  Totals& totals = totals_[thread.process];
  --totals.idle_threads;
  totals.crowd -= entry.in_crowd ? 1 : 0;
  totals.idle_ran_ns -= entry.idle_ran_ns;
  return true;
}

void Activities::activate(Thread& thread) {
  if (!thread.ended() && leave_idle(thread)) active_.push_back(&thread);
}

void Activities::expire(Thread& thread) {
  entries_[thread].activity.expire();
  activate(thread);
}

void Activities::admit_arrivals() {
  for (Thread* thread : roster_.take_arrivals()) {
    Entry& entry = entries_[*thread];
    entry.active_in = round_;
    if (round_ > 0) entry.activity.note_birth(Clock::now());
    active_.push_back(thread);
  }
}

void Activities::begin_round(uint64_t number) {
  admit_arrivals();
  round_ = number;
  for (const Thread* thread : active_) {
    if (!takes_turns(*thread)) entries_[*thread].active_in = number;
  }
}

void Activities::sweep(Time idle_since) {
  for (const Thread* thread : roster_.departures()) leave_idle(*thread);
  size_t kept = 0;
  std::erase_if(active_, [&](Thread* thread) {
    if (thread->ended()) return true;
    Entry& entry = entries_[*thread];
    const Look& look = entry.activity.last_look();
    const bool asleep = look.holds_while && look.state != State::Running;
    const Time ran_at = entry.takes_turns ? Time() : entry.activity.ran_at();
    if (ran_at > idle_since || (!asleep && thread->selected())) return false;
    if (!tracees_.life(*thread).may_interrupt()) return false;
    Totals& totals = totals_[thread->process];
    if (ran_at != Time() && totals.crowd >= kLeastCrowd && !totals.is_pool && ++kept <= kKeptActive)
      return false;
    entry.idle = true;
    // Not a later reading, which may be of a run that no look has seen.
    entry.idle_ran_ns = entry.activity.progress().ran_ns;
    entry.in_crowd = thread->selected();
    ++totals.idle_threads;
    totals.crowd += entry.in_crowd ? 1 : 0;
    totals.idle_ran_ns += entry.idle_ran_ns;
    if (!std::exchange(entry.takes_turns, false)) thread->close_whereabouts();
    return true;
  });
  roster_.sweep();
}

}  // namespace stacksnap
