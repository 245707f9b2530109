// A thread at one moment, as a value: unwinding it does not need the process alive.
#pragma once

#include <any>
#include <cstring>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/address_space.h"
#include "core/registers.h"
#include "core/script.h"
#include "core/wait.h"

namespace stacksnap {

enum class State : uint8_t { Running, Sleeping, Uninterruptible, Stopped };

constexpr std::string_view state_name(State state) {
  constexpr std::string_view kNames[] = {"running", "sleeping", "uninterruptible", "stopped"};
  return kNames[static_cast<int>(state)];
}

// A thread that a wait leads to, as /proc shows it.
struct Outsider {
  Pid pid = 0;
  Tid tid = 0;
  std::string name;
  State state = State::Running;
  std::optional<Wait> wait;
  uint64_t count = 1;  // of those that are alike
};

// The call at whose end a running thread was stopped.
struct EndedCall {
  static constexpr int kEndOfFile = 4096;  // in place of an error, for a read of no bytes

  std::string name;  // empty if there is none
  int error = 0;

  bool operator==(const EndedCall&) const = default;
};

// Whose stack it is. The texts are the target's own bytes, and empty if no output asked for them.
struct Identity {
  Pid pid = 0;
  Tid tid = 0;
  uint64_t serial = 0;  // of the thread: unlike its id, never used twice
  std::string process;
  std::string command;  // the command line, or the title that replaced it
  std::string thread;
  std::string runtime_name;  // that its program gave it, where the kernel may not know of that
  bool prefers_runtime_name = false;  // where the kernel's name is at best an early copy of that

  // The kernel's name, unless that is only the process's or the start of the other.
  const std::string& best_name() const {
    // The kernel's may end in a part of a character, which has been spelled out.
    const bool says_less = prefers_runtime_name || thread == process ||
                           runtime_name.starts_with(thread.substr(0, thread.find("\\x")));
    return says_less && !runtime_name.empty() ? runtime_name : thread;
  }

  bool operator==(const Identity&) const = default;
};

struct StackCopy {
  Address start = 0;
  std::vector<uint8_t> bytes;

  Range range() const { return {start, start + bytes.size()}; }
};

// How much of a thread could be seen.
enum class Sight : uint8_t {
  Stopped,     // every register
  Perf,        // every register, from a clock event; the thread has run on
  Peeked,      // sp, pc and the arguments of its call
  Running,     // nothing: it was running, and may not be stopped
  InKernel,    // nothing: it works for the process inside the kernel, and has no user stack
  Unreadable,  // nothing: the kernel refused
};

// The most that is copied of one thread, which bounds its pause. Default stacks have 8 or 10 MB.
constexpr size_t kLargestCopy = 10 << 20;

// Stands for an unknown place in a thread's own stack.
constexpr Address kOwnStack = 1;

class GeneratedCode;

struct Snapshot {
  Identity identity;
  Sight sight = Sight::Unreadable;
  Registers registers;
  std::vector<StackCopy> stacks;  // the one that sp is in, then any that it came from
  bool partial = false;           // the copy ends before the stack's region does
  bool in_heap = false;           // a stack of it has no known top, as a fiber's has none
  bool is_away = false;        // sp is not on the thread's own stack, so frames may lead to others
  bool has_own_stack = false;  // for all that, the last of `stacks` is the top of its own
  std::shared_ptr<const AddressSpace> space;
  const Runtime* runtime = nullptr;  // one that is being read, which adds any of the next three
  std::optional<Script> script;
  std::shared_ptr<const GeneratedCode> generated;
  std::any other_stacks;  // for Runtime::cross_stacks
  std::optional<Wait> wait;
  EndedCall ended_call;
  std::vector<std::string> kernel_frames;  // innermost first
  std::vector<Address> kernel_addresses;   // the same from a clock event, still to be named

  std::optional<uint64_t> word_at(Address address) const {
    for (const StackCopy& copy : stacks) {
      uint64_t word = 0;
      if (address < copy.start || copy.bytes.size() < sizeof word) continue;
      if (address - copy.start > copy.bytes.size() - sizeof word) continue;
      std::memcpy(&word, copy.bytes.data() + (address - copy.start), sizeof word);
      return word;
    }
    return std::nullopt;
  }
};

// Calls `visit` with the pc, and with each word that may be a return address.
template <typename Visit>
void visit_words(const Snapshot& copy, Visit visit) {
  // The frames of a deeper stack than this repeat.
  constexpr size_t kSearchedBytes = 32 << 10;
  visit(copy.registers.pc);
  for (const StackCopy& stack : copy.stacks) {
    const size_t size = std::min(stack.bytes.size(), kSearchedBytes);
    for (size_t at = 0; at + sizeof(Address) <= size; at += sizeof(Address)) {
      Address word = 0;
      std::memcpy(&word, stack.bytes.data() + at, sizeof word);
      visit(word);
    }
  }
}

}  // namespace stacksnap
