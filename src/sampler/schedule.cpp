#include "sampler/schedule.h"

namespace stacksnap {

Schedule::Schedule(double frequency, Time start, uint64_t seed)
    : period_ns_(1e9 / frequency), start_(start), random_(seed) {
  random_.discard(2);  // the first values follow the seed closely
  choose(0);
}

void Schedule::choose(uint64_t slot) {
  slot_ = slot;
  const double place = static_cast<double>(slot) + std::uniform_real_distribution()(random_);
  due_ = start_ + Duration(static_cast<int64_t>(place * period_ns_));
}

uint64_t Schedule::skip_to(Time now) {
  const uint64_t first = slot_;
  const auto current =
      static_cast<uint64_t>(static_cast<double>((now - start_).count()) / period_ns_);
  if (current > slot_ + 2) choose(current - 2);
  while (now - due_ > period()) advance();
  return slot_ - first;
}

}  // namespace stacksnap
