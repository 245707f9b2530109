// Reading another process's memory.
#pragma once

#include <atomic>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "core/memory.h"
#include "os/fd.h"

namespace stacksnap {

// Through /proc/PID/mem, because process_vm_readv blocks on a page that userfaultfd has yet to
// supply. It is bound to one program: after an exec it reads nothing. Any thread may use it.
class ProcessMemory final : public Memory {
 public:
  // `tid` is any live thread of the process.
  explicit ProcessMemory(Tid tid);

  size_t read(Address address, std::span<uint8_t> into) const override;
  using Memory::read;
  bool read_again(std::span<const Range> ranges, std::span<uint8_t> into) const override;

  // Whether the program that it was opened on is still there.
  bool current() const;

  // In these sorted ranges, only pages that are there already will be read. To fetch one from a
  // silent mount would hang us, with the lock on the target's memory map in our hands.
  void avoid_faults_in(std::vector<Range> remote);

 private:
  Fd reopen() const;
  size_t size_without_fault(Range wanted) const;

  Tid tid_;
  Fd file_;           // empty when descriptors are short
  std::string auxv_;  // then this tells one program from the next

  std::atomic<bool> has_remote_ = false;
  mutable std::mutex remote_mutex_;
  std::vector<Range> remote_;
};

// Several times as quick for many pages, and all or nothing. It is only for pages that
// ProcessMemory has shown to be there, and for a thread that cannot have run exec unnoticed.
bool read_present_pages(Tid tid, Address address, std::span<uint8_t> into);

}  // namespace stacksnap
