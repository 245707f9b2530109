// Names a file that was given as folded text and is something else.
#pragma once

#include <optional>
#include <string_view>

namespace stacksnap {

// Both take the file's first bytes, and give "this is X; do Y".

// By marks that no folded text has.
std::optional<std::string_view> describe_binary(std::string_view head);

// By its looks, which only explain a line that has been refused already.
std::optional<std::string_view> describe_text(std::string_view head);

}  // namespace stacksnap
