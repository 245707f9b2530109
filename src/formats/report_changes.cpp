#include "formats/report_changes.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <span>

#include "findings/differences.h"
#include "formats/report_text.h"
#include "formats/wording.h"

namespace stacksnap {
namespace {

constexpr size_t kMostPaths = 6;

std::vector<std::string> heading(const ProfilePair& pair, const Differences& found,
                                 const RunInfo& run) {
  std::vector<std::string> lines = {fmt::format("{}: {}; the base has {}", run.subject,
                                                run_text(run, pair.total.all),
                                                samples_text(pair.base_total.all, run.unit))};
  if (found.active_only) {
    lines.push_back(fmt::format(
        "Shares are of active time. Idle time is left out: {:.1f}% before, and {:.1f}% after.",
        percent(pair.base_total.idle, pair.base_total.all),
        percent(pair.total.idle, pair.total.all)));
  }
  if (run.unit > 1)
    lines.emplace_back("Counts with fractions are no samples, so noise cannot be told.");
  lines.insert(lines.end(), pair.notes.begin(), pair.notes.end());
  return lines;
}

std::string points_text(double points) {
  if (std::abs(points) < 0.005) return "0.0";
  return fmt::format("{:+.{}f}", points, std::abs(points) < 0.095 ? 2 : 1);
}

const char* verdict(const FunctionChange& function, const Yardstick& yardstick) {
  if (function.total.after == 0) return function.is_real ? "gone" : "gone?";
  if (function.total.before == 0) return function.is_real ? "new" : "new?";
  const double self = yardstick.points(function.self);
  const double total = yardstick.points(function.total);
  if (!function.is_real) return std::abs(self) + std::abs(total) < 1e-9 ? "same" : "noise";
  return (yardstick.is_real(function.self) ? self : total) > 0 ? "grew" : "shrank";
}

std::string_view section_of(const PathChange& path, const Yardstick& yardstick) {
  if (path.total.after == 0) return "Vanished";
  return yardstick.points(path.change) > 0 ? "Grew" : "Shrank";
}

std::string section(std::string_view title, const Differences& found) {
  const Yardstick& yardstick = found.yardstick;
  std::string text;
  size_t count = 0;
  Change others;
  const auto largest =
      std::span(found.changed_paths).first(std::min(found.changed_paths.size(), 2 * kMostPaths));
  for (const PathChange& path : found.changed_paths) {
    if (section_of(path, yardstick) != title) continue;
    if (count++ >= kMostPaths) {
      others += path.change;
      continue;
    }
    const bool is_rest =
        path.change.before != path.total.before || path.change.after != path.total.after;
    const std::string lead =
        fmt::format("  {:>6}  {:5.1f}% -> {:5.1f}%  ", points_text(yardstick.points(path.change)),
                    yardstick.before(path.change), yardstick.after(path.change));
    const char* trail = is_rest ? ", the rest" : path.total.before == 0 ? " (new)" : "";
    const size_t fork = fork_depth(found.paths, path.path, largest);
    text += with_path(lead, found.paths, path.path, fork, trail) + '\n';
  }
  if (count > kMostPaths) {
    text += fmt::format("  {:>6}  in {} more\n", points_text(yardstick.points(others)),
                        count - kMostPaths);
  }
  return text.empty() ? "" : fmt::format("\n{}\n{}", title, text);
}

// One line of the functions that `fits` picks, in their order.
template <typename Fits>
std::string listing(std::string_view lead, const Differences& found, Fits fits) {
  std::string names;
  for (const FunctionChange& function : found.functions) {
    if (!fits(function) || names.size() > kReportWidth) continue;
    names += fmt::format("{}{} ({})", names.empty() ? "" : ", ", function.name,
                         points_text(found.yardstick.points(function.total)));
  }
  return names.empty() ? "" : fit_text(std::string(lead) + names, kReportWidth) + '\n';
}

}  // namespace

std::string changes_report(const ProfilePair& pair, const RunInfo& run) {
  const Differences found = find_differences(pair, run.unit == 1);
  const Yardstick& yardstick = found.yardstick;
  std::string text;
  for (const std::string& line : heading(pair, found, run)) text += line + '\n';
  if (pair.total.all == 0 || pair.base_total.all == 0) {
    return text + "\nOne of the two has no samples, so there are no shares to compare.\n";
  }
  for (const std::string_view title : {"Grew", "Shrank", "Vanished"}) text += section(title, found);

  std::string rest;
  if (found.changed_paths.empty()) {
    // A function that is called from everywhere can change without any one path doing so.
    rest = listing("Changed, but in no one place: ", found,
                   [](const FunctionChange& function) { return function.is_real; });
    if (rest.empty()) rest = "No change is larger than sampling noise.\n";
  }
  rest += listing("Within noise: ", found, [&](const FunctionChange& function) {
    return !function.is_real && function.total.after > 0 &&
           std::abs(yardstick.points(function.self)) >= 1;
  });
  rest +=
      listing("No longer seen, but too rare to tell: ", found, [](const FunctionChange& function) {
        return !function.is_real && function.total.after == 0;
      });
  return rest.empty() ? text : text + '\n' + rest;
}

Table changes_table(const ProfilePair& pair, const RunInfo& run) {
  const Differences found = find_differences(pair, run.unit == 1);
  const Yardstick& yardstick = found.yardstick;
  Table table{heading(pair, found, run)};
  table.head.emplace_back("CHANGE  BEFORE   AFTER   TOTAL  VERDICT  FUNCTION");
  for (const FunctionChange& function : found.functions) {
    table.rows.push_back(
        fmt::format("{:>6} {:6.1f}% {:6.1f}% {:>7}  {:<7}  {}",
                    points_text(yardstick.points(function.self)), yardstick.before(function.self),
                    yardstick.after(function.self), points_text(yardstick.points(function.total)),
                    verdict(function, yardstick), function.name));
  }
  return table;
}

}  // namespace stacksnap
