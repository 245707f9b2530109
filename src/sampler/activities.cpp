#include "sampler/activities.h"

namespace stacksnap {

void Activities::activate(Thread& thread) {
  if (thread.ended() || !std::exchange(entries_[thread].idle, false)) return;
  --totals_[thread.process].idle_threads;
  active_.push_back(&thread);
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
    totals_[thread->process].unsampled_ns.reset();
    active_.push_back(thread);
  }
}

void Activities::begin_round(uint64_t number) {
  admit_arrivals();
  round_ = number;
  for (const Thread* thread : active_) entries_[*thread].active_in = number;
}

void Activities::sweep(Time idle_since) {
  for (const Thread* thread : roster_.departures()) {
    totals_[thread->process].idle_threads -= is_idle(*thread) ? 1 : 0;
  }
  std::erase_if(active_, [&](Thread* thread) {
    if (thread->ended()) return true;
    Entry& entry = entries_[*thread];
    const Look& look = entry.activity.last_look();
    const bool asleep = look.holds_while && look.state != State::Running;
    if (entry.activity.ran_at() > idle_since || (!asleep && thread->selected())) return false;
    if (!tracees_.life(*thread).may_interrupt()) return false;
    entry.idle = true;
    ++totals_[thread->process].idle_threads;
    thread->close_whereabouts();
    return true;
  });
  roster_.sweep();
}

}  // namespace stacksnap
