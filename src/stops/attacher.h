// Brings processes that exist already into the roster, with every one of their threads.
#pragma once

#include <functional>

#include "stops/stops.h"

namespace stacksnap {

class Attacher {
 public:
  // Those that are attached already wait for us. So all along it calls `serve`, with the time that
  // there is to spare, which is mostly none.
  using Serve = std::function<void(Duration)>;
  Attacher(const Plan& plan, Roster& roster, Stops& stops, Warnings& warnings, Serve serve);

  // Throws Error, with the cause and the remedy. If it is `launching`, it is our own child, and has
  // yet to run exec.
  Process& attach(Pid pid, bool launching = false) {
    return attach(pid, plan_.attachment, launching);
  }
  // The same as --no-follow would, unless we have it already or it has ended.
  void attach_briefly(Pid pid);

  // Attaches to the descendants of the roster's processes that started at clock tick `since` or
  // later. One that cannot be had is a warning.
  void attach_descendants(uint64_t since);

  // Finds the threads that nothing has told of. With `knows_births`, nearly all are told of.
  void refresh(uint64_t round, bool knows_births);

  // Removes the processes that have ended while we did not hold them.
  void drop_dead();

 private:
  struct Pass {
    bool grew = false;
    bool missed_some = false;  // they are known, but could not be seized just now
    Tid refused = 0;
    int error = 0;
  };

  Process& attach(Pid pid, Attachment wanted, bool launching);
  bool has(Pid pid) const;
  Attachment attachment_for(Pid pid, Tid live, Attachment wanted);
  void load_program(Process& process, Tid live);
  Pass list_threads(Process& process);
  int take_in(Process& process, Tid tid, Pass& pass);

  const Plan& plan_;
  Roster& roster_;
  Stops& stops_;
  Tracees& tracees_;
  Warnings& warnings_;
  Serve serve_;
  PerProcess<bool> has_unseized_;
};

}  // namespace stacksnap
