// Counts one thread in one round, by the cheapest way that is sound: reuse, peek or stop.
#pragma once

#include "trace/recorder.h"
#include "trace/stops.h"

namespace stacksnap {

class Observer {
 public:
  Observer(const Plan& plan, Roster& roster, Recorder& recorder, Stops& stops, TraceCounts& counts);

  // Returns true if it asked the thread to stop. `stat` is given if it was only just read.
  bool observe(Thread& thread, Round round, const Stat* stat = nullptr);

  // The same for --stop-all, which stops sleepers too.
  bool observe_by_stop(Thread& thread, Round round);

  // Counts an idle thread if it still has not run, and otherwise returns false.
  bool reuse_if_idle(Thread& thread, Round round);

  // A thread that went to sleep before it could stop is seen there instead.
  void settle_owed(Thread& thread);

 private:
  enum class Peek { Done, Moved, Running, Gone };

  bool admit(Thread& thread, const Stat* stat);
  bool defer(Thread& thread, Round round);
  bool reuse(Thread& thread, Round round, const Progress& progress, const Stat* stat);
  Peek peek(Thread& thread, const Progress& before, std::span<const Round> rounds);
  bool may_stop(Thread& thread);
  bool stop(Thread& thread, Round round);

  const Plan& plan_;
  Roster& roster_;
  Recorder& recorder_;
  Stops& stops_;
  TraceCounts& counts_;
};

}  // namespace stacksnap
