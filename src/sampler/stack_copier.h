// Copies a thread's stack: all of it, and little else.
#pragma once

#include "sampler/stack_extent.h"
#include "targets/thread.h"

namespace stacksnap {

// Copies into a buffer of its own, so that a stopped thread does not wait for an allocation.
class StackCopier {
 public:
  StackCopier();

  struct Source {
    Thread& thread;
    StackExtent& extent;
    size_t budget = 0;  // in bytes
  };
  enum class Outcome { Unreadable, Copied, OverBudget };
  Outcome copy(const Source& source, const Registers& registers);

  // Hands over the last copy.
  void fill(Snapshot& snapshot) const;

  void make_room(size_t bytes);

 private:
  struct Piece {
    Address start = 0;
    size_t offset = 0;
    size_t size = 0;
    bool is_own = false;
  };

  void copy_piece(const Source& source, Address sp);
  size_t read(const Source& source, Range range, size_t offset, bool is_own);
  size_t read_on_in_heap(const Source& source, const Piece& piece, size_t most);
  void follow_switch(const Source& source, Address fp);
  void follow_links(const Source& source, const Registers& registers, uint64_t reach);
  void copy_other_stacks(const Source& source, const Registers& registers);

  std::vector<uint8_t> buffer_;
  std::vector<Piece> pieces_;  // at sp; what a signal interrupted; those that it came from
  size_t wanted_ = 0;
  bool partial_ = false;
  bool in_heap_ = false;
  bool is_away_ = false;
  bool has_own_stack_ = false;
  bool over_budget_ = false;
};

}  // namespace stacksnap
