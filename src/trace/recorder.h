// Turns what was seen of a thread into sightings, and sends them to the worker.
#pragma once

#include <span>
#include <unordered_set>

#include "trace/channel.h"
#include "trace/roster.h"
#include "waits/wait_reader.h"

namespace stacksnap {

class Recorder {
 public:
  Recorder(const Plan& plan, Roster& roster, Channel& channel, TraceCounts& counts);

  void begin_round(Round round);
  void end_round();

  // Copies the stack that `registers` point to. It is all that a stopped thread has to wait for.
  bool copy(Thread& thread, const Registers& registers);

  // Copies its stack from where it last was, and throws that away. Our caches go cold between
  // rounds, and the copy that it waits for is several times quicker just after this one.
  void warm_up(Thread& thread);

  // Makes a snapshot of the last copy. `held` says that the thread has not run since.
  std::unique_ptr<Snapshot> develop(Thread& thread, Sight sight, bool held);

  // Adds what a sleeper waits for, if anything asks for that.
  void add_wait(Thread& thread, const std::optional<Call>& call, Snapshot& snapshot);

  // Counts the thread in each of `rounds`, in the state that it now has.
  void record(Thread& thread, std::unique_ptr<Snapshot> snapshot, std::span<const Round> rounds,
              Duration pause = {});
  // The same for a thread whose stack could not be seen.
  void record_unseen(Thread& thread, Sight why, std::span<const Round> rounds);
  // Counts it with its last snapshot.
  void reuse(const Thread& thread, Round round) {
    if (wanted(thread.state)) sightings_.push_back({thread.slot, thread.state, false, round});
  }

  // Whether --on-cpu and --off-cpu let such a thread be counted.
  bool wanted(State state) const { return state == State::Running ? plan_.on_cpu : plan_.off_cpu; }

  void send();

  // Applies the worker's hints. Returns those that ask for a sample to be taken again.
  std::vector<Hint> take_hints();
  bool awaits_hints() const { return provisional_ > 0; }

  // Warns the user, but only once of each thing.
  void note(std::string text);

 private:
  void read_names(Process& process, Tid tid, bool held);
  bool may_skip_checks(Process& process) const;

  const Plan& plan_;
  Roster& roster_;
  Channel& channel_;
  TraceCounts& counts_;

  StackCopier copier_;
  Registers copied_;
  bool familiar_ = false;  // its thread was at just the same place the time before
  WaitReader waits_;
  std::vector<Waiter> waiters_;

  uint64_t round_ = 0;
  bool in_round_ = false;
  std::vector<Sighting> sightings_;
  size_t unsent_snapshots_ = 0;
  bool urgent_ = false;
  uint64_t newest_space_ = 0;
  size_t provisional_ = 0;
  std::unordered_set<std::string> noted_;
};

}  // namespace stacksnap
