// Files that are not lines of ours: what they are, by their first bytes, and the readers of pprof
// and speedscope profiles, ours and those of others.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "profile/stacks.h"

namespace stacksnap {

bool is_pprof(std::string_view head);
bool is_speedscope(std::string_view head);

// Both give "this is X; do Y".

// By marks that no folded text has.
std::optional<std::string_view> describe_binary(std::string_view head);

// By its looks, which only explain a line that has been refused already.
std::optional<std::string_view> describe_text(std::string_view head);

// A count, in billionths.
__extension__ using Amount = unsigned __int128;
constexpr uint64_t kBillion = 1'000'000'000;

constexpr size_t kDeepestStack = 1'000'000;

// Its frames are outermost first.
using TakeStack = std::function<void(std::span<const FrameId>, Amount)>;

// Each returns what the counts are, if they are not simply samples. Each throws Error, with the
// cause and the remedy.
std::string read_pprof(const std::string& bytes, Stacks& stacks, const TakeStack& take);
std::string read_speedscope(const std::string& text, Stacks& stacks, const TakeStack& take);

}  // namespace stacksnap
