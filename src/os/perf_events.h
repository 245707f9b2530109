// A clock event on each CPU, or on one thread, and the kernel's records from them. An event on
// every thread would be paid for at each of its switches, which costs more than ptrace does.
#pragma once

#include <memory>
#include <vector>

#include "core/snapshot.h"
#include "os/fd.h"

namespace stacksnap {

// Of any process on the machine. Only this much is read unless more is asked for.
struct PerfRecord {
  enum class Kind : uint8_t { Sample, Birth, Exit, Name, Exec, Map, Lost };

  Kind kind = Kind::Lost;
  Pid pid = 0;
  Tid tid = 0;
  Time time;
  uint32_t ring = 0;
  uint64_t at = 0;  // in the ring, just after the ids
};

// Each call that takes a record is for one of that kind, from the last take().
class PerfEvents {
 public:
  enum class Wanted { Births, Samples, KernelFrames };  // each with those before it
  // Throws Error, with the cause and the remedy.
  explicit PerfEvents(Wanted wanted);

  // For one thread, each time that it has run for `period`. Null if the kernel refuses.
  static std::shared_ptr<PerfEvents> of_thread(Tid tid, Duration period);
  // An ordinary user gets no sample of a moment that the thread spends in the kernel.
  bool sees_kernel() const { return sees_kernel_; }

  // Whether to ask for an event is safe: a seccomp filter may kill whoever does.
  static bool may_ask();

  // Every CPU gives a sample this long from now, and so on.
  void set_period(Duration period);

  size_t cpus() const { return rings_.size(); }

  // Oldest first.
  const std::vector<PerfRecord>& take(Time until);
  // Whether at the last take() a ring had no room for a record, or the kernel was holding them
  // back.
  bool missed_some() const { return was_full_ || throttled_; }
  bool throttled() const { return throttled_; }
  // Gives back the room of those records.
  void release();

  // Its sight, registers and stack, and its addresses in the kernel.
  Snapshot sample(const PerfRecord& record) const;
  std::pair<Pid, Tid> parent(const PerfRecord& birth) const;
  std::string name(const PerfRecord& name_or_exec) const;
  Mapping mapping(const PerfRecord& map) const;
  uint64_t lost(const PerfRecord& lost) const;

 private:
  class Cursor;
  struct Ring {
    Fd event;
    std::shared_ptr<void> memory;
    uint64_t size = 0;
    uint64_t taken = 0;
  };

  PerfEvents();
  bool add_ring(Fd event, size_t size);
  Cursor read(const PerfRecord& record) const;

  Wanted wanted_ = Wanted::Samples;
  bool sees_kernel_ = true;
  std::vector<Ring> rings_;
  std::vector<PerfRecord> records_;
  Duration clock_offset_;
  bool was_full_ = false;
  bool throttled_ = false;
};

}  // namespace stacksnap
