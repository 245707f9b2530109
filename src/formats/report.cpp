#include "formats/report.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "findings/findings.h"
#include "findings/idleness.h"
#include "formats/dump_text.h"
#include "formats/report_changes.h"
#include "formats/report_text.h"
#include "formats/wording.h"

namespace stacksnap {
namespace {

constexpr size_t kMostStalls = 3;
constexpr size_t kMostBlockages = 4;
constexpr size_t kMostBlames = 3;
constexpr size_t kMostPools = 7;
constexpr size_t kMostDeadlocked = 6;
constexpr size_t kLongestHolder = 20;

std::string share_text(uint64_t part, uint64_t whole) {
  const double share = percent(part, whole);
  return share < 0.5 ? " <1%" : fmt::format("{:3.0f}%", share);
}

// Lays out findings. Each section ends its lines, and may be empty.
class Page {
 public:
  Page(const Findings& found, const Places& places)
      : found_(found), places_(places), paths_(places.paths()) {}

  std::string text(uint64_t filtered_out, const std::string& processes) const {
    if (found_.threads == 0) return "No samples of threads" + filtered(filtered_out) + ".\n";
    std::vector<std::string> sections = {
        heading(filtered_out), deadlock(), stalls(), running(), blocked(), processes, idle()};
    if (found_.blocked > found_.running) std::swap(sections[3], sections[4]);
    std::string text;
    for (const std::string& section : sections) {
      if (!section.empty()) text += (text.empty() ? "" : "\n") + section;
    }
    return text;
  }

 private:
  static std::string filtered(uint64_t count) {
    return count == 0 ? "" : " (" + samples_text(count) + " filtered out)";
  }

  // In the time of all threads added up.
  std::string amount(uint64_t samples) const {
    if (found_.period == Duration()) return samples_text(samples);
    const std::string time = time_text(seconds(found_.period) * static_cast<double>(samples));
    return samples < kHandful ? time + " (only " + samples_text(samples) + ')' : time;
  }

  double queued_share() const {
    return percent(found_.cpu.queued.count(), (found_.cpu.ran + found_.cpu.queued).count());
  }

  std::string heading(uint64_t filtered_out) const {
    const auto rounds = static_cast<double>(found_.rounds);
    const auto mean = [&](uint64_t samples) {
      const double threads = static_cast<double>(samples) / rounds;
      if (samples > 0 && threads < 0.005) return std::string("<0.01");
      return fmt::format("{:.{}f}", threads, samples == 0 ? 0 : threads < 0.95 ? 2 : 1);
    };
    std::string text = fmt::format("{} ({})", found_.process, found_.pid);
    if (found_.processes > 1)
      text += fmt::format(" and {} more process{}", found_.processes - 1,
                          found_.processes > 2 ? "es" : "");
    text += ": " + counted(found_.threads, "thread");
    if (found_.rounds == 1) {
      text += fmt::format(" in one round; {} running, {} blocked and {} idle", found_.running,
                          found_.blocked, found_.idle);
    } else {
      text += fmt::format(" for {}; on average {} running, {} blocked and {} idle",
                          time_text(seconds(found_.period) * rounds), mean(found_.running),
                          mean(found_.blocked), mean(found_.idle));
    }
    text += filtered(filtered_out) + '\n';
    if (seconds(found_.unwatched) > std::max(0.1, seconds(found_.period) * rounds / 100)) {
      text +=
          fmt::format("For {} more, stacksnap took no samples, and would have missed a stall.\n",
                      time_text(seconds(found_.unwatched)));
    }
    if (found_.missing * 20 > found_.running + found_.blocked + found_.idle) {
      text +=
          "Filters left out many samples of these threads, so stalls may be missed or cut up.\n";
    }
    if (!found_.has_cpu) {
      text +=
          "These samples have no CPU times: a wait for a CPU counts as running, or as a stall.\n";
    }
    return text;
  }

  std::string deadlock() const {
    if (found_.deadlocked.empty()) return "";
    std::string text = fmt::format("Deadlock of {}\n", counted(found_.deadlocked.size(), "thread"));
    size_t shown = 0;
    for (const auto& [tid, member] : found_.deadlocked) {
      if (shown++ == kMostDeadlocked) return text + "  and more, which a dump lists\n";
      text +=
          with_path(fmt::format("  {} \"{}\" waits {}, held by {}, in ", tid,
                                member.threads.at(tid), cause_text(member.at.cause), member.holder),
                    paths_, member.at.path) +
          '\n';
    }
    return text;
  }

