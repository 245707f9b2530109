// Tells by a file's first bytes what it is, if it is not folded text.
#pragma once

#include <optional>
#include <string_view>

namespace stacksnap {

bool is_pprof(std::string_view head);
bool is_speedscope(std::string_view head);

// Both give "this is X; do Y".

// By marks that no folded text has.
std::optional<std::string_view> describe_binary(std::string_view head);

// By its looks, which only explain a line that has been refused already.
std::optional<std::string_view> describe_text(std::string_view head);

}  // namespace stacksnap
