// From a snapshot and its walk to a named, interned stack.
#pragma once

#include <map>
#include <unordered_map>
#include <vector>

#include "core/tasks.h"
#include "profile/sample.h"
#include "profile/script_names.h"
#include "symbols/modules.h"
#include "unwind/unwinder.h"

namespace stacksnap {

// What --by can put at the root of a stack.
enum class Root { Process, Command, ProcessId, Thread, ThreadId, State, Pool };

struct NamingOptions {
  std::vector<Root> roots{Root::Process};
  bool why = false;
  bool lines = false;
  bool addresses = false;       // frames keep theirs, which makes far more of them distinct
  bool perf_map_first = false;  // generated code that a perf map names keeps that name
  bool scripts = true;          // runtimes are to be read
  std::string (*pool_name)(std::string_view thread) = nullptr;  // for Root::Pool
};

// A snapshot with names: all that is needed to count it again.
struct Named {
  SampleOrigin origin;
  std::vector<FrameId> frames;      // outermost first, without the roots
  size_t asleep_frames = 0;         // how many of the last hold only while it sleeps
  const Runtime* unread = nullptr;  // whose mark stands for some of its frames, if one does
  StackId stack = kEmptyStack;
};

class Namer {
 public:
  Namer(NamingOptions options, Modules& modules);

  void name(Stacks& stacks, const Snapshot& snapshot, const Walk& walk, State state, Named& named);

  void name_tasks(Stacks& stacks, const Identity& process, const AddressSpace& space,
                  const Runtime& runtime, const TaskGroup& group, Named& named);

  // For a thread whose state has changed while its stack has not.
  void restate(Stacks& stacks, State state, Named& named) const;

  // Call it when `stacks` has been emptied.
  void forget() {
    known_.clear();
    scripts_.forget();
  }

  // A warning for each runtime that ran scripts, and was mostly not read.
  std::vector<std::string> hidden_runtimes() const;

 private:
  struct Key {
    uint64_t space;
    WalkedFrame frame;
    // Only for shared code, whose name depends on who called it, and from where.
    std::optional<std::pair<FrameId, Address>> caller;
    bool operator==(const Key&) const = default;
  };
  struct Hash {
    size_t operator()(const Key& key) const {
      return key.frame.address.value * 31 + key.space + (key.caller ? key.caller->second : 0);
    }
  };

  void note_evaluators(const Stacks& stacks, const Snapshot& snapshot,
                       std::span<const FrameId> frames);
  void append(Stacks& stacks, const AddressSpace& space, const WalkedFrame& frame,
              const WalkedFrame& caller, std::vector<FrameId>& frames);
  void append_as(Stacks& stacks, const AddressSpace& space, const Key& key,
                 std::vector<FrameId>& frames);

  NamingOptions options_;
  Modules& modules_;
  ScriptNamer scripts_{options_.lines};
  std::map<const Runtime*, int64_t> hidden_;  // snapshots without its frames, less those with them
  std::unordered_map<Key, std::vector<FrameId>, Hash> known_;
};

}  // namespace stacksnap
