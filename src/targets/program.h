// The program that a process runs from one exec to the next: its memory, and what is mapped there.
#pragma once

#include <future>
#include <memory>

#include "targets/build.h"
#include "targets/code_map.h"

namespace stacksnap {

class Program {
 public:
  // `tid` is a thread of the process that is alive: the leader may not be.
  Program(Pid pid, Tid tid);

  uint64_t serial() const { return serial_; }
  const ProcessMemory& memory() const { return *memory_; }
  std::shared_ptr<const ProcessMemory> shared_memory() const { return memory_; }
  CodeMap& code() { return code_; }
  Address main_stack_top() const { return main_stack_top_; }

  bool is_32_bit() const { return is_32_bit_; }
  // It was met in the middle of its exec, before the kernel had loaded it.
  bool is_unfinished() const { return is_unfinished_; }
  bool switches_stacks() const {
    return std::ranges::any_of(code_.runtimes(), [](const RuntimeFile& file) {
      return file.runtime->cross_stacks != nullptr;
    });
  }
  bool uses_ptrace() const { return build_->uses_ptrace; }
  // LeakSanitizer stops its own threads with ptrace, and fails if we hold them.
  bool checks_for_leaks() const { return build_->checks_for_leaks || code_.has_leak_checker(); }

  // A thread that is stuck in the kernel may hold the lock on the process's memory map, which any
  // read would wait for. From this call until a trial read is back, the memory counts as locked.
  void try_memory();
  bool memory_is_locked() const;

 private:
  // In this order: after an exec in between, the memory is not current().
  struct Opened {
    std::shared_ptr<ProcessMemory> memory;
    std::string auxv;
  };
  Program(Pid pid, Tid tid, Opened opened);

  static inline std::atomic<uint64_t> serials = 0;
  uint64_t serial_ = ++serials;
  std::shared_ptr<ProcessMemory> memory_;
  CodeMap code_;
  std::shared_ptr<const Build> build_;
  Address main_stack_top_;
  bool is_32_bit_;
  bool is_unfinished_;
  std::shared_future<bool> trial_;
};

}  // namespace stacksnap
