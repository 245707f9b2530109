// The one interface to languages and their runtimes. Each is a folder of runtimes/ that fills in a
// Runtime, and needs only the parts that it has.
#pragma once

#include <any>

#include "core/memory.h"
#include "core/snapshot.h"
#include "core/tasks.h"

namespace stacksnap {

class CodeTable;
class ElfImage;
class Exports;
class Stepper;
struct Position;
struct Step;
struct WalkedFrame;

// Both texts are patterns for matches_any() in core/text.h.
struct NameRule {
  std::string_view where;  // a script's file, "builtin" if it has none, or else the module's name
  std::string_view names;
  Meaning meaning = Meaning::None;
  Role role = Role::Program;  // which leaves it to a later rule
};

struct RuntimeOptions {
  bool lines = false;
  bool holders = false;
  bool hurried = true;  // other threads may be waiting for the tracer
};

// A file that Runtime::detect has recognised, as one process maps it.
struct RuntimeFile {
  const Runtime* runtime = nullptr;
  std::any facts;  // from detect
  uint64_t bias = 0;
  Range code;

  bool operator==(const RuntimeFile& other) const {
    return runtime == other.runtime && code == other.code;
  }
};

struct ReaderSetup {
  std::shared_ptr<const Memory> memory;
  std::shared_ptr<const AddressSpace> space;
  std::vector<RuntimeFile> files;
  RuntimeOptions options;
};

// A lock of the runtime's own.
struct RuntimeLock {
  Held held = Held::Nothing;
  std::string name;
  bool timed = false;
  // With RuntimeOptions::holders. The second is for the wait stage.
  LockTurn turn;
  std::function<LockTurn()> read_turn;
  Address identity = 0;
};

// Reads one process, on the tracer, so every walk has a bound. Each `id` is a thread's in its own
// PID namespace.
class RuntimeReader {
 public:
  virtual ~RuntimeReader() = default;

  // Whether it has yet to find its way about, and soon will have.
  virtual bool is_preparing() { return false; }
  // Why it cannot be read, if that is so.
  virtual std::string trouble() const { return {}; }

  // Adds to `copy` what changes as soon as the thread runs on. With Sight::Perf, it has.
  virtual void read_still(Tid id, Snapshot& copy) = 0;
  // Adds the rest. It follows at once, or alone if the thread had run on before the runtime was
  // found. Returns false if another look may tell more.
  virtual bool read_rest(Snapshot& copy, bool held) = 0;

  // Empty if it has none.
  virtual std::string thread_name(Tid /*id*/, uint64_t /*round*/) { return {}; }
  virtual std::optional<RuntimeLock> awaited_lock(Tid /*id*/, const Call& /*call*/,
                                                  const Snapshot& /*copy*/) {
    return {};
  }
  virtual TaskReader task_reader() { return nullptr; }
};

// What a reader has found of the generated code that one stack points into. The worker uses it.
class GeneratedCode {
 public:
  virtual ~GeneratedCode() = default;

  virtual const Runtime& runtime() const = 0;
  virtual size_t size() const = 0;  // roughly, in bytes

  // The others are only for such an address.
  virtual bool contains(Address pc) const = 0;
  virtual Step step(Stepper& stepper, const Position& at) const = 0;
  // Notes in `frame` what name() will need.
  virtual void describe(const Snapshot& snapshot, const Position& at, WalkedFrame& frame) const = 0;

  // With neither, it could not be read.
  struct Names {
    std::vector<ScriptFrame> frames;  // innermost first
    std::string_view stub;
    bool is_native = false;  // it is named as any other address is
  };
  virtual Names name(const WalkedFrame& frame) const = 0;
};

struct Runtime {
  std::string_view id;             // "python": in jsonl, and in [python unread]
  std::string_view title;          // "Python"
  std::string_view language = id;  // of its frames, in jsonl

  // Frames.
  bool labels_with_file = false;    // "total (cart.py)", and otherwise "Cart.total_[j]"
  std::string_view sources;         // patterns of its files, by which folded text shows it
  std::span<const NameRule> rules;  // for native frames
  std::span<const NameRule> own;    // for frames whose `language` it is
  bool (*has_symbol)(std::string_view) = nullptr;  // whether native code is in this language
  std::string_view hidden;  // the warning, if it runs scripts that are not read

  std::string (*demangle)(std::string_view) = nullptr;  // empty unless the symbol is of its making

  std::string_view (*collector)(std::string_view) = nullptr;  // that a function belongs to

  // Finding it. Every executable is looked at, and libraries with these patterns, each file once.
  std::string_view libraries;
  // Its script's frames go in at each frame whose rule says Meaning::Evaluator, and a module that
  // has it is machinery.
  bool is_interpreter = false;
  std::any (*detect)(const ElfImage&, const Exports&) = nullptr;  // empty if it is not there
  std::unique_ptr<RuntimeReader> (*make_reader)(const ReaderSetup&) = nullptr;

  // Compiled code that has tables of its own, and switches between stacks.
  std::unique_ptr<CodeTable> (*load_table)(const ElfImage&) = nullptr;
  Step (*cross_stacks)(Stepper&, const Position&) = nullptr;

  // Tasks.
  std::string_view task_noun = "task";
  std::string_view task_state;  // of one that has no wait of its own

  std::string unread_mark() const { return '[' + std::string(id) + " unread]"; }
};

// The table in runtimes/.
std::span<const Runtime* const> runtimes();

// By its id or its language; null if there is none.
const Runtime* runtime_called(std::string_view id);

FrameTraits traits_of(const Frame& frame);

}  // namespace stacksnap
