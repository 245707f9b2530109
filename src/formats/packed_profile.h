// Profiles that are one document, and not lines: pprof and speedscope, ours and those of others.
#pragma once

#include <functional>
#include <span>
#include <string>

#include "profile/stacks.h"

namespace stacksnap {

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
