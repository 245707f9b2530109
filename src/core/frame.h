// A frame with its name, and what is known of the function that it is in.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <tuple>

#include "core/ids.h"

namespace stacksnap {

struct Runtime;

// A module, as outputs describe it. Its texts are clean (core/text.h).
struct ModuleInfo {
  std::string name;          // "libc.so.6"
  std::string path;          // as the target sees it
  std::string build_id;      // in hex; may be empty
  Range code;                // the span of its executable segments, in file addresses
  uint64_t code_offset = 0;  // where that span starts in the file
  bool has_interpreter = false;
};

// By a file's name, without its folders.
inline bool is_c_library(std::string_view name) {
  return name.starts_with("libc.so") || name.starts_with("libc-2.") ||
         name.starts_with("libpthread") || name.starts_with("ld-musl");
}

enum class FrameKind : uint8_t {
  Native,
  Inlined,
  Kernel,
  Jit,
  Script,  // read from a runtime
  Root,    // from --by
  Mark,    // ours, in brackets: [incomplete], [running], and what --why adds
};

// Whose code a function is.
enum class Role : uint8_t {
  Program,
  Library,      // the language's own
  Machinery,    // an interpreter, a scheduler, a collector: --frames app leaves it out
  ThreadStart,  // on the stack whatever the thread does
};

// What it means to be in a function of a library or a runtime.
enum class Meaning : uint8_t {
  None,
  // A wait below it is for this. Of several, the outermost counts.
  Lock,
  Permit,  // a semaphore's, a place in a full queue, a connection from a pool
  Future,
  Reply,
  Write,
  Condition,
  Sleep,
  End,   // of other threads or tasks
  Work,  // by a pool, or a server that waits for clients
  // It calls the program.
  Job,       // of a pool
  Request,   // of a server
  Callback,  // of an event loop, which nothing may hold up
  Pinned,    // a task that cannot give up its thread
  // The rest.
  Collection,    // of garbage
  Safepoint,     // another pause of the whole runtime, or a wait for the end of one
  Service,       // the thread works for the runtime alone
  Loop,          // of events: a script that runs below it is a callback
  Signal,        // the frame under a handler
  Evaluator,     // it runs scripts
  ProbablyLock,  // the program's own function, by its name alone
};

struct FrameTraits {
  Role role = Role::Program;
  Meaning meaning = Meaning::None;
  const Runtime* runtime = nullptr;  // that gave the meaning
};

// Its texts are clean (core/text.h).
struct Frame {
  std::string name;  // with no line, `?` or `_[k]`: the outputs add those
  FrameKind kind = FrameKind::Native;
  bool unproven = false;
  std::shared_ptr<const ModuleInfo> module;
  std::optional<FileAddress> address;
  std::string file;
  int line = 0;
  bool shared = false;  // other functions have the same code, and it may be one of them
  const Runtime* language = nullptr;  // of a script, or of a symbol that shows it
  FrameTraits traits;                 // they follow from the rest, and are set by Stacks::intern

  // Such as "postgres+0x1a2b0".
  bool is_nameless() const { return name.find("+0x") != name.npos || name == "[unknown]"; }

  auto key() const {
    return std::tie(name, kind, unproven, module, address, file, line, shared, language);
  }
  bool operator==(const Frame& other) const { return key() == other.key(); }
};

}  // namespace stacksnap
