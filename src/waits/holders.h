// The waits that somebody is to blame for: locks, joins, children and peers.
#pragma once

#include "waits/clues.h"
#include "waits/file_locks.h"
#include "waits/other_ends.h"
#include "waits/thread_ids.h"

namespace stacksnap {

class Holders {
 public:
  // Unless they are `wanted`, it says what kind of thing is awaited, but not who has it.
  explicit Holders(bool wanted) : wanted_(wanted) {}

  void begin_round();

  // Does nothing for a call that waits for none of these.
  void describe(const WaitClues& clues, const AddressSpace& space, Wait& wait);

  // For a wait on these descriptors, by their numbers. With `all`, there are no others.
  void describe_peers(const SleepingCall& call, const std::map<int, Description>& awaited, bool all,
                      Wait& wait);
  Pid holder_of_socket(uint64_t inode) { return other_ends_.holder_of_socket(inode); }
  void forget_peers() { other_ends_.forget(); }

  std::vector<Pid> lock_sharers(Tid waiter) const { return file_locks_.sharers(waiter); }

 private:
  void describe_lock(const SleepingCall& call, const PthreadLock& lock, Wait& wait);
  void describe_file_lock(const SleepingCall& call, Wait& wait);
  void describe_child(const SleepingCall& call, Wait& wait);

  bool wanted_;
  ThreadIds ids_;
  FileLocks file_locks_;
  OtherEnds other_ends_;
};

}  // namespace stacksnap
