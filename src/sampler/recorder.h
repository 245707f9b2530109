// Counts threads: turns what was seen of them into samples, and sends those on in batches.
#pragma once

#include <span>

#include "sampler/activity.h"
#include "sampler/channel.h"

namespace stacksnap {

// Findings do not wait much longer for a round.
constexpr Duration kLongestOwed = std::chrono::milliseconds(400);

class Recorder {
 public:
  Recorder(const Plan& plan, Activities& activities, Channel& channel, TraceCounts& counts)
      : plan_(plan), activities_(activities), channel_(channel), counts_(counts) {}

  void begin_round() { in_round_ = true; }
  void end_round();

  // Whether --on-cpu and --off-cpu let such a thread be counted.
  bool wanted(State state) const { return plan_.counts(state); }
  // With --perf, a sleeper's stack also stands for its wait for a CPU after it wakes.
  bool needs_stack(State state) const { return wanted(state) || plan_.perf; }

  // Counts the thread in each of `rounds`. Only this makes a snapshot one that may be reused.
  void record(Thread& thread, Look look, std::unique_ptr<Capture> capture,
              std::span<const Round> rounds, Duration pause = {});
  // Counts it with its last snapshot.
  void reuse(const Thread& thread, Round round);

  void hold(HeldThreads threads);

  // For --perf. A snapshot from a CPU is kept apart from the last peek, and either may stand in for
  // a stack that cannot be seen.
  void record_running(Thread& thread, std::unique_ptr<Capture> capture,
                      std::span<const Round> rounds);
  void borrow(const Thread& thread, Round round, State state, bool on_cpu);

  void list_tasks(TaskListing listing) {
    task_listings_.push_back(std::move(listing));
    wakes_wait_stage_ = true;
  }

  bool wants_survey() { return plan_.deadlocks && channel_.take_survey_turn(); }
  // It goes with the round's last batch, so that the round's waits are known by then.
  void order_survey(std::unique_ptr<RawSurvey> survey) { survey_ = std::move(survey); }

  void report(Crash crash) {
    crashes_.push_back(std::move(crash));
    wakes_worker_ = true;
    send();
  }

  void send();
  // Sends all there is, and wakes the worker, so that there will be room.
  void send_for_room();
  size_t room() const { return channel_.room(); }

  std::vector<Hint> take_hints();
  bool awaits_hints() const { return provisional_ > 0; }

 private:
  void add(Thread& thread, std::unique_ptr<Capture> capture, std::span<const Round> rounds,
           Duration pause, bool on_cpu);
  void send_lock_waiters();

  const Plan& plan_;
  Activities& activities_;
  Channel& channel_;
  TraceCounts& counts_;

  std::vector<RawSample> samples_;
  std::vector<HeldThreads> held_;
  // They are kept back until the round ends, to be searched for deadlocks together.
  std::vector<RawSample> lock_waiters_;
  std::vector<TaskListing> task_listings_;
  std::vector<Crash> crashes_;
  std::unique_ptr<RawSurvey> survey_;
  size_t lock_waiter_bytes_ = 0;
  bool in_round_ = false;
  size_t unsent_captures_ = 0;
  size_t bytes_since_wake_ = 0;
  bool wakes_worker_ = false;
  bool wakes_wait_stage_ = false;
  uint64_t newest_space_ = 0;
  size_t provisional_ = 0;
};

}  // namespace stacksnap
