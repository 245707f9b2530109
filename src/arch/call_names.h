// The names of system calls.
#pragma once

#include <string_view>

namespace stacksnap::arch {

// Empty for a number that is not known.
std::string_view call_name(long number);

}  // namespace stacksnap::arch
