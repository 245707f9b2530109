// Works out from its clues what a sleeper waits for and who holds it.
#pragma once

#include "waits/ages.h"
#include "waits/clues.h"
#include "waits/holders.h"

namespace stacksnap {

// It reads the kernel's tables, which can take long, so it is not for the tracer.
class WaitReader {
 public:
  // Only a `thorough` one finds holders and looks into event loops. That is the dear part, and
  // --why has no use for it.
  explicit WaitReader(bool thorough) : thorough_(thorough), holders_(thorough) {}

  // Forgets the tables that were read for the last round.
  void begin_round();
  // The same for those of sockets and of descriptors, which last longer.
  void forget_peers();

  Wait read(const WaitClues& clues, const AddressSpace& space);

  // For a task that waits on a descriptor of the thread's process.
  Wait read_descriptor(Tid tid, int number);

  SleepClock& clock() { return clock_; }
  Holders& holders() { return holders_; }

 private:
  void describe_few(const WaitClues& clues, Wait& wait);
  void describe_event_loop(const WaitClues& clues, Wait& wait);

  bool thorough_;
  Descriptors descriptors_;
  Holders holders_;
  SleepClock clock_;
};

}  // namespace stacksnap