  std::string stalls() const {
    const std::vector<StallGroup>& groups = found_.stalls;
    if (groups.empty()) {
      if (found_.period == Duration() || !found_.deadlocked.empty()) return "";
      if (found_.always_blocked > 0) {
        return fmt::format("No stall began, but {} blocked from start to end.\n",
                           counted(found_.always_blocked, "thread") +
                               (found_.always_blocked == 1 ? " was" : " were"));
      }
      const double least = 3 * seconds(found_.period);
      return least < 0.1
                 ? "No stalls.\n"
                 : fmt::format("No stalls, but at this rate one of under {} would be missed.\n",
                               time_text(least));
    }
    std::string text;
    uint64_t others = 0;
    Duration longest{};
    for (size_t i = 0; i < groups.size(); ++i) {
      if (i >= kMostStalls) {
        others += groups[i].count;
        longest = std::max(longest, groups[i].longest.length);
        continue;
      }
      text += stall_title(groups[i]) + '\n';
      for (const std::string& line : stall_lines(groups[i].longest, paths_, "  "))
        text += line + '\n';
    }
    if (others == 0) return text;
    return text + fmt::format("And {} of up to {}\n", counted(others, "other stall"),
                              time_text(seconds(longest)));
  }

  // It keeps the frame at which the path leaves the nearest of its neighbours.
  std::string share_line(const std::string& lead, const PathShare& share,
                         const std::vector<PathShare>& neighbours = {}) const {
    std::optional<size_t> last_fork;
    for (const PathShare& other : neighbours) {
      const PathId shared = paths_.common(share.path, other.path);
      if (shared != share.path && shared != other.path) {
        last_fork = std::max(last_fork.value_or(0), paths_.depth(shared));
      }
    }
    const size_t fork = last_fork.value_or(SIZE_MAX);
    if (!share.is_rest) return with_path(lead, paths_, share.path, fork) + '\n';
    PathId named = share.path;
    while (named != 0 && paths_.innermost(named).is_nameless()) named = paths_.parent(named);
    return with_path(lead, paths_, named != 0 ? named : share.path, fork, ", the rest") + '\n';
  }

  std::string running() const {
    if (found_.running == 0) return "";
    std::string text = "Running, " + amount(found_.running);
    if (found_.running >= kHandful && queued_share() >= 5) {
      text += fmt::format("; {:.0f}% of it waiting for a CPU", queued_share());
    }
    if (const auto& cgroup = found_.throttling) {
      text += fmt::format("\n  cgroup {} was throttled in {:.0f}% of {}", cgroup->path,
                          percent(cgroup->throttled, cgroup->periods),
                          counted(cgroup->periods, "period"));
    }
    text +=
        found_.starved ? "\n  of the time on a CPU, outside the calls that it idles in:\n" : "\n";
    const uint64_t all = found_.in_running_paths;
    uint64_t left = all;
    // Paths that differ only in nameless frames may read the same.
    const std::string room = "  100%  ";
    std::map<std::string, uint64_t> by_text;
    for (const PathShare& share : found_.running_paths) {
      by_text[share_line(room, share, found_.running_paths).substr(room.size())] += share.samples;
      left -= share.samples;
    }
    std::multimap<uint64_t, std::string, std::greater<>> lines;
    for (const auto& [line, samples] : by_text) lines.emplace(samples, line);
    for (const auto& [samples, line] : lines) text += "  " + share_text(samples, all) + "  " + line;
    if (percent(left, all) >= 5) text += "  " + share_text(left, all) + "  elsewhere\n";
    return text;
  }

  std::string blockage_text(const Blockage& blockage) const {
    const auto lead = [&](const PathShare& share) {
      return "        " + share_text(share.samples, found_.blocked) + "  ";
    };
    const auto matters = [&](const PathShare& share) {
      return share.samples * 50 >= found_.blocked;
    };
    const std::string cause = cause_text(blockage.cause);
    std::string_view wait = cause;
    if (wait.starts_with("for ") || wait.starts_with("in ")) wait.remove_prefix(wait.find(' ') + 1);
    std::string text = fmt::format("  {}  {}", share_text(blockage.samples, found_.blocked), wait);
    const std::vector<PathShare>& waiters = blockage.waiters;
    const bool in_one_place = !waiters.empty() && waiters[0].samples * 10 >= blockage.samples * 9;
    text = in_one_place ? with_path(text + ", in ", paths_, waiters[0].path) + '\n' : text + '\n';

    std::string holder = blockage.cause.lock() ? "its holder" : "the other side";
    if (const std::string& name = blockage.holder_name;
        !name.empty() && name.size() <= kLongestHolder) {
      holder += " \"" + name + '"';
    }
    for (size_t i = 0; i < std::min(blockage.holders.size(), kMostBlames); ++i) {
      const auto& [own_wait, share] = blockage.holders[i];
      if (!matters(share)) break;
      text += share_line(
          fmt::format("{}while {} was {}", lead(share), holder, doing_text(own_wait)), share);
    }
    for (const PathShare& share : waiters) {
      if (!in_one_place && matters(share))
        text += share_line(lead(share) + "waited in ", share, waiters);
    }
    return text;
  }

