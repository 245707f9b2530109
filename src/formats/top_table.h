// The tables of top, as lines of any length.
#pragma once

#include <string>
#include <vector>

#include "findings/ranking.h"
#include "formats/writer.h"

namespace stacksnap {

struct Table {
  std::vector<std::string> head;
  std::vector<std::string> rows;
  std::vector<std::string> idle;  // a window keeps a little room for these, below the rows
};

// For scripts too: every function, with shares of all samples. The program's own come first.
Table plain_functions(const Ranking& ranking, const RunInfo& run);
// The same columns, for threads, pools or processes.
Table plain_groups(const Ranking& ranking, Grouping grouping, const RunInfo& run);

// For people: shares of active time, with what each row waits for, and the idle apart.
Table live_functions(const Ranking& ranking, const RunInfo& run);
Table live_groups(const Ranking& ranking, Grouping grouping, const RunInfo& run);

}  // namespace stacksnap
