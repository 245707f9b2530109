// For scripts: one JSON object a line, for each thread in each round.
#pragma once

#include <algorithm>
#include <array>
#include <string_view>

#include "core/runtime.h"
#include "profile/sample.h"

namespace stacksnap {

// The values of `held` and `holder_is`, in the order of their enums. An empty one is left out.
constexpr std::array<std::string_view, 9> kHeldNames = {
    "", "", "mutex", "rwlock", "gil", "thread", "file_lock", "child", "peer"};
constexpr std::array<std::string_view, 4> kHolderIsNames = {"", "exited", "left_at_fork",
                                                            "readers"};

constexpr std::array<std::string_view, 6> kEndpointNames = {"unknown",  "pipe",     "file",
                                                            "outgoing", "accepted", "listener"};

// The frames of such a module need no `in_runtime`.
inline bool is_named_as_interpreter(std::string_view module) {
  return std::ranges::any_of(runtimes(), [&](const Runtime* runtime) {
    return runtime->is_interpreter && matches_any(module, runtime->libraries);
  });
}

// Earlier releases wrote some facts only as text. These fill in what such a file did not say.
void complete_old_wait(Wait& wait, bool has_endpoint);
void complete_old_task(SampleOrigin& origin);

}  // namespace stacksnap
