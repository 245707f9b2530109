#include "sampler/wait_stage.h"

#include <unordered_map>

#include "os/scheduler.h"
#include "waits/surveyor.h"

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
      if (plan_.deadlocks) note_sleep(sample);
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
    for (TaskListing& listing : batch.task_listings) {
      const bool once = plan_.rounds == 1U;
      listing.tasks = listing.read({once ? SIZE_MAX : most, round_, plan_.every_task});
    }
    if (batch.survey) take_survey(*batch.survey);
  }

 private:
  struct Sleep {
    Duration ran{};
    Duration since{};
    std::vector<Pid> awaited;
  };

  // Only a thread's first sleep began before we came.
  void note_sleep(const RawSample& sample) {
    std::optional<Wait>& wait = sample.capture->snapshot.wait;
    const Identity& who = sample.capture->snapshot.identity;
    if (sleeps_.size() > 4 * kMostThreads) sleeps_.clear();
    const auto [entry, is_new] = sleeps_.try_emplace(who.tid);
    Sleep& sleep = entry->second;
    const bool has_run = std::exchange(sleep.ran, sample.cpu.ran) != sample.cpu.ran;
    sleep.awaited.clear();
    if (!wait) return void(sleep.since = {});
    if (is_new) {
      sleep.since = reader_.clock().asleep_since(who.pid, who.tid);
    } else if (has_run) {
      sleep.since = std::chrono::floor<std::chrono::milliseconds>(sample.round.unix_time);
    }
    wait->since = sleep.since;
    if (wait->endpoint < Endpoint::Accepted || wait->writes) sleep.awaited = wait->holders;
    if (wait->holder_process != 0 && wait->is_for_lock())
      sleep.awaited.push_back(wait->holder_process);
  }

  // Returns whether any of them may be stuck.
  bool read_tasks(RawSurvey& survey) {
    constexpr size_t kMostTasks = 20'000;
    constexpr size_t kMostGroups = 200;
    const Duration now = unix_now();
    const auto before = std::exchange(tasks_seen_, {});
    bool has_any = false;
    for (TaskListing& listing : survey.tasks) {
      listing.tasks = listing.read({.most = kMostTasks, .for_survey = true});
      std::vector<TaskGroup>& groups = listing.tasks.groups;
      for (TaskGroup& group : groups) {
        for (const uint64_t own : std::exchange(group.ids, {})) {
          const uint64_t id = own + listing.process.pid;
          const auto known = before.find(id);
          const Duration since = tasks_seen_[id] = known != before.end() ? known->second : now;
          if (known != before.end() && (group.since == Duration() || since < group.since))
            group.since = since;
        }
        const Duration stamped =
            std::chrono::floor<std::chrono::milliseconds>(now - group.waited.most);
        if (group.waited.most > Duration() && (group.since == Duration() || stamped < group.since))
          group.since = stamped;
      }
      std::ranges::stable_sort(groups, std::greater(), [](const TaskGroup& group) {
        return std::pair(!group.may_hold.empty(), group.count);
      });
      groups.resize(std::min(groups.size(), kMostGroups));
      for (TaskGroup& group : groups) {
        if (group.descriptor >= 0)
          group.on_descriptor = reader_.read_descriptor(listing.process.pid, group.descriptor);
        has_any = has_any || !group.runs;
      }
    }
    return has_any;
  }

  void take_survey(RawSurvey& survey) {
    constexpr Duration kInterval = std::chrono::milliseconds(500);
    constexpr int kRestPerSurvey = 20;
    const Time started = Clock::now();
    const Duration used = thread_cpu_time();
    // It takes two looks to see that a task stands still.
    if (read_tasks(survey) && plan_.rounds == 1U) {
      nap(std::chrono::milliseconds(50));
      read_tasks(survey);
    }
    std::set<Pid> awaited;
    for (const auto& [tid, sleep] : sleeps_)
      awaited.insert(sleep.awaited.begin(), sleep.awaited.end());
    survey.facts = surveyor_.take(survey.targets, std::move(awaited), survey.outsiders);
    for (Outsider& thread : survey.outsiders) {
      if (thread.wait) thread.wait->deadlock = deadlocked_outsiders_.contains(thread.tid);
    }
    channel_.set_survey_due(started +
                            std::max(kInterval, kRestPerSurvey * (thread_cpu_time() - used)));
  }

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
    Outsiders outsiders(reader_, false);
    for (size_t i = 0; i < sampled; ++i) {
      if (!waiters[i].wait->holders.empty() && is_due(waiters[i])) outsiders.follow(waiters, i);
    }
    deadlocks_.mark(waiters);
    for (size_t i = 0; i < waiters.size(); ++i) {
      Wait& wait = *waiters[i].wait;
      const Tid tid = waiters[i].clues->call.tid;
      if (i >= sampled)
        wait.deadlock ? void(deadlocked_outsiders_.insert(tid))
                      : void(deadlocked_outsiders_.erase(tid));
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
  Surveyor surveyor_{reader_};
  uint64_t round_ = 0;
  std::unordered_map<Tid, Sleep> sleeps_;
  std::unordered_map<uint64_t, Duration> tasks_seen_;  // when each was first seen where it is
  std::set<Tid> deadlocked_outsiders_;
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
