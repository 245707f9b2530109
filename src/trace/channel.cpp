#include "trace/channel.h"

#include <algorithm>
#include <utility>

namespace stacksnap {
namespace {

constexpr size_t kWakeBytes = 512 << 10;
constexpr size_t kFullBytes = 32 << 20;

size_t size_of(const Sighting& sighting) {
  size_t bytes = sizeof sighting;
  if (!sighting.snapshot) return bytes;
  for (const StackCopy& copy : sighting.snapshot->stacks) bytes += copy.bytes.size();
  return bytes + sizeof(Snapshot);
}

}  // namespace

void Channel::send(std::vector<Sighting>& sightings, const TraceCounts& counts, bool urgent) {
  size_t bytes = 0;
  for (const Sighting& sighting : sightings) bytes += size_of(sighting);
  {
    const std::lock_guard lock(mutex_);
    std::ranges::move(sightings, std::back_inserter(queued_.sightings));
    queued_.counts = counts;
    queued_bytes_ += bytes;
    urgent = urgent || queued_bytes_ > kWakeBytes;
    urgent_ = urgent_ || urgent;
  }
  sightings.clear();
  if (urgent) wake_.notify_one();
}

void Channel::note(std::string text) {
  const std::lock_guard lock(mutex_);
  queued_.notes.push_back(std::move(text));
}

bool Channel::full() const {
  const std::lock_guard lock(mutex_);
  return queued_bytes_ + taken_bytes_ > kFullBytes;
}

std::vector<Hint> Channel::take_hints() {
  const std::lock_guard lock(mutex_);
  return std::exchange(hints_, {});
}

void Channel::take(Delivery& delivery, Time deadline) {
  delivery.sightings.clear();
  delivery.notes.clear();
  std::unique_lock lock(mutex_);
  taken_bytes_ = 0;
  wake_.wait_until(lock, deadline, [&] { return urgent_ || queued_.last; });
  delivery.sightings.swap(queued_.sightings);
  delivery.notes.swap(queued_.notes);
  delivery.counts = queued_.counts;
  delivery.last = queued_.last;
  taken_bytes_ = std::exchange(queued_bytes_, 0);
  urgent_ = false;
}

void Channel::hint(const Hint& hint) {
  const std::lock_guard lock(mutex_);
  hints_.push_back(hint);
}

void Channel::close() {
  {
    const std::lock_guard lock(mutex_);
    queued_.last = true;
  }
  wake_.notify_one();
}

}  // namespace stacksnap
