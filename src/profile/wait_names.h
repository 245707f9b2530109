// Gives a wait the names that only symbols and its stack can supply.
#pragma once

#include <span>
#include <string>

#include "core/frame.h"
#include "core/snapshot.h"

namespace stacksnap {

class Modules;

// Cleans the texts and adds the name of a global lock. Where the stack shows that what looked like
// one of the C library's locks is not, the claim is withdrawn.
Wait name_wait(const Wait& raw, const Snapshot& snapshot,
               std::span<const Frame> frames_innermost_first, Modules& modules);

// What --why adds: "[futex: mutex bank::ledger]", or "[nanosleep]".
std::string why_frame(const Wait& wait);

}  // namespace stacksnap
