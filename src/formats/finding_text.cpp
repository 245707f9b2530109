// The words of each finding.
#include <fmt/core.h>

#include <cmath>
#include <cstring>
#include <utility>

#include "core/runtime.h"
#include "findings/findings.h"
#include "formats/report_text.h"
#include "formats/wording.h"

namespace stacksnap {
namespace {

constexpr size_t kMostStallsShown = 3;
constexpr size_t kMostDeadlocksShown = 5;
constexpr size_t kMostMembersShown = 8;
constexpr size_t kMostRivalsShown = 3;

// When, how long, and how often.
std::string stall_title(const StallGroup& group) {
  const Stall& stall = group.longest;
  const std::string longest = time_text(seconds(stall.length));
  const std::string few =
      stall.rounds < kHandful / 2 ? " (only " + samples_text(stall.rounds) + ')' : "";
  if (group.count == 1) {
    return fmt::format("Stall at {}, for {}{}{}", start_text(stall), longest, few,
                       stall.open ? ", and it still goes on" : "");
  }
  const std::string shortest = time_text(seconds(group.shortest));
  std::string text = fmt::format("{} stalls of {}{}", group.count,
                                 shortest == longest ? longest : shortest + " to " + longest, few);
  if (const auto period = group.period()) text += ", one every " + time_text(seconds(*period));
  return text + "; the longest at " + start_text(stall) +
         (stall.open ? "; the last still goes on" : "");
}

// Each call gives a finding's first line, and what follows it.
struct Words {
  const Scene& scene;
  const Finding& finding;
  const Chain& chain = finding.chain;
  const Paths& paths = scene.places->paths();

  std::string process(Pid pid) const {
    const auto found = scene.processes.find(pid);
    return fmt::format("{} ({})", found != scene.processes.end() ? found->second.name : "process",
                       pid);
  }

  std::string operator()(const symptom::Deadlock& deadlock) const {
    std::string text = chain.links[0].guessed ? "Probably a deadlock" : "Deadlock";
    text += deadlock.age >= kLongWait ? ", for at least " + age_text(deadlock.age) + '\n' : ":\n";
    for (size_t i = 0; i < std::min(chain.links.size(), kMostMembersShown); ++i) {
      Actor member = chain.links[i].actor;
      member.since = {};
      // To be stopped as well is the lesser trouble.
      if (member.wait && member.wait->is_for_lock()) {
        member.place.judgement = {Doing::Blocked, Awaited::Lock};
        member.place.cause = cause_of(State::Sleeping, member.wait, member.judgement());
      }
      text += "  " + actor_text(member) + ' ' + activity_text(scene, member);
      const Wait wait = member.wait.value_or(Wait());
      const auto by_id = std::ranges::find(chain.links, wait.holder,
                                           [](const Link& link) { return link.actor.tid; });
      const Actor& holder = (wait.holder != 0 && by_id != chain.links.end()
                                 ? *by_id
                                 : chain.links[(i + 1) % chain.links.size()])
                                .actor;
      const char* probably = chain.links[i].guessed ? "probably " : "";
      if (member.awaited() == Awaited::Lock) {
        text += fmt::format(", {}held by {}", probably,
                            chain.links.size() == 1 ? "itself"
                            : holder.kind == Actor::Kind::Task
                                ? i + 1 < chain.links.size() ? "the next" : "the first"
                                : actor_text(holder));
      } else if (wait.holder != 0) {
        text += fmt::format("; {} {}", wait.held == Held::Peer ? "the other end is" : "that is",
                            actor_text(holder));
      }
      text += '\n' + location_text(scene, member, "    in ");
    }
    if (chain.links.size() > kMostMembersShown)
      text += fmt::format("  and {} more\n", chain.links.size() - kMostMembersShown);
    return deadlock.behind == 0 ? text
                                : text + fmt::format("  {} more {} behind them\n", deadlock.behind,
                                                     deadlock.behind == 1 ? "waits" : "wait");
  }

  std::string operator()(const symptom::Unanswered& unanswered) const {
    const Connections& requests = unanswered.requests;
    const bool one = requests.count == 1;
    std::string text =
        fmt::format("{} on {} {} had no answer for {}{}\n", tasks_text(requests.count, "request"),
                    port_text(requests.on), one ? "has" : "have", one ? "" : "up to ",
                    age_text(unanswered.age));
    if (requests.unread > 0)
      text += one ? "  it has not even been read\n"
                  : fmt::format("  {} of them not even read\n", requests.unread);
    if (finding.is_remark)
      text +=
          "  no thread or task was seen to work on that: long polls look the same as lost "
          "requests\n";
    if (!chain.links.empty() && chain.links[0].actor.freezes_loop())
      text += "  an event loop is frozen\n";
    return text + chain_text(scene, chain);
  }

