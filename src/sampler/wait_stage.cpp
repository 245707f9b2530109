#include "sampler/wait_stage.h"

#include <unordered_map>

#include "os/scheduler.h"
#include "waits/outsiders.h"

namespace stacksnap {
namespace {

constexpr size_t kMostThreads = 20'000;

class WaitStage {
 public:
  WaitStage(Channel& channel, const Plan& plan) : channel_(channel), plan_(plan) {}

  void complete(Batch& batch) {
    if (std::exchange(round_, batch.counts.rounds) != batch.counts.rounds) reader_.begin_round();
    // A round's waiters for locks all come in one batch, which is its last.
    std::vector<Waiter> waiters;
    for (const RawSample& sample : batch.samples) {
      if (!sample.capture) continue;
      note_name(sample.capture->snapshot.identity);
      if (const auto waiter = read_wait(*sample.capture)) waiters.push_back(*waiter);
    }
    if (plan_.deadlocks && !waiters.empty()) look_for_deadlocks(waiters);
    for (const Waiter& waiter : waiters) {
      const auto given = runtime_names_.find(waiter.wait->holder);
      if (given == runtime_names_.end() || waiter.wait->held_by_process()) continue;
      waiter.wait->holder_name = given->second;
    }
    // Each takes about 4 µs.
    constexpr double kTasksASecond = 25'000;
    const auto most = static_cast<size_t>(std::clamp(kTasksASecond / plan_.frequency, 20.0, 1e5));
    for (TaskSurvey& survey : batch.task_surveys) {
      survey.tasks = survey.read({plan_.rounds == 1U ? SIZE_MAX : most, round_, plan_.every_task});
    }
  }

 private:
  // Returns the wait if it has a holder.
  std::optional<Waiter> read_wait(Capture& capture) {
    if (!capture.clues) return std::nullopt;
    capture.settle_space();
    Snapshot& snapshot = capture.snapshot;
    if (!snapshot.space) return std::nullopt;
    Wait& wait = snapshot.wait.emplace(reader_.read(*capture.clues, *snapshot.space));
    if (wait.unsettled) channel_.hint({Hint::Kind::WaitAgain, snapshot.identity.tid});
    if (wait.holder == 0 && wait.holders.empty()) return std::nullopt;
    return Waiter{capture.clues.get(), snapshot.space.get(), &wait};
  }

  // Processes are followed only so often, but a thread that sleeps on gets its turn.
  bool is_due(const Waiter& waiter) {
    constexpr Duration kInterval = std::chrono::milliseconds(250);
    const Tid tid = waiter.clues->call.tid;
    if (follow_due_.size() > kMostThreads) follow_due_.clear();
    Time& due = follow_due_[tid];
    if (Clock::now() < due) {
      if (waiter.wait->held == Held::Peer && !waiter.wait->timed)
        channel_.hint({Hint::Kind::WaitAgain, tid});
      return false;
    }
    due = Clock::now() + kInterval;
    return true;
  }

  void look_for_deadlocks(std::vector<Waiter> waiters) {
    const size_t sampled = waiters.size();
    Outsiders outsiders(reader_, plan_.chains);
    for (size_t i = 0; i < sampled; ++i) {
      if (!waiters[i].wait->holders.empty() && is_due(waiters[i])) outsiders.follow(waiters, i);
    }
    deadlocks_.mark(waiters);
    const auto beyond = plan_.chains && outsiders.has_any()
                            ? std::make_shared<const std::vector<Outsider>>(outsiders.list())
                            : nullptr;
    for (size_t i = 0; i < waiters.size(); ++i) {
      Wait& wait = *waiters[i].wait;
      const Tid tid = waiters[i].clues->call.tid;
      if (i < sampled && !wait.holders.empty()) wait.beyond = beyond;
      if (!wait.deadlock) continue;
      // It may be one of ours whose last sample is being reused.
      follow_due_.erase(tid);
      if (i >= sampled) channel_.hint({Hint::Kind::WaitAgain, tid});
    }
  }

  void note_name(const Identity& who) {
    if (runtime_names_.size() > kMostThreads) runtime_names_.clear();
    runtime_names_.erase(who.tid);
    if (!who.runtime_name.empty()) runtime_names_[who.tid] = who.best_name();
  }

  Channel& channel_;
  const Plan& plan_;
  WaitReader reader_{plan_.deadlocks};
  Deadlocks deadlocks_{reader_};
  uint64_t round_ = 0;
  std::unordered_map<Tid, Time> follow_due_;
  std::unordered_map<Tid, std::string> runtime_names_;  // which /proc does not have
};

}  // namespace

void run_wait_stage(Channel& channel, const Plan& plan) {
  become_unhurried();
  WaitStage stage(channel, plan);
  for (Delivery delivery; !delivery.last;) {
    delivery = channel.entrance().take(Clock::now() + std::chrono::milliseconds(50));
    for (Batch& batch : delivery.batches) {
      stage.complete(batch);
      const bool urgent = batch.wakes_worker;
      channel.to_worker().put(std::move(batch), urgent);
    }
  }
}

}  // namespace stacksnap
