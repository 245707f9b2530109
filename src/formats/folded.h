// Folded text: at each flush, a sorted line for each stack that was seen since the last one.
// A comparison has two counts to a line, and is written at the end.
#pragma once

#include <string_view>

namespace stacksnap {

// What the lines on our stderr start with. They end up in a profile through 2>&1.
constexpr std::string_view kMessagePrefix = "stacksnap: ";

// Where the space is, if `text` ends in a space and a number as flamegraph.pl knows them; or npos.
size_t space_before_number(std::string_view text);

}  // namespace stacksnap
