// Brings processes that exist already into the roster, with every one of their threads.
#pragma once

#include "trace/stops.h"

namespace stacksnap {

class Attacher {
 public:
  Attacher(const Plan& plan, Roster& roster, Recorder& recorder, Stops& stops);

  // Throws Error, with the cause and the remedy. If it is `launching`, it is our own child, and has
  // yet to run exec.
  Process& attach(Pid pid, bool launching = false);

  // Attaches to the descendants of the roster's processes that started at clock tick `since` or
  // later. One that cannot be had is a warning.
  void attach_descendants(uint64_t since);

  // Finds the threads that no event has told of.
  void refresh(uint64_t round);

  // Removes the processes that have ended while we did not hold them.
  void drop_dead();

 private:
  struct Listing {
    bool grew = false;
    Tid refused = 0;
    int error = 0;
  };

  Listing list_threads(Process& process);
  int take_in(Process& process, Tid tid, Listing& listing);

  const Plan& plan_;
  Roster& roster_;
  Recorder& recorder_;
  Stops& stops_;
};

}  // namespace stacksnap
