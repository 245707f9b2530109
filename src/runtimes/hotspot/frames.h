// What a JVM had, at the moment of a snapshot, at the addresses that its stack points to.
#pragma once

#include "core/runtime.h"
#include "runtimes/proof.h"

namespace stacksnap::hotspot {

// One address in generated code, other than the interpreter's.
struct JavaSite {
  std::vector<ScriptFrame> frames;  // innermost first; none in a stub
  std::string stub;                 // its name
  Address blob = 0;
  uint64_t frame_size = 0;      // with the return address; 0 if it is not fixed
  uint64_t original_pc_at = 0;  // from sp, once the frame's own has been redirected
  bool in_prologue = false;
  bool is_call = false;  // the compiler has recorded a call or a poll just here
};

struct JavaMethod {
  std::shared_ptr<const ScriptFunction> function;
  Range bytecode;
};

// The interpreter's frame, from its fp, on x86-64 (frame_x86.hpp, from JDK 8 on):
//
//    +8 | return address   |
//     0 | the caller's fp  |
//    -8 | the caller's sp  |   the callee's locals lie in between
//   -24 | method           |
//   -64 | bytecode pointer |   -56 in JDK 8
constexpr int64_t kCallersSpAt = -8;
constexpr int64_t kMethodAt = -24;
constexpr int64_t kBytecodeAt = -64;

inline bool may_be_callers_sp(Address fp, uint64_t word) {
  constexpr uint64_t kMostLocals = 1 << 20;
  return word - (fp + 16) < kMostLocals && word % 8 == 0;
}

struct JavaCode final : GeneratedCode {
  const Runtime& runtime() const override;
  size_t size() const override { return 48 * (sites.size() + methods.size()); }
  bool contains(Address pc) const override { return cache.contains(pc); }
  Step step(Stepper& stepper, const Position& at) const override;
  void describe(const Snapshot& snapshot, const Position& at, WalkedFrame& frame) const override;
  Names name(const WalkedFrame& frame) const override;

  Range cache;  // all generated code
  Range interpreter;
  Wanted<JavaSite> sites;
  Wanted<JavaMethod> methods;

  const JavaSite* site(Address address) const { return value_for(sites, address); }
  const JavaMethod* method(Address address) const { return value_for(methods, address); }
};

}  // namespace stacksnap::hotspot
