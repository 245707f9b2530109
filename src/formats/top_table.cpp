#include "formats/top_table.h"

#include <fmt/core.h>

#include <algorithm>
#include <tuple>

#include "formats/report_text.h"
#include "formats/wording.h"

namespace stacksnap {
namespace {

// More than any window has.
constexpr size_t kMostLiveRows = 300;
constexpr size_t kMostProcessesNamed = 6;

using Function = std::pair<const std::string, FunctionTime>;

// The greatest `rank` first, and then by name.
template <typename Rank>
std::vector<const Function*> ranked(const Ranking& ranking, Rank rank) {
  std::vector<const Function*> functions;
  functions.reserve(ranking.functions().size());
  for (const Function& function : ranking.functions()) functions.push_back(&function);
  std::sort(functions.begin(), functions.end(), [&](const Function* a, const Function* b) {
    const auto order = rank(a->second) <=> rank(b->second);
    return std::is_neq(order) ? std::is_gt(order) : a->first < b->first;
  });
  return functions;
}

// RUNNING and WAITING are the two parts of TOTAL, in the time of all threads added up.
class Columns {
 public:
  Columns(const Ranking& ranking, const RunInfo& run) : ranking_(ranking), run_(run) {}

  std::string title() const {
    return fmt::format("{}: {}", run_.subject, run_text(run_, ranking_.samples().all));
  }

  // With what the shares of a live table leave out.
  std::vector<std::string> live_head() const {
    std::vector<std::string> head = {
        fmt::format("{}: {}", fit_text(run_.subject, 32), run_text(run_, ranking_.samples().all))};
    if (const Counts& all = ranking_.samples(); all.idle > 0) {
      head.push_back(all.active() == 0
                         ? "All of it is idle."
                         : fmt::format("{:.1f}% is idle; shares are of the active {:.1f}%.",
                                       percent(all.idle, all.all), percent(all.active(), all.all)));
    }
    return head;
  }

  std::string heading(std::string_view last) const {
    return fmt::format("  SELF   TOTAL{}  {}", split("RUNNING", "WAITING"), last);
  }

  std::string plain(uint64_t self, const Counts& total, std::string_view name) const {
    const uint64_t all = ranking_.samples().all;
    return fmt::format("{:5.1f}% {:6.1f}%{}  {}", percent(self, all), percent(total.all, all),
                       split(amount(total.running), amount(total.waiting())), name);
  }

  std::string active(uint64_t self, const Counts& total, std::string_view name) const {
    const uint64_t all = ranking_.samples().active();
    return fmt::format("{:5.1f}% {:6.1f}%{}  {}", percent(self, all), percent(total.active(), all),
                       split(amount(total.running), amount(total.active() - total.running)), name);
  }

  std::string idle(uint64_t samples, std::string_view name) const {
    return fmt::format("  idle        {}  {}", split("-", amount(samples)), name);
  }

 private:
  std::string amount(uint64_t count) const {
    if (count == 0) return "-";
    return run_.frequency > 0 ? time_text(count / run_.frequency) : count_text(count, run_.unit);
  }

  std::string split(const std::string& running, const std::string& waiting) const {
    return ranking_.has_states() ? fmt::format(" {:>9} {:>9}", running, waiting) : "";
  }

  const Ranking& ranking_;
  const RunInfo& run_;
};

// `name`, and what most of its `samples` went on, if that is a fair part of them.
std::string with_remark(const std::string& name, const Votes& votes, uint64_t samples) {
  const auto [remark, count] = votes.winner();
  const std::string text = remark_text(remark);
  const double share = percent(count, samples);
  if (share < 10) return name;
  return fmt::format("{:<24}  {}{}", fit_text(name, 60), text,
                     share < 95 ? fmt::format(" ({:.0f}%)", share) : "");
}

const char* group_heading(Grouping grouping) {
  return grouping == Grouping::Thread ? "THREAD" : grouping == Grouping::Pool ? "POOL" : "PROCESS";
}

std::string busiest_processes(const Ranking& ranking) {
  const std::vector<GroupTime> processes = ranking.groups(Grouping::Process);
  if (processes.size() < 2) return "";
  std::string line = fmt::format("{} processes", processes.size());
  for (size_t i = 0; i < std::min(processes.size(), kMostProcessesNamed); ++i) {
    const uint64_t active = processes[i].counts.active();
    if (active == 0) break;
    line += fmt::format("{} {:.0f}% {}", i == 0 ? ':' : ',',
                        percent(active, ranking.samples().active()), processes[i].name);
  }
  return line;
}

}  // namespace

Table plain_functions(const Ranking& ranking, const RunInfo& run) {
  const Columns columns(ranking, run);
  Table table{{columns.title(), columns.heading("FUNCTION")}};
  for (const Function* function : ranked(ranking, [](const FunctionTime& time) {
         return std::tuple(time.own.active(), time.own.all, time.self, time.total.all);
       })) {
    const auto& [name, time] = *function;
    table.rows.push_back(columns.plain(time.self, time.total, name));
  }
  return table;
}

Table plain_groups(const Ranking& ranking, Grouping grouping, const RunInfo& run) {
  const Columns columns(ranking, run);
  Table table{{columns.title(), columns.heading(group_heading(grouping))}};
  for (const GroupTime& time : ranking.groups(grouping)) {
    table.rows.push_back(columns.plain(time.counts.all, time.counts, time.name));
  }
  return table;
}

Table live_functions(const Ranking& ranking, const RunInfo& run) {
  const Columns columns(ranking, run);
  Table table{columns.live_head()};
  if (std::string line = busiest_processes(ranking); !line.empty()) table.head.push_back(line);
  table.head.push_back(columns.heading("FUNCTION"));
  for (const Function* function : ranked(ranking, [](const FunctionTime& time) {
         return std::tuple(time.is_own, time.own.active(), time.total.active());
       })) {
    const auto& [name, time] = *function;
    if (!time.is_own || table.rows.size() == kMostLiveRows) break;
    if (time.total.active() == 0) continue;
    table.rows.push_back(columns.active(time.own.active(), time.total,
                                        with_remark(name, time.active, time.own.active())));
  }
  for (const Function* function :
       ranked(ranking, [](const FunctionTime& time) { return time.own.idle; })) {
    const auto& [name, time] = *function;
    if (time.own.idle == 0 || table.idle.size() == kMostLiveRows) break;
    table.idle.push_back(columns.idle(time.own.idle, with_remark(name, time.idle, time.own.idle)));
  }
  return table;
}

Table live_groups(const Ranking& ranking, Grouping grouping, const RunInfo& run) {
  const Columns columns(ranking, run);
  Table table{columns.live_head()};
  // A thread calls no other, so its two shares would be the same.
  const auto one_share = [](const std::string& line) {
    return line.substr(0, 6) + line.substr(14);
  };
  table.head.push_back(one_share(columns.heading(group_heading(grouping))).replace(0, 6, "ACTIVE"));
  for (const GroupTime& time : ranking.groups(grouping)) {
    const uint64_t active = time.counts.active();
    std::vector<std::string>& lines = active > 0 ? table.rows : table.idle;
    if (lines.size() == kMostLiveRows) continue;
    const std::string name =
        time.threads > 1 ? fmt::format("{}, {} threads", time.name, time.threads) : time.name;
    lines.push_back(one_share(
        active > 0
            ? columns.active(active, time.counts, with_remark(name, time.active, active))
            : columns.idle(time.counts.idle, with_remark(name, time.idle, time.counts.idle))));
  }
  return table;
}

}  // namespace stacksnap
