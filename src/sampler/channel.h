// The queues from the tracer to the worker, and the hints that flow back.
#pragma once

#include <atomic>
#include <condition_variable>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "core/counts.h"
#include "core/raw_sample.h"
#include "core/runtime.h"
#include "core/survey.h"

namespace stacksnap {

// The waiting tasks of one process in one round.
struct TaskListing {
  Identity process;
  Round round;
  std::shared_ptr<const AddressSpace> space;
  const Runtime* runtime = nullptr;
  TaskReader read;
  TaskList tasks;  // from the wait stage
};

struct RawSurvey {
  std::map<Pid, Tid> targets;  // with a live thread of each
  std::vector<TaskListing> tasks;
  // From the wait stage.
  SurveyFacts facts;
  std::vector<Outsider> outsiders;
};

struct Batch {
  std::vector<RawSample> samples;
  std::vector<HeldThreads> held;
  TraceCounts counts;
  bool wakes_worker = false;
  std::vector<TaskListing> task_listings;
  std::vector<Crash> crashes;
  std::unique_ptr<RawSurvey> survey;
};

struct Delivery {
  std::vector<Batch> batches;
  std::vector<std::string> warnings;  // for the user, as raw text
  bool urgent = false;
  bool last = false;
};

// No call but take() ever waits for more than the other side's swap of two vectors.
class Queue {
 public:
  // Unless it is `urgent`, the taker is left asleep: it does better with many rounds at a time.
  void put(Batch batch, bool urgent);
  void warn(std::string text);
  void close();
  // While it is held, take() does not return.
  void hold(bool held);
  Delivery take(Time deadline);
  std::vector<std::string> take_warnings();

  // For how long something urgent has lain here.
  Duration lag() const;

 private:
  mutable std::mutex mutex_;
  std::condition_variable wake_;
  Delivery queued_;
  bool held_ = false;
  Time urgent_since_;
};

// Samples go to the worker, by way of the wait stage if there is one.
class Channel {
 public:
  explicit Channel(bool has_wait_stage) : has_wait_stage_(has_wait_stage) {}

  bool has_wait_stage() const { return has_wait_stage_; }
  Queue& entrance() { return has_wait_stage_ ? to_wait_stage_ : to_worker_; }
  Queue& to_worker() { return to_worker_; }

  // A capture counts as queued from when the tracer makes it until the worker has done with it, and
  // a batch's own list from when it is sent.
  void charge(size_t bytes) { bytes_ += bytes; }
  void discharge(size_t bytes) { bytes_ -= bytes; }
  // The bytes that are left for copies of stacks.
  size_t room() const;
  // Whether no new round should begin.
  bool behind() const;

  // True once, when the wait stage has rested from the last survey.
  bool take_survey_turn() {
    if (Clock::now() < survey_due_.load()) return false;
    survey_due_ = Time::max();
    return true;
  }
  void set_survey_due(Time due) { survey_due_ = due; }

  void hint(const Hint& hint);
  std::vector<Hint> take_hints();

 private:
  bool has_wait_stage_;
  Queue to_wait_stage_;
  Queue to_worker_;
  std::atomic<size_t> bytes_ = 0;
  std::atomic<Time> survey_due_{Time()};
  std::mutex hints_mutex_;
  std::vector<Hint> hints_;
};

size_t bytes_in(const Capture& capture);
// As if each were a sample, since they can take the worker as long.
inline size_t bytes_in(const HeldThreads& held) { return held.members->size() * sizeof(RawSample); }
inline size_t bytes_in(const std::vector<RawSample>& list) {
  return list.capacity() * sizeof(RawSample);
}

}  // namespace stacksnap
