// Works out from its clues what a sleeper waits for and who holds it.
#pragma once

#include "waits/ages.h"
#include "waits/clues.h"
#include "waits/file_locks.h"
#include "waits/other_ends.h"
#include "waits/thread_ids.h"

namespace stacksnap {

// It reads the kernel's tables, which can take long, so it is not for the tracer.
class WaitReader {
 public:
  // Only a `thorough` one finds holders and looks into event loops. That is the dear part, and
  // --why has no use for it.
  explicit WaitReader(bool thorough) : thorough_(thorough) {}

  // Forgets the tables that were read for the last round.
  void begin_round();
  // The same for just those of threads and of file locks.
  void forget_holders();
  // The same for those of sockets and of descriptors, which last longer.
  void forget_peers();

  Wait read(const WaitClues& clues, const AddressSpace& space);

  // For a task that waits on a descriptor of the thread's process.
  Wait read_descriptor(Tid tid, int number);

  SleepClock& clock() { return clock_; }
  Pid holder_of_socket(uint64_t inode) { return other_ends_.holder_of_socket(inode); }
  std::vector<Pid> lock_sharers(Tid waiter) const { return file_locks_.sharers(waiter); }

 private:
  void describe_few(const WaitClues& clues, Wait& wait);
  void describe_event_loop(const WaitClues& clues, Wait& wait);

  // In holders.cpp.
  void describe_holder(const WaitClues& clues, const AddressSpace& space, Wait& wait);
  // For a wait on these descriptors, by their numbers. With `all`, there are no others.
  void describe_peers(const SleepingCall& call, const std::map<int, Description>& awaited, bool all,
                      Wait& wait);
  void describe_lock(const SleepingCall& call, const PthreadLock& lock, Wait& wait);
  void describe_file_lock(const SleepingCall& call, Wait& wait);
  void describe_child(const SleepingCall& call, Wait& wait);

  bool thorough_;
  Descriptors descriptors_;
  ThreadIds ids_;
  FileLocks file_locks_;
  OtherEnds other_ends_;
  SleepClock clock_;
};

}  // namespace stacksnap
