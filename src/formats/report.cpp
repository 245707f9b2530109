// For people: the findings of a run, in about one screen.
#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "findings/findings.h"
#include "findings/idleness.h"
#include "formats/format.h"
#include "formats/report_changes.h"
#include "formats/report_text.h"
#include "formats/wording.h"

namespace stacksnap {
namespace {

constexpr size_t kMostProcesses = 5;
constexpr size_t kMostTaskGroups = 4;
constexpr size_t kMostBlockages = 4;
constexpr size_t kMostBlames = 3;
constexpr size_t kMostPools = 7;
constexpr size_t kLongestHolder = 20;

std::string share_text(uint64_t part, uint64_t whole) {
  const double share = percent(part, whole);
  return share < 0.5 ? " <1%" : fmt::format("{:3.0f}%", share);
}

// Lays out findings. Each section ends its lines, and may be empty.
class Page {
 public:
  explicit Page(const Findings& found)
      : found_(found), places_(*found.places), paths_(places_.paths()) {}

  std::string text(uint64_t filtered_out) const {
    if (found_.threads == 0) return "No samples of threads" + filtered(filtered_out) + ".\n";
    std::vector<std::string> sections = {running(), blocked(), tasks(), processes(), idle()};
    if (found_.blocked > found_.running) std::swap(sections[0], sections[1]);
    std::string text = heading(filtered_out) +
                       answer_text(found_, find_answer(found_), Palette(false), true) + '\n' +
                       averages();
    for (const std::string& section : sections) {
      if (!section.empty()) text += '\n' + section;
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
    std::string text = fmt::format("{} ({})", found_.process, found_.pid);
    if (const uint64_t more = found_.process_count - 1)
      text += fmt::format(" and {} more process{}", more, more > 1 ? "es" : "");
    text += ": " + counted(found_.threads, "thread");
    std::map<std::string_view, uint64_t> tasks;
    for (const Actor& actor : found_.actors) {
      if (actor.kind == Actor::Kind::Task) tasks[actor.noun] += actor.count;
    }
    for (const auto& [noun, count] : tasks) text += " and " + tasks_text(count, noun);
    text += found_.rounds == 1 ? ", in one round"
                               : ", watched for " + time_text(seconds(found_.period) *
                                                              static_cast<double>(found_.rounds));
    return text + filtered(filtered_out) + '\n';
  }

  std::string averages() const {
    const auto rounds = static_cast<double>(found_.rounds);
    const auto mean = [&](uint64_t samples) {
      const double threads = static_cast<double>(samples) / rounds;
      if (samples > 0 && threads < 0.005) return std::string("<0.01");
      return fmt::format("{:.{}f}", threads, samples == 0 ? 0 : threads < 0.95 ? 2 : 1);
    };
    std::string text = fmt::format("Threads, on average: {} running, {} blocked and {} idle\n",
                                   mean(found_.running), mean(found_.blocked), mean(found_.idle));
    if (const double least = 3 * seconds(found_.period); least >= 0.1) {
      text += fmt::format("At this rate, a stall of under {} would be missed.\n", time_text(least));
    }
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

  std::string tasks() const {
    std::string text;
    size_t shown = 0;
    for (const Graph::Group& group : Graph(found_).groups([](const Actor& actor) {
           return actor.kind == Actor::Kind::Task && !actor.is_runtimes_own && actor.place.own > 0;
         })) {
      if (++shown > kMostTaskGroups) return text + "  and others, which a dump lists\n";
      Actor all = merged(group);
      all.since = {};
      if (shown == 1) text = fmt::format("The largest groups of {}s, when last seen\n", all.noun);
      text += location_text(found_, all,
                            "  " + actor_text(all) + ' ' + activity_text(found_, all) + ", in ");
    }
    return text;
  }

  std::string processes() const {
    std::vector<const decltype(found_.processes)::value_type*> ranked;
    for (const auto& process : found_.processes) ranked.push_back(&process);
    const uint64_t all = found_.running + found_.blocked;
    if (ranked.size() < 2 || all == 0) return "";
    std::ranges::stable_sort(ranked, std::greater(),
                             [](const auto* process) { return process->second.active; });
    std::string text = "Processes, by their share of the running and blocked time\n";
    uint64_t left = all;
    size_t shown = 0;
    for (; shown < std::min(ranked.size(), kMostProcesses); ++shown) {
      const auto& [pid, process] = *ranked[shown];
      if (shown > 0 && percent(process.active, all) < 1) break;
      PathCounts counts;
      for (const auto& [place, samples] : process.active_at) counts[places_[place].path] += samples;
      const PathId usual = usual_path(paths_, counts);
      const std::string lead =
          fmt::format("  {:3.0f}%  {} ({})", percent(process.active, all), process.name, pid);
      text += (usual != 0 ? with_path(lead + ", mostly in ", paths_, usual) : lead) + '\n';
      left -= std::min(left, process.active);
    }
    if (shown == found_.process_count) return text;
    return text +
           fmt::format("  {:3.0f}%  {} more\n", percent(left, all), found_.process_count - shown);
  }

  // It keeps the frame at which the path leaves the nearest of its neighbours.
  std::string share_line(const std::string& lead, const PathShare& share,
                         const std::vector<PathShare>& neighbours = {}) const {
    const size_t fork = fork_depth(paths_, share.path, neighbours);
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
    text += found_.starved ? "\n  of the time that it did get a CPU:\n" : "\n";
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
    if (!setup_.compares && sample.origin != nullptr) return finder_.add(sample);
    Sample judged = sample;
    if (sample.origin != nullptr) idleness_[sample.in_base ? 1 : 0].judge(judged);
    comparison_.add(judged);
  }

  void add_throttling(const Throttling& cgroup) override { finder_.add_throttling(cgroup); }

  void add_survey(const std::shared_ptr<const Survey>& survey) override {
    finder_.add_survey(survey);
  }

  void flush(const RunInfo& /*run*/) override {
    finder_.forget_stacks();
    idleness_[0].forget_stacks();
    comparison_.forget_stacks();
  }

  void finish(const RunInfo& run) override {
    if (setup_.compares || run.has_pair) {
      return setup_.sink.write(changes_report(comparison_.align(Detail::Functions), run));
    }
    setup_.sink.write(Page(finder_.finish()).text(run.filtered_out));
  }

 private:
  void tell(const Stall& stall) const {
    if (!setup_.tell) return;
    std::string text =
        fmt::format("stall at {}, for {}", start_text(stall), time_text(seconds(stall.length)));
    const char* between = ": ";
    for (const std::string& line : stall_lines(stall, finder_.paths(), "")) {
      text += std::exchange(between, "; ") + line;
    }
    setup_.tell(text);
  }

  WriterSetup setup_;
  Finder finder_;
  Idleness idleness_[2] = {Idleness(setup_.stacks), Idleness(setup_.stacks)};  // and the base's
  Comparison comparison_{setup_.stacks, false};
};

}  // namespace

std::unique_ptr<Writer> make_report_writer(const WriterSetup& setup) {
  return std::make_unique<ReportWriter>(setup);
}

}  // namespace stacksnap
