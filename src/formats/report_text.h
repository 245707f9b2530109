// The phrases that a report is made of: paths, stalls, who waits for what, and the findings.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "findings/finding.h"
#include "findings/ranking.h"
#include "formats/dump_text.h"

namespace stacksnap {

constexpr size_t kReportWidth = 100;

// `lead`, and then "serve > handle > render" in the room that is left. Frames are dropped from the
// outer end, but for the one at depth `telling`, which tells this path from its neighbours.
std::string with_path(const std::string& lead, const Paths& paths, PathId path,
                      size_t telling = SIZE_MAX, std::string_view trail = "");

// The depth at which `path` leaves the nearest of `others`, lest two lines read the same.
template <typename Others>
size_t fork_depth(const Paths& paths, PathId path, const Others& others) {
  std::optional<size_t> depth;
  for (const auto& other : others) {
    const PathId shared = paths.common(path, other.path);
    if (shared == path || shared == other.path) continue;
    depth = std::max(depth.value_or(0), paths.depth(shared));
  }
  return depth.value_or(SIZE_MAX);
}

// "for mutex ledger", "in read on pipe", "stopped"; empty if it runs.
std::string cause_text(const Cause& cause);
// "running in " or "waiting for mutex ledger, in ".
std::string doing_text(const Cause& cause);
// "handle, waits for mutex ledger", "in memcpy".
std::string remark_text(const Remark& remark);

// "7.02 s (14:03:11)".
std::string start_text(const Stall& stall);

// Who did what, and then who held them up, if that is known. Each line starts with `indent`.
std::vector<std::string> stall_lines(const Stall& stall, const Paths& paths,
                                     const std::string& indent);

// "250 ms", "4.2 s", "41 s", "3 min".
std::string age_text(Duration age);

// "port 8080", "/run/app.sock", of a Connections' own address.
std::string port_text(std::string_view on);

// `4 threads "req-*"`, "50 goroutines", `912 "python3"`.
std::string actor_text(const Actor& actor);

// "has waited 42 s for a reply from 10.0.0.7:443", "is running".
std::string activity_text(const Scene& scene, const Actor& actor);

// `lead`, and then "main > serve (app.c:12)". Empty if it has no stack.
std::string location_text(const Scene& scene, const Actor& actor, const std::string& lead);

// One link to a line. The first `skipped` links have been told.
std::string chain_text(const Scene& scene, const Chain& chain, size_t skipped = 0);

// What the report and the dump open with: a paragraph for each finding, after an empty line.
// With `says_so`, a line comes first if nothing but remarks was found.
std::string answer_text(const Scene& scene, const Answer& answer, const Palette& palette,
                        bool says_so);

}  // namespace stacksnap
