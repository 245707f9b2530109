// Whether a thread or a task runs, is blocked, or only waits for work, as far as one sample tells.
#pragma once

#include "findings/call_path.h"
#include "profile/sample.h"

namespace stacksnap {

enum class Doing : uint8_t { Running, Blocked, Idle };

enum class Awaited : uint8_t {
  Nothing,
  // These keep work from being done.
  Lock,
  Permit,
  Future,
  Collection,
  Reply,
  Room,  // to write
  Disk,
  Resumption,  // it is stopped or frozen
  Cpu,
  Other,
  // These are how threads wait for work, and sometimes within it.
  Condition,
  Input,   // from a pipe or a terminal
  Events,  // in a poll
  Sleep,
  End,   // of a child, a thread or a task
  Work,  // clients, signals or a pool's jobs: no past can make that blocked
};

struct Judgement {
  Doing doing = Doing::Running;
  Awaited awaited = Awaited::Nothing;  // a running thread may be in the code of a lock
  bool guessed = false;                // from a name
  bool polls = false;                  // in what may be an event loop
  bool listens = false;                // which new clients wait for too
  bool reenters = false;               // these four are as in CallPath
  Meaning context = Meaning::None;
  Meaning pause = Meaning::None;
  const Runtime* unread = nullptr;

  bool lock() const { return awaited == Awaited::Lock; }
  bool naps() const { return awaited == Awaited::Sleep || awaited == Awaited::End; }
  bool certain() const { return awaited == Awaited::Work; }
  auto operator<=>(const Judgement&) const = default;  // NOLINT(modernize-use-nullptr)
};

Judgement judge(const CallPath& path, State state, const std::optional<Wait>& wait);

// The index of the frame whose name hints that a lock is being taken, or else the path's length.
size_t lock_entry(const CallPath& path);

}  // namespace stacksnap
