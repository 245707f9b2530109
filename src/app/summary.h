// What a run has counted, and how that is told: on stderr, and as JSON.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/counts.h"
#include "core/runtime.h"
#include "profile/histogram.h"
#include "profile/window.h"

namespace stacksnap {

struct Summary {
  bool perf = false;
  bool selective = false;  // by --thread
  bool one_state = false;  // by --on-cpu or --off-cpu
  double frequency = 0;
  TraceCounts counts;
  Duration cpu{};

  uint64_t stopped = 0;
  uint64_t from_perf = 0;
  uint64_t peeked = 0;
  uint64_t reused = 0;
  uint64_t running_unseen = 0;  // counted as [running]
  uint64_t unproven = 0;        // with a frame that is marked `?`
  std::map<const Runtime*, uint64_t> script_unread;
  uint64_t task_samples = 0;
  uint64_t task_weight = 1;  // the most that one task was counted for
  std::string tasks_hidden;  // why
  uint64_t filtered_out = 0;
  bool kept_tasks = false;
  uint64_t idle_samples = 0;  // of those, by --active
  uint64_t idle_tasks = 0;
  std::optional<Window::Extent> window;
  std::map<std::string_view, uint64_t> incomplete;  // by cause
  Histogram pauses;

  std::vector<std::string> lacking_symbols;
  std::string remark;  // too small for a warning
  std::vector<std::string> warnings;

  uint64_t samples() const { return stopped + from_perf + peeked + reused; }
};

std::string progress_text(const Summary& summary);

// The first line has the figures, and the flaws too small to matter. Each of the others is a
// warning, with its remedy.
std::vector<std::string> summary_lines(const Summary& summary);

std::string summary_json(const Summary& summary);

}  // namespace stacksnap
