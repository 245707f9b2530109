// What a language's runtime can tell of the threads of one process.
#pragma once

#include "core/memory.h"
#include "core/snapshot.h"
#include "core/tasks.h"

namespace stacksnap {

struct RuntimeOptions {
  bool lines = false;
  bool holders = false;
  size_t most_tasks = SIZE_MAX;  // in one survey
  bool running_tasks = false;    // also those that their threads show
  bool hurried = true;           // other threads may be waiting for the tracer
};

// A lock of the runtime's own.
struct RuntimeLock {
  Held held = Held::Nothing;
  std::string name;
  bool timed = false;
  // With RuntimeOptions::holders. The second is for the wait stage.
  LockTurn turn;
  std::function<LockTurn()> read_turn;
};

// Belongs to the tracer. Each `id` is a thread's in its own PID namespace.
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
  virtual std::string thread_name(Tid /*id*/, std::string_view /*kernel_name*/,
                                  uint64_t /*round*/) {
    return {};
  }
  virtual std::optional<RuntimeLock> awaited_lock(Tid /*id*/, const Call& /*futex*/) { return {}; }
  virtual TaskReader task_reader() { return nullptr; }
};

}  // namespace stacksnap
