// The program that a process runs from one exec to the next: its memory, and what is mapped there.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "core/snapshot.h"
#include "os/inspect.h"
#include "os/map_query.h"
#include "os/memory.h"
#include "os/task_file.h"

namespace stacksnap {

// Each `tid` is a thread of the process that is alive: the leader may not be.
class Program {
 public:
  Program(Pid pid, Tid tid);

  const ProcessMemory& memory() const { return *memory_; }
  Address main_stack_top() const { return main_stack_top_; }
  bool is_32_bit() const { return is_32_bit_; }

  // LeakSanitizer stops its own threads with ptrace, and fails if we hold them.
  bool checks_for_leaks() const { return build_.checks_for_leaks; }
  bool is_go() const { return build_.is_go; }

  // The writable mapping that holds `address`, if that can be learned cheaply.
  std::optional<Range> region_at(Tid tid, Address address);

  // Whether its code comes and goes so quickly that space_for() must be called before the thread
  // runs on.
  bool restless() const;

  // For one that was running before we came.
  void assume_grown() { born_ = Time(); }

  struct Occasion {
    uint64_t round = 0;     // checks that were made in this round already are spared
    bool held = false;      // the thread has not run since it was copied
    bool familiar = false;  // it is where it was before, so not in code that is new
  };
  // The address space that goes with a thread's copy.
  std::shared_ptr<const AddressSpace> space_for(Tid tid, const Snapshot& copy, Occasion occasion);

  // Reads the maps, unless the program has gone. Returns whether it did.
  bool reread(Tid tid);

 private:
  std::optional<uint64_t> code_size(Tid tid);
  bool stale(Tid tid, const Snapshot& copy, Occasion occasion);
  bool replaced(Tid tid, size_t index, uint64_t round);
  bool may_reread() const;

  Pid pid_;
  Time born_ = Clock::now();
  std::shared_ptr<const ProcessMemory> memory_;
  MapQuery query_;
  TaskFile status_{"status"};
  Address main_stack_top_ = 0;
  Address entry_ = 0;
  bool is_32_bit_ = false;
  Build build_;

  std::shared_ptr<const AddressSpace> space_;
  std::vector<Range> regions_;  // writable; only where the query is not available
  std::optional<uint64_t> code_size_;
  bool unloads_code_ = false;

  struct Code {
    Range range;
    const Mapping* mapping = nullptr;
    bool permanent = false;
    uint64_t checked_round = 0;
  };
  std::vector<Code> code_;  // the executable mappings of files, in space_
  uint64_t checked_round_ = 0;
  Time read_at_;
  Duration read_cost_{};
};

}  // namespace stacksnap
