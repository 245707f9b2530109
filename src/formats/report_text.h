// The phrases that a report is made of: a call path, a crowd of threads, and a stall.
#pragma once

#include <string>
#include <vector>

#include "findings/ranking.h"
#include "findings/stalls.h"

namespace stacksnap {

constexpr size_t kReportWidth = 100;

// `lead`, and then "serve > handle > render" in the room that is left. Frames are dropped from the
// outer end, but for the one at depth `telling`, which tells this path from its neighbours.
std::string with_path(const std::string& lead, const Paths& paths, PathId path,
                      size_t telling = SIZE_MAX, std::string_view trail = "");

// "for mutex ledger", "in read on pipe", "stopped"; empty if it runs.
std::string cause_text(const Cause& cause);
// "running in " or "waiting for mutex ledger, in ".
std::string doing_text(const Cause& cause);
// "handle, waits for mutex ledger", "in memcpy".
std::string remark_text(const Remark& remark);

// "7.02 s (14:03:11)".
std::string start_text(const Stall& stall);

// When, how long, and how often.
std::string stall_title(const StallGroup& group);

// Who did what, and then who held them up, if that is known. Each line starts with `indent`.
std::vector<std::string> stall_lines(const Stall& stall, const Paths& paths,
                                     const std::string& indent);

}  // namespace stacksnap
