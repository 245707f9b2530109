#include "sampler/channel.h"

#include <utility>

namespace stacksnap {
namespace {

// Of the 32 MB that may be queued, the rest is for what cannot wait: reuses, and the least copy of
// each thread that is on its way to a stop.
constexpr size_t kBytesForCopies = 28 << 20;
constexpr size_t kRoomForARound = 2 << 20;

// Beyond this, the locks and sockets that a wait names would be read too long after it.
constexpr Duration kMostLag = std::chrono::milliseconds(100);

}  // namespace

void Queue::put(Batch batch, bool urgent) {
  {
    const std::lock_guard lock(mutex_);
    std::vector<Batch>& batches = queued_.batches;
    if (batch.samples.empty() && batch.held.empty() && batch.task_listings.empty() &&
        batch.crashes.empty() && !batch.survey && !batches.empty()) {
      batches.back().counts = batch.counts;
      batches.back().wakes_worker |= batch.wakes_worker;
    } else {
      batches.push_back(std::move(batch));
    }
    if (!urgent || std::exchange(queued_.urgent, true)) return;
    urgent_since_ = Clock::now();
  }
  wake_.notify_one();
}

void Queue::warn(std::string text) {
  const std::lock_guard lock(mutex_);
  queued_.warnings.push_back(std::move(text));
}

void Queue::close() {
  {
    const std::lock_guard lock(mutex_);
    queued_.last = true;
  }
  wake_.notify_one();
}

void Queue::hold(bool held) {
  {
    const std::lock_guard lock(mutex_);
    held_ = held;
  }
  wake_.notify_one();
}

Delivery Queue::take(Time deadline) {
  std::unique_lock lock(mutex_);
  wake_.wait_until(lock, deadline, [&] { return queued_.urgent || queued_.last; });
  wake_.wait(lock, [&] { return !held_; });
  return std::exchange(queued_, {.last = queued_.last});
}

std::vector<std::string> Queue::take_warnings() {
  const std::lock_guard lock(mutex_);
  return std::exchange(queued_.warnings, {});
}

Duration Queue::lag() const {
  const std::lock_guard lock(mutex_);
  return queued_.urgent ? Clock::now() - urgent_since_ : Duration();
}

size_t bytes_in(const Capture& capture) {
  size_t bytes = sizeof capture;
  for (const StackCopy& copy : capture.snapshot.stacks) bytes += copy.bytes.size();
  if (capture.snapshot.generated) bytes += capture.snapshot.generated->size();
  const std::optional<Script>& script = capture.snapshot.script;
  return bytes + (script ? script->frames.size() * sizeof(ScriptFrame) : 0);
}

size_t Channel::room() const { return kBytesForCopies - std::min(bytes_.load(), kBytesForCopies); }

bool Channel::behind() const {
  return room() < kRoomForARound || (has_wait_stage_ && to_wait_stage_.lag() > kMostLag);
}

void Channel::hint(const Hint& hint) {
  const std::lock_guard lock(hints_mutex_);
  hints_.push_back(hint);
}

std::vector<Hint> Channel::take_hints() {
  const std::lock_guard lock(hints_mutex_);
  return std::exchange(hints_, {});
}

}  // namespace stacksnap
