#include "sampler/schedule.h"

namespace stacksnap {

Schedule::Schedule(double frequency, Time start, uint64_t seed)
    : period_ns_(1e9 / frequency), start_(start), random_(seed) {
  random_.discard(2);  // the first values follow the seed closely
  choose(0);
}

void Schedule::choose(uint64_t slot) {
  slot_ = slot;
  if (in_step()) {
    due_ += step_;
    return;
  }
  const double place = static_cast<double>(slot) + std::uniform_real_distribution()(random_);
  due_ = start_ + Duration(static_cast<int64_t>(place * period_ns_));
}

Duration Schedule::draw_step(Time now, uint64_t rounds) {
  const double drift =
      std::uniform_real_distribution(0.5, 1.5)(random_) / static_cast<double>(rounds);
  // The mark is random too, or some moments of a slot would be passed more often.
  const double mark =
      static_cast<double>(slot_) - std::uniform_real_distribution(0.5, 1.5)(random_);
  const bool behind = static_cast<double>((now - start_).count()) / period_ns_ > mark;
  return Duration(static_cast<int64_t>(period_ns_ * (behind ? 1 - drift : 1 + drift)));
}

uint64_t Schedule::slot_at(Time time) const {
  return static_cast<uint64_t>(static_cast<double>((time - start_).count()) / period_ns_);
}

uint64_t Schedule::keep_step(Time from, Duration step, uint64_t rounds) {
  const uint64_t first = slot_;
  if (slot_at(from) > slot_ + 2) slot_ = slot_at(from);
  step_ = step;
  step_ends_ = slot_ + rounds;
  due_ = from + step;
  return slot_ - first;
}

uint64_t Schedule::skip_to(Time now) {
  const uint64_t first = slot_;
  const uint64_t current = slot_at(now);
  if (current > slot_ + 2 && now - due_ > period()) {
    step_ends_ = 0;
    choose(current - 2);
  }
  while (now - due_ > period()) advance();
  return slot_ - first;
}

}  // namespace stacksnap
