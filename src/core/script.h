// The frames that an interpreter keeps for itself, beside the native stack.
#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "core/frame.h"

namespace stacksnap {

// Its texts are the target's own bytes.
struct ScriptFunction {
  uint64_t serial = 0;  // never used twice, so caches can be keyed by it
  std::string name;
  std::string file;  // shortened to what was imported
  int first_line = 0;
  std::string line_table;
  // The line of the instruction at an offset in bytes, or 0 if it has none.
  int (*line_at)(std::string_view table, int first_line, int offset) = nullptr;
  const Runtime* language = nullptr;
};

inline uint64_t new_function_serial() {
  static std::atomic<uint64_t> serials = 0;
  return ++serials;
}

// Of a frame that is at no known instruction.
constexpr int kNoOffset = -1;

struct ScriptFrame {
  std::shared_ptr<const ScriptFunction> function;
  int offset = 0;
  Address record = 0;  // lies in the native frame that runs it; 0 if the interpreter keeps none
  bool shares_evaluator = false;  // with its caller, where there are no records
};

struct Script {
  std::vector<ScriptFrame> frames;  // innermost first
  bool unread = false;              // the outer ones, or all, were torn or of an unknown kind
  const Runtime* runtime = nullptr;
  std::string request;  // that it serves: "GET /cart"
};

}  // namespace stacksnap
