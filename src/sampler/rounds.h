// One round: looks at the threads that the policy chooses, and counts the rest as they last were.
#pragma once

#include "sampler/local_stops.h"
#include "sampler/watchlist.h"

namespace stacksnap {

// Belongs to the thread that made it, whose CPU it changes.
class Rounds : Sampling {
 public:
  Rounds(const Sampling& parts, Dispatcher& dispatcher, Backpressure& backpressure,
         Promptness& promptness, StackSource& source);

  // `moment` is when it was due.
  void begin(Round round, Time moment);
  // Counts every thread once, `late` after we meant to. Returns how long it kept running threads
  // from running.
  Duration take(Duration late);

  // Learns from the worker's hints, and takes a sample again where one asks for that. Returns
  // whether any did.
  bool follow_hints();

  // Returns whether any round is still owed to a thread, or any other stop of ours is to come.
  bool settle_owed();

 private:
  void observe_now(Thread& thread);
  void observe_at_once(Thread& thread);
  void observe_or_put_in_line(Thread& thread);
  void observe_line();

  void observe_all();
  void stop_all();
  std::vector<TaskListing> list_tasks();
  void order_survey();
  void retake(Thread& thread, Round round);

  Dispatcher& dispatcher_;
  Backpressure& backpressure_;
  Promptness& promptness_;
  StackSource& source_;
  Observer observer_;
  Disturbance disturbance_;
  LocalStops local_stops_;
  Watchlist watchlist_;

  Round round_;
  std::vector<Thread*> plain_;  // the active threads that are observed from wherever we are
};

}  // namespace stacksnap