  std::string blocked() const {
    if (found_.blocked == 0) return "";
    std::string text = "Blocked, " + amount(found_.blocked) + '\n';
    uint64_t left = found_.blocked;
    size_t shown = 0;
    for (const Blockage& blockage : found_.blockages) {
      if (shown == kMostBlockages || (shown > 0 && percent(blockage.samples, found_.blocked) < 3))
        break;
      text += blockage_text(blockage);
      left -= blockage.samples;
      ++shown;
    }
    if (percent(left, found_.blocked) < 1) return text;
    return text + fmt::format("  {}  {}\n", share_text(left, found_.blocked),
                              counted(found_.blockages.size() - shown, "other wait"));
  }

  std::string idle() const {
    if (found_.idle == 0) return "";
    // Paths that differ only where they are cut off make one line.
    std::vector<std::pair<std::string, uint64_t>> lines;
    const std::string room = "  00 threads ";
    uint64_t others = 0;
    std::string names;
    for (const IdlePool& pool : found_.pools) {
      const std::string name = '"' + pool.name + '"';
      const std::string where =
          with_path(room + name + " in ", paths_, places_[pool.place].path).substr(room.size());
      const auto line = std::ranges::find(lines, where, &decltype(lines)::value_type::first);
      if (line != lines.end()) {
        line->second += pool.threads;
      } else if (lines.size() < kMostPools) {
        lines.emplace_back(where, pool.threads);
      } else {
        others += pool.threads;
        if (names.find(name) == names.npos) names += (names.empty() ? "" : ", ") + name;
      }
    }
    std::string text = "Idle, " + amount(found_.idle) + '\n';
    for (const auto& [where, threads] : lines) {
      text += fmt::format("  {} {}\n", counted(threads, "thread"), where);
    }
    if (others > 0)
      text += fit_text("  " + counted(others, "more thread") + ": " + names, kReportWidth) + '\n';
    if (found_.runtimes_idle == 0) return text;
    return text +
           fmt::format("  {} of the runtime's own\n", counted(found_.runtimes_idle, "thread"));
  }

  const Findings& found_;
  const Places& places_;
  const Paths& paths_;
};

class ReportWriter final : public Writer {
 public:
  explicit ReportWriter(const WriterSetup& setup)
      : setup_(setup), finder_(setup.stacks, [this](const Stall& stall) { tell(stall); }) {}

  void add(const Sample& sample) override {
    Sample judged = sample;
    judged.idle = sample.origin != nullptr && idleness_[sample.in_base ? 1 : 0].is_idle(sample);
    if (setup_.compares || sample.origin == nullptr) return comparison_.add(judged);
    if (sample.origin->task) return;
    finder_.add(sample);
    const Pid pid = sample.origin->identity.pid;
    // Of idle time the ranking needs only to know that the process exists.
    const bool is_news = std::exchange(last_pid_, pid) != pid || !judged.idle;
    if (is_news) ranking_.add(judged);
  }

  void add_throttling(const Throttling& cgroup) override { finder_.add_throttling(cgroup); }

  void flush(const RunInfo& /*run*/) override {
    finder_.forget_stacks();
    idleness_[0].forget_stacks();
    comparison_.forget_stacks();
    ranking_.settle();
  }

  void finish(const RunInfo& run) override {
    if (setup_.compares || run.has_pair) {
      return setup_.sink.write(changes_report(comparison_.align(Detail::Functions), run));
    }
    ranking_.settle();
    const Findings found = finder_.finish();
    setup_.sink.write(
        Page(found, finder_.places()).text(run.filtered_out, process_ranking(ranking_)));
  }

 private:
  void tell(const Stall& stall) const {
    if (!setup_.tell) return;
    std::string text =
        fmt::format("stall at {}, for {}", start_text(stall), time_text(seconds(stall.length)));
    const char* between = ": ";
    for (const std::string& line : stall_lines(stall, finder_.places().paths(), "")) {
      text += std::exchange(between, "; ") + line;
    }
    setup_.tell(text);
  }

  WriterSetup setup_;
  Finder finder_;
  Idleness idleness_[2] = {Idleness(setup_.stacks), Idleness(setup_.stacks)};  // and the base's
  Ranking ranking_{setup_.stacks, false};
  Pid last_pid_ = 0;
  Comparison comparison_{setup_.stacks, false};
};

}  // namespace

std::unique_ptr<Writer> make_report_writer(const WriterSetup& setup) {
  return std::make_unique<ReportWriter>(setup);
}

}  // namespace stacksnap
