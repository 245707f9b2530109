#include "sampler/wait_stage.h"

#include "os/scheduler.h"
#include "waits/deadlocks.h"

namespace stacksnap {

void run_wait_stage(Channel& channel, bool thorough) {
  become_unhurried();
  WaitReader reader(thorough);
  Deadlocks deadlocks(reader);
  uint64_t round = 0;
  for (Delivery delivery; !delivery.last;) {
    delivery = channel.entrance().take(Clock::now() + std::chrono::milliseconds(50));
    for (Batch& batch : delivery.batches) {
      if (std::exchange(round, batch.counts.rounds) != batch.counts.rounds) reader.begin_round();
      // A round's waiters for locks all come in one batch.
      std::vector<Waiter> waiters;
      for (const Sighting& sighting : batch.sightings) {
        Capture* capture = sighting.capture.get();
        if (capture == nullptr || !capture->clues) continue;
        capture->settle_space();
        Snapshot& snapshot = capture->snapshot;
        if (!snapshot.space) continue;
        Wait& wait = snapshot.wait.emplace(reader.read(*capture->clues, *snapshot.space));
        if (wait.unsettled) channel.hint({Hint::Kind::WaitAgain, snapshot.identity.tid});
        if (wait.holder != 0)
          waiters.push_back({&capture->clues->call, snapshot.space.get(), &wait});
      }
      if (thorough && !waiters.empty()) deadlocks.mark(waiters);
      const bool urgent = batch.wakes_worker;
      channel.to_worker().put(std::move(batch), urgent);
    }
  }
}

}  // namespace stacksnap