  std::string operator()(const symptom::LongWait& wait) const {
    const Actor& first = chain.links[0].actor;
    if (first.freezes_loop()) {
      return fmt::format("An event loop has been frozen for {}{}\n",
                         first.since_is_bound ? "at least " : "", age_text(scene.age(first))) +
             chain_text(scene, chain);
    }
    if (first.judgement().context == Meaning::Pinned) {
      return fmt::format("{} pinned by {}, and can run no other\n",
                         first.count == 1 ? "A carrier thread is"
                                          : std::to_string(first.count) + " carrier threads are",
                         first.count == 1 ? "its task" : "their tasks") +
             chain_text(scene, chain);
    }
    std::string text = actor_text(first) + ' ' + activity_text(scene, first) + '\n';
    text[0] = static_cast<char>(std::toupper(text[0]));
    return text + chain_text(scene, chain, 1) +
           (wait.is_whole_pool ? "  that is the whole pool, so probably none is left to run what "
                                 "they wait for: a deadlock\n"
            : wait.is_forsaken ? "  nothing else is at work, so probably its task was lost, as "
                                 "when a worker is killed\n"
                               : "");
  }

  std::string operator()(const symptom::AcceptQueue& waiting) const {
    const Connections& queue = waiting.queue;
    return fmt::format("{} on {} {} to be accepted{}{}\n", tasks_text(queue.count, "connection"),
                       port_text(queue.on), queue.count == 1 ? "waits" : "wait",
                       waiting.age >= kLongWait ? ", for up to " + age_text(waiting.age) : "",
                       queue.queue_is_full ? "; the queue is full" : "") +
           chain_text(scene, chain);
  }

  std::string operator()(const symptom::Collecting& collecting) const {
    const ThreadPlace& place = (*scene.places)[collecting.place];
    const bool is_pause = place.judgement.pause == Meaning::Safepoint;
    const Frame& frame = paths.innermost(place.path);
    std::string_view collector;
    for (const Runtime* each : runtimes())
      collector =
          each->collector != nullptr && collector.empty() ? each->collector(frame.name) : collector;
    return fmt::format("{} spends {:.0f}% of the time {}{}\n", process(collecting.pid),
                       100 * collecting.share,
                       is_pause ? "paused by its runtime" : "collecting garbage",
                       collector.empty() ? "" : ", with " + std::string(collector)) +
           with_path("  in ", paths, place.path) + '\n';
  }

  std::string operator()(const symptom::Contention& contention) const {
    if (!chain.links.empty()) {
      Actor tasks = chain.links[0].actor;
      std::tie(tasks.count, tasks.since) = std::pair(std::lround(contention.waiters), Duration());
      return fmt::format("On average {} {}\n", actor_text(tasks), activity_text(scene, tasks)) +
             location_text(scene, tasks, "  in ");
    }
    const Blockage& lock = contention.blockage;
    std::string text = fmt::format("On average {:.1f} threads wait {}\n", contention.waiters,
                                   cause_text(lock.cause));
    if (!lock.waiters.empty()) text += with_path("  in ", paths, lock.waiters[0].path) + '\n';
    if (lock.holders.empty()) return text;
    const Blame& blame = lock.holders[0];
    return text +
           with_path(
               fmt::format("  in {:.0f}% of that time its holder was {}",
                           percent(blame.share.samples, lock.samples), doing_text(blame.cause)),
               paths, blame.share.path) +
           '\n';
  }

  std::string operator()(const symptom::FailingCall& failing) const {
    if (failing.error == EndedCall::kEndOfFile) {
      return fmt::format(
                 "A loop spins on {}: it finds the end of the file, or a closed connection, again "
                 "and again\n",
                 failing.call) +
             with_path("  in ", paths, failing.path) + '\n';
    }
    const char* name = strerrorname_np(failing.error);
    return fmt::format("{:.0f}% of the calls to {} fail with {}, again and again\n",
                       100 * failing.share, failing.call,
                       name != nullptr ? name : std::to_string(failing.error)) +
           with_path("  in ", paths, failing.path) + '\n';
  }

  std::string operator()(const symptom::DescriptorLimit& limit) const {
    return fmt::format(
        "{} has reached its limit of {} open descriptors\n  so it can open no file and accept no "
        "connection; see ls -l /proc/{}/fd\n",
        process(limit.pid), limit.limit, limit.pid);
  }

  std::string operator()(const symptom::Starved& starved) const {
    std::string text =
        fmt::format("Starved of CPU: it waits for one in {:.0f}% of the time that it could run\n",
                    100 * starved.share);
    if (const auto& cgroup = starved.throttling) {
      return text +
             fmt::format("  cgroup {} used up its CPU quota, and was throttled, in {:.0f}% of {}\n",
                         cgroup->path, percent(cgroup->throttled, cgroup->periods),
                         counted(cgroup->periods, "period"));
    }
    const double span = seconds(scene.survey->time - scene.first_survey->time);
    for (const auto& [rival, count] :
         std::span(starved.rivals).first(std::min(starved.rivals.size(), kMostRivalsShown))) {
      if (seconds(rival.ran) < 0.05 * span || span <= 0) break;
      text += fmt::format(
          "  {} \"{}\" took {:.1f} CPUs\n",
          count == 1 ? fmt::format("process {}", rival.pid) : fmt::format("{} processes", count),
          rival.name, seconds(rival.ran) / span);
    }
    return text;
  }

