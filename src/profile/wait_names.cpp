#include "profile/wait_names.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/text.h"
#include "profile/sample.h"
#include "symbols/modules.h"

namespace stacksnap {
namespace {

bool mentions(const Frame& frame, std::string_view word) {
  return frame.name.find(word) != std::string::npos;
}

// The functions of other locks that sleep with the same call as a mutex does.
bool is_other_lock(const Frame& frame) {
  return mentions(frame, "lll_lock_wait_private") || mentions(frame, "pthread_cond_") ||
         mentions(frame, "pthread_barrier_");
}

bool locks_mutex(const Frame& frame) {
  return mentions(frame, "pthread_mutex_") && mentions(frame, "lock");
}

// The innermost two functions, with whatever was inlined into them.
std::span<const Frame> innermost(std::span<const Frame> frames) {
  size_t count = 0;
  for (int real = 0; count < frames.size() && real < 2; ++count) {
    if (frames[count].kind == FrameKind::Native) ++real;
  }
  return frames.first(count);
}

}  // namespace

Wait name_wait(const Wait& raw, const Snapshot& snapshot,
               std::span<const Frame> frames_innermost_first, Modules& modules) {
  Wait wait = raw;
  if (wait.is_pthread_lock) {
    const std::span<const Frame> inner = innermost(frames_innermost_first);
    if (wait.held == Held::MaybeMutex && std::any_of(inner.begin(), inner.end(), locks_mutex)) {
      wait.held = Held::Mutex;
      wait.on = "mutex";
    }
    if (wait.held == Held::MaybeMutex || std::ranges::any_of(inner, is_other_lock) ||
        (!inner.empty() && inner[0].traits.role == Role::Machinery)) {
      wait = {.call = raw.call,
              .kernel_function = raw.kernel_function,
              .kind = raw.kind,
              .identity = raw.identity,
              .since = raw.since};
    }
  }
  wait.clean();
  if (wait.is_pthread_lock && wait.identity != 0 && snapshot.space) {
    if (const auto name = modules.variable_at(*snapshot.space, wait.identity)) {
      wait.on += ' ' + clean_text(*name);
    } else {
      wait.detail = fmt::format("{} {:#x}", wait.on, wait.identity);
    }
  }
  return wait;
}

std::string why_frame(const Wait& wait) {
  const std::string& what = awaited_name(wait);
  return '[' + wait.call + (what.empty() ? "" : ": ") + what + ']';
}

}  // namespace stacksnap
