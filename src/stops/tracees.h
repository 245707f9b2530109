// What ptrace has made of each thread. Threads that events bring or take away pass through here.
#pragma once

#include "stops/life.h"
#include "stops/repairs.h"
#include "targets/roster.h"

namespace stacksnap {

struct StopRequest {
  Round round;
  State state = State::Running;  // it is Sleeping only for --stop-all
  std::optional<Call> asleep_in;
  bool local = false;           // the thread is on our CPU
  bool woke_meanwhile = false;  // it was asleep as we took that CPU
  bool large = false;           // it has the turn for a large copy
  Time made_at;
};

class Tracees {
 public:
  Tracees(Roster& roster, Repairs& repairs, Warnings& warnings, TraceCounts& counts)
      : roster_(roster), repairs_(repairs), warnings_(warnings), counts_(counts) {}

  Life& life(const Thread& thread) { return tracees_[thread].life; }
  bool attached(const Thread& thread) { return tracees_[thread].attached; }
  // Whether we hear of all its events.
  bool watched(const Thread& thread) {
    return attached(thread) && thread.process.attachment == Attachment::Stay;
  }
  size_t pending_stops() const { return pending_stops_; }
  Time last_request_at() const { return last_request_at_; }

  // Returns 0 or errno, which is EBUSY while its process is inside exec.
  static int seize(Tid tid, ptrace::Reports reports);
  void note_seized(const Thread& thread) { tracees_[thread].attached = true; }

  // Asks a thread to stop, owes it the round, and completes the request. Returns 0 or errno, which
  // is EBUSY if another stacksnap holds it.
  int request_stop(Thread& thread, StopRequest& request);
  // At any stop: the request that it answers.
  std::optional<StopRequest> take_request(const Thread& thread);
  // Its last resumption, which is the earliest that its next stop can have begun.
  Time resumed_at(const Thread& thread) { return tracees_[thread].resumed_at; }
  void resume(Thread& thread, ptrace::Resume how, int signal);

  // For a thread that the kernel attached for us; null if it is not ours. Its first stop and its
  // parent's report of it come in either order.
  Thread* adopt(Tid tid);
  // Every other thread has ended, and the one that is returned has taken the leader's id.
  Thread* after_exec(const Event& event);

  // The rounds that it is owed are counted as lost.
  void remove(Thread& thread);
  // For one that went with no event to say so. Its process is kept until it has been listed.
  void vanished(Thread& thread);

 private:
  struct Tracee {
    Life life;
    bool attached = false;
    bool reports_exit = false;
    Time resumed_at;
    std::optional<StopRequest> request;
  };

  Roster& roster_;
  Repairs& repairs_;
  Warnings& warnings_;
  TraceCounts& counts_;
  PerThread<Tracee> tracees_;
  size_t pending_stops_ = 0;
  Time last_request_at_;
};

}  // namespace stacksnap