  std::string operator()(const symptom::Paging& paging) const {
    std::string text = fmt::format("{} is short of memory\n", process(paging.pid));
    if (paging.faults >= 1)
      text += fmt::format("  it reads {:.0f} pages a second back from disk (major faults)\n",
                          paging.faults);
    if (paging.stalled >= 0.01)
      text += fmt::format("  its cgroup is stalled by memory pressure in {:.0f}% of the time\n",
                          100 * paging.stalled);
    return text;
  }

  std::string operator()(const symptom::Growth& growth) const {
    const Actor& most = chain.links[0].actor;
    return fmt::format("The number of {}s keeps growing: from {} to {} in {}\n",
                       most.kind == Actor::Kind::Task ? most.noun : "thread", growth.from,
                       growth.to, age_text(scene.survey->time - scene.first_survey->time)) +
           chain_text(scene, chain);
  }

  std::string operator()(const StallGroup& group) const {
    std::string text = stall_title(group) + '\n';
    for (const std::string& line : stall_lines(group.longest, paths, "  ")) text += line + '\n';
    return text;
  }
};

std::string blind_text(const Scene& scene, const BlindSpots& blind) {
  std::string text;
  for (const auto& [pid, count] : blind.children) {
    text += fmt::format("  {} of {}. Next: stacksnap -r {}\n",
                        count == 1 ? "1 child" : fmt::format("{} children", count), pid, pid);
  }
  if (!blind.sockets.empty()) {
    const ProcessFacts* facts = scene.survey->facts_of(blind.sockets[0]);
    const bool are_many = facts != nullptr && facts->descriptors > 10'000;
    text += fmt::format("  {} of {}, so {} that wait may be missed{}\n",
                        are_many ? "some sockets" : "the sockets", blind.sockets[0],
                        are_many ? "replies" : "requests and replies",
                        are_many ? "" : "; run stacksnap as root");
  }
  for (const Runtime* runtime : blind.runtimes)
    text += fmt::format("  the functions of the {} code\n", runtime->title);
  for (const std::string& trouble : blind.tasks) text += "  " + trouble + '\n';
  if (blind.stackless > 0)
    text += fmt::format("  the stacks of {:.0f}% of the running time\n", 100 * blind.stackless);
  return text.empty() ? "" : "\nNot seen:\n" + text;
}

}  // namespace

std::string answer_text(const Scene& scene, const Answer& answer, const Palette& palette,
                        bool says_so) {
  std::string text;
  const bool has_any = !answer.findings.empty() && !answer.findings[0].is_remark;
  if (!has_any && says_so)
    text = scene.running * 10 >= scene.rounds * 9 && scene.rounds > 0
               ? "\nNothing stands out but that it is busy. Where the time goes is shown below.\n"
               : "\nNothing stands out: no deadlock, stall or shortage was found.\n";
  size_t stalls = 0;
  size_t deadlocks = 0;
  bool has_remarks = false;
  std::set<std::string> titles;
  for (const Finding& finding : answer.findings) {
    if (std::holds_alternative<StallGroup>(finding.symptom) && ++stalls > kMostStallsShown)
      continue;
    if (std::holds_alternative<symptom::Deadlock>(finding.symptom) &&
        ++deadlocks > kMostDeadlocksShown)
      continue;
    std::string words = std::visit(Words{scene, finding}, finding.symptom);
    for (const Title& title : finding.titles) {
      if (!titles.insert(title.text).second) continue;
      words +=
          fit_text(fmt::format("  {} the title \"{}\"",
                               title.count == 1 ? fmt::format("process {} has", title.pid)
                                                : fmt::format("{} processes have", title.count),
                               title.text),
                   120) +
          '\n';
    }
    const size_t end = words.find('\n');
    if (!finding.is_remark) words.replace(0, end, palette.alarm(words.substr(0, end)));
    text += finding.is_remark && !std::exchange(has_remarks, true) ? "\nWaits that may be normal:\n"
                                                                   : "\n";
    text += words;
  }
  if (deadlocks > kMostDeadlocksShown)
    text += "\nAnd " + counted(deadlocks - kMostDeadlocksShown, "more deadlock") + '\n';
  if (stalls > kMostStallsShown)
    text += "\nAnd " + counted(stalls - kMostStallsShown, "other kind") + " of stall\n";
  return text + blind_text(scene, answer.blind);
}

}  // namespace stacksnap
