// For scripts: one JSON object a line, for each thread in each round.
#pragma once

#include <array>
#include <memory>
#include <string_view>

#include "core/runtime.h"
#include "formats/writer.h"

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

std::unique_ptr<Writer> make_jsonl_writer(const WriterSetup& setup);

}  // namespace stacksnap
