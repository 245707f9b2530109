// Whether a thread runs, is blocked, or only waits for work, as far as one sample can tell.
#pragma once

#include "findings/call_path.h"
#include "profile/sample.h"

namespace stacksnap {

enum class Doing : uint8_t { Running, Blocked, Idle };

struct Judgement {
  Doing doing = Doing::Running;
  bool lock = false;     // it waits for one, in whatever call, or runs in the code of one
  bool naps = false;     // it waits for a time or a child, as work does too
  bool certain = false;  // it waits for clients or signals, so no past can make it blocked
  bool polls = false;    // in what may be an event loop
  bool listens = false;  // which new clients wait for too

  auto operator<=>(const Judgement&) const = default;  // NOLINT(modernize-use-nullptr)
};

Judgement judge(const CallPath& path, State state, const std::optional<Wait>& wait);

// The index of the frame whose name says that a lock is being taken, or else the path's length.
size_t lock_entry(const CallPath& path);

// The only part of a wait's `detail` that a judgement depends on.
enum class Watches : uint8_t { Unknown, NoSocket, Sockets, Clients, Listener };
Watches watches(const Wait& wait);

}  // namespace stacksnap
