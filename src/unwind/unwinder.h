// From a snapshot to the addresses of its frames, and a verdict.
#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "core/snapshot.h"
#include "symbols/modules.h"

namespace stacksnap {

enum class EngineKind { Dwfl, Libunwind };

enum class Verdict {
  Complete,  // it reached the entry of a thread or a fiber
  CopyCut,   // it ran off the copy of the stack
  NoUnwindInfo,
  UnknownCode,
  Corrupt,
  TooDeep,
  EngineFailed,
};

// The key under `incomplete` in the statistics, such as "copy_cut".
std::string_view verdict_name(Verdict verdict);

struct WalkedFrame {
  CodeAddress address;
  bool unproven = false;
  int offset = kNoOffset;  // these two are for GeneratedCode alone
  Address function = 0;
  bool is_signal_return = false;

  bool operator==(const WalkedFrame&) const = default;
};

struct Walk {
  std::vector<WalkedFrame> frames;  // innermost first
  std::vector<Address> sps;         // of each, if the snapshot has a script
  Verdict verdict = Verdict::Complete;
  Address top = 0;       // a copy that ended here would have been enough
  Address leads_to = 0;  // a stack that was not copied: an address in it, or kOwnStack
  uint64_t depth = 0;    // the most bytes that it went into any piece of the copy
};

// Belongs to the worker.
class Unwinder {
 public:
  Unwinder(Modules& modules, EngineKind engine);
  ~Unwinder();

  // For a snapshot that was stopped or peeked.
  Walk walk(const Snapshot& snapshot);

  // Gives back what was kept for address spaces and modules that are gone. Called about once a
  // second, just before Modules::trim.
  void trim();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace stacksnap
