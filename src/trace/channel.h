// The queue from the tracer to the worker, and the hints that flow back.
#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "core/snapshot.h"

namespace stacksnap {

// One thread in one round.
struct Sighting {
  uint32_t slot = 0;  // small, and the thread's own until it ends
  State state = State::Running;
  bool provisional = false;  // the tracer waits for a hint, and can take it again
  Round round;
  Duration pause{};                    // of a stop
  std::unique_ptr<Snapshot> snapshot;  // null if the slot's last one still holds
};

// What a walk has shown about the next copy of a thread's stack.
struct Hint {
  Tid tid = 0;
  bool cut = false;  // the copy was too short
  Address top = 0;   // otherwise, it need go no further than this
  bool provisional = false;
  Round round;
};

// The tracer's own counts.
struct TraceCounts {
  uint64_t rounds = 0;
  uint64_t missed_late = 0;
  uint64_t missed_backlog = 0;
  uint64_t missed_suspended = 0;
  uint64_t lost_exited = 0;
  uint64_t lost_never_stopped = 0;
  uint64_t processes = 0;
  uint64_t threads = 0;
  uint64_t chosen = 0;     // threads that --thread has matched
  uint64_t skidded = 0;    // stops that should have been made from the thread's CPU, and were not
  uint64_t forbidden = 0;  // of those, because we may not run there
  bool left_children = false;  // a target had some, and --tree was not given
  Duration elapsed{};

  uint64_t missed() const { return missed_late + missed_backlog + missed_suspended; }
};

struct Delivery {
  std::vector<Sighting> sightings;
  std::vector<std::string> notes;  // warnings for the user, as raw text
  TraceCounts counts;
  bool last = false;
};

// No call but take() ever waits for more than the other side's swap of two vectors.
class Channel {
 public:
  // The tracer's side. Sightings are moved out. Unless it is `urgent`, or much has piled up, the
  // worker is left asleep: it does better with many rounds at a time.
  void send(std::vector<Sighting>& sightings, const TraceCounts& counts, bool urgent);
  void note(std::string text);
  bool full() const;
  std::vector<Hint> take_hints();

  // The worker's side. What the last call returned no longer counts as queued.
  void take(Delivery& delivery, Time deadline);
  void hint(const Hint& hint);

  // No more will be sent.
  void close();

 private:
  mutable std::mutex mutex_;
  std::condition_variable wake_;
  Delivery queued_;
  bool urgent_ = false;
  size_t queued_bytes_ = 0;
  size_t taken_bytes_ = 0;
  std::vector<Hint> hints_;
};

}  // namespace stacksnap
