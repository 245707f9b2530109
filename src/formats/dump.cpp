// For people: every thread's stack and wait, equal ones together, and who waits for whom first.
// Several rounds are added up, and each line then counts its samples.
#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <set>
#include <unordered_map>
#include <utility>

#include "core/runtime.h"
#include "findings/findings.h"
#include "formats/dump_text.h"
#include "formats/format.h"
#include "formats/report_text.h"
#include "formats/thread_frames.h"

namespace stacksnap {
namespace {

// A thousand threads with one stack may wait for a thousand things.
constexpr size_t kMostWaitsPerStack = 10;
constexpr size_t kMostDetails = 4;

// In the order in which they are shown.
enum class Interest : uint8_t {
  Deadlocked,
  Running,
  Uninterruptible,
  Locked,
  Blocked,
  Idle,
  RuntimesOwn
};

Interest interest_of(const SampleOrigin& origin, const Judgement& judgement) {
  if (origin.wait && origin.wait->deadlock) return Interest::Deadlocked;
  if (origin.state == State::Running) return Interest::Running;
  if (origin.state == State::Uninterruptible) return Interest::Uninterruptible;
  if (judgement.lock()) return Interest::Locked;
  if (origin.is_runtimes_own && origin.state == State::Sleeping) return Interest::RuntimesOwn;
  return judgement.doing == Doing::Blocked ? Interest::Blocked : Interest::Idle;
}

std::string painted(Interest interest, const Palette& palette, const std::string& activity) {
  if (interest == Interest::Deadlocked) return palette.alarm(activity);
  if (interest == Interest::Running) return palette.busy(activity);
  return interest >= Interest::Idle ? activity : palette.blocked(activity);
}

// Threads, and their samples.
struct ThreadGroup {
  std::map<Tid, std::string> names;
  uint64_t samples = 0;

  void add(const ThreadGroup& more) {
    for (const auto& [tid, name] : more.names) names[tid] = name;
    samples += more.samples;
  }
};

// Threads with one stack, which is shown once below the lines that say what they wait for.
struct DumpBlock {
  void add(const Sample& sample) {
    const SampleOrigin& origin = *sample.origin;
    const Identity& who = origin.identity;
    std::optional<Wait> wait = origin.wait;
    const std::string detail = activity_text(origin.state, wait, who.pid) +
                               (origin.request.empty() ? "" : "; serves " + origin.request);
    if (wait) wait->detail.clear();
    // Each has a peer or a child of its own.
    if (wait && (wait->held == Held::Peer || wait->held == Held::Child))
      wait = {.call = wait->call, .on = wait->on};
    const ThreadGroup one{{{who.tid, who.best_name()}}, sample.count};
    groups[activity_text(origin.state, wait, who.pid)][detail].add(one);
    threads.add(one);
    processes.insert(who.pid);
  }

  // The largest group first. Groups that differ in many details become one.
  std::vector<std::pair<std::string, ThreadGroup>> sorted_lines() const {
    std::vector<std::pair<std::string, ThreadGroup>> lines;
    for (const auto& [activity, details] : groups) {
      if (details.size() <= kMostDetails) {
        lines.insert(lines.end(), details.begin(), details.end());
        continue;
      }
      ThreadGroup& all = lines.emplace_back(activity, ThreadGroup{}).second;
      for (const auto& [detail, group] : details) all.add(group);
    }
    std::stable_sort(lines.begin(), lines.end(), [](const auto& a, const auto& b) {
      return std::pair(b.second.samples, a.second.names.begin()->first) <
             std::pair(a.second.samples, b.second.names.begin()->first);
    });
    if (lines.size() <= kMostWaitsPerStack) return lines;
    ThreadGroup rest;
    for (const auto& [activity, group] : std::span(lines).subspan(kMostWaitsPerStack - 1))
      rest.add(group);
    const size_t others = lines.size() - (kMostWaitsPerStack - 1);
    lines.resize(kMostWaitsPerStack);
    lines.back() = {counted(others, "other wait") + ", which --format jsonl lists", rest};
    return lines;
  }

  // With `sampled`, the lines count the samples of several rounds.
  std::string heading(Interest interest, const Palette& palette, bool sampled) const {
    std::string text;
    for (const auto& [activity, group] : sorted_lines()) {
      text += palette.bold(threads_text(group.names));
      if (sampled) text += ", " + counted(group.samples, "sample");
      text += ": " + painted(interest, palette, activity) + '\n';
    }
    return text;
  }

  // By what they do, and then by the detail of it, such as which pipe they read.
  std::map<std::string, std::map<std::string, ThreadGroup>> groups;
  ThreadGroup threads;
  std::set<Pid> processes;
};

std::string waited_text(const Waited& waited) {
  constexpr Duration kWorthSaying = std::chrono::milliseconds(100);
  if (waited.most < kWorthSaying) return {};
  const std::string most = time_text(seconds(waited.most));
  if (waited.least < kWorthSaying) return "; some have waited at least " + most;
  return "; waiting for at least " + time_text(seconds(waited.least)) +
         (waited.most > 2 * waited.least ? ", and some for " + most : "");
}

// The tasks of one process.
class DumpTasks {
 public:
  // `frames` are the sample's, and `stack` is their text, which must outlive this.
  void add(const Sample& sample, std::span<const Frame* const> frames, const std::string* stack) {
    const TaskFacts& facts = *sample.origin->task;
    const std::string state =
        sample.origin->wait ? sample.origin->wait->call : std::string(facts.runtime->task_state);
    total_ += sample.origin->wait ? sample.count : 0;
    noun_ = facts.runtime->task_noun;
    if (sample.origin->is_runtimes_own) {
      runtimes_own_[state] += sample.count;
      return;
    }
    Group& group = groups_[{state, facts.creator, stack}];
    if (group.count == 0) group.waited = facts.waited;
    group.waited.add(facts.waited);
    group.count += sample.count;
    group.locked_out = std::ranges::any_of(
        frames, [](const Frame* frame) { return frame->traits.meaning == Meaning::Lock; });
  }

  bool empty() const { return groups_.empty() && runtimes_own_.empty(); }
  // "108 goroutines"; empty unless their runtime says what they wait for.
  std::string total_text() const { return total_ == 0 ? "" : tasks_text(total_, noun_); }

  // With `sampled`, the counts are of several rounds.
  std::string text(const Palette& palette, bool sampled) const {
    const auto amount = [&](uint64_t count, const std::string& noun) {
      return palette.bold(tasks_text(count, sampled ? noun + " sample" : noun));
    };
    std::vector<const decltype(groups_)::value_type*> order;
    order.reserve(groups_.size());
    for (const auto& entry : groups_) order.push_back(&entry);
    std::ranges::stable_sort(order, {}, [](const auto* entry) {
      return std::tuple(!entry->second.locked_out, ~entry->second.count,
                        std::string_view(*std::get<2>(entry->first)));
    });

    std::string text;
    for (const auto* entry : order) {
      const auto& [state, creator, stack] = entry->first;
      const Group& group = entry->second;
      text += fmt::format("\n{}: {}{}{}\n{}", amount(group.count, noun_),
                          group.locked_out ? palette.blocked(state) : state,
                          creator.empty() ? "" : ", started by " + creator,
                          waited_text(group.waited), *stack);
    }
    uint64_t total = 0;
    std::string states;
    for (const auto& [state, count] : runtimes_own_) {
      total += count;
      states += fmt::format("{}{} {}", states.empty() ? "" : ", ", count, state);
    }
    if (total == 0) return text;
    return text + fmt::format("\n{} of the runtime's own: {}\n", amount(total, noun_), states);
  }

 private:
  struct Group {
    uint64_t count = 0;
    bool locked_out = false;
    Waited waited;
  };

  std::map<std::tuple<std::string, std::string, const std::string*>, Group> groups_;
  std::map<std::string, uint64_t> runtimes_own_;  // by state
  uint64_t total_ = 0;
  std::string noun_;
};

struct Process {
  std::string title;
  DumpTasks tasks;
};

struct Stack {
  const std::string* text = nullptr;
  CallPath path;
};

struct Ranked {
  Interest interest;
  const DumpBlock* block;
  const std::string* stack;
  bool holds;  // others wait for one of its threads, so even if idle it is where the trouble lies

  Interest place() const { return holds ? std::min(interest, Interest::Locked) : interest; }
  // Large idle groups come last.
  auto rank() const {
    const auto& [names, samples] = block->threads;
    return std::tuple(place(), !holds, interest == Interest::Idle ? names.size() : 0, ~samples,
                      names.begin()->first, std::string_view(*stack));
  }
};

// The blocks that belong to just these processes.
struct Section {
  std::set<Pid> processes;
  std::vector<Ranked> blocks;
};

bool wants_colour(const Sink& sink) {
  const char* refusal = std::getenv("NO_COLOR");
  return sink.takes_escapes() && (refusal == nullptr || *refusal == '\0');
}

class DumpWriter final : public Writer {
 public:
  explicit DumpWriter(const WriterSetup& setup)
      : stacks_(setup.stacks),
        sink_(setup.sink),
        palette_(wants_colour(setup.sink)),
        app_frames_(setup.app_frames) {}

  void add(const Sample& sample) override {
    if (sample.origin == nullptr) return;
    const SampleOrigin& origin = *sample.origin;
    const Identity& who = origin.identity;
    rounds_ = std::max(rounds_, sample.round.number);
    Process& process = processes_[who.pid];
    process.title = who.command.empty() ? who.process : who.command;
    const auto& [text, path] = stack_of(sample);
    if (origin.task) return process.tasks.add(sample, thread_frames(stacks_, sample), text);

    const Judgement judgement = judge(path, origin.state, origin.wait);
    const Interest interest = interest_of(origin, judgement);
    blocks_[{interest, text}].add(sample);
    finder_.add(sample);
    if (!origin.wait || (interest != Interest::Locked && interest != Interest::Blocked)) return;
    holders_.insert(origin.wait->holder);
  }

  void add_survey(const std::shared_ptr<const Survey>& survey) override {
    finder_.add_survey(survey);
  }

  // Stacks may be numbered anew after a flush.
  void flush(const RunInfo& /*run*/) override {
    by_stack_.clear();
    finder_.forget_stacks();
  }

  void finish(const RunInfo& run) override {
    if (run.rounds > 0) rounds_ = run.rounds;
    const std::vector<Section> sections = make_sections();
    const bool several = processes_.size() > 1;
    const Findings& found = finder_.finish();
    std::string opening = answer_text(found, find_answer(found), palette_, false);

    if (several && !opening.empty()) sink_.write(std::exchange(opening, {}).substr(1) + '\n');
    for (const Section& section : sections) {
      if (&section != &sections.front()) sink_.write("\n");
      sink_.write(title_of(section) + std::exchange(opening, {}));
      write_blocks(section);
    }
  }

 private:
  // Stacks that differ only in their addresses or root frames read the same, and are the same.
  const Stack& stack_of(const Sample& sample) {
    Stack& stack = by_stack_[sample.whole];
    if (stack.text == nullptr) {
      std::vector<const Frame*> frames = thread_frames(stacks_, sample);
      // For people, a sleeper's stack opens at the call that was made of the C library.
      const auto caller =
          std::ranges::find_if(frames, [](const Frame* frame) { return !in_c_library(*frame); });
      if (app_frames_ && sample.origin->wait && caller != frames.begin() && caller != frames.end())
        frames.erase(frames.begin(), caller - 1);
      stack = {&*texts_.insert(stack_text(frames, sample.origin->complete, palette_)).first,
               call_path(stacks_, sample.whole)};
    }
    return stack;
  }

  std::vector<Section> make_sections() const {
    std::vector<Ranked> blocks;
    for (const auto& [key, block] : blocks_) {
      const bool holds = std::ranges::any_of(
          block.threads.names, [&](auto& thread) { return holders_.contains(thread.first); });
      blocks.push_back({key.first, &block, key.second, holds});
    }
    std::ranges::sort(blocks, {}, &Ranked::rank);

    std::vector<Section> sections;
    std::map<std::set<Pid>, size_t> places;
    const auto section_of = [&](const std::set<Pid>& processes) -> Section& {
      const auto [place, is_new] = places.try_emplace(processes, sections.size());
      return is_new ? sections.emplace_back(Section{processes}) : sections[place->second];
    };
    for (const Ranked& ranked : blocks)
      section_of(ranked.block->processes).blocks.push_back(ranked);
    for (const auto& [pid, process] : processes_) {
      if (!process.tasks.empty()) section_of({pid});
    }
    return sections;
  }

  std::string title_of(const Section& section) const {
    std::set<Tid> threads;
    std::set<const std::string*> stacks;
    for (const Ranked& ranked : section.blocks) {
      for (const auto& [tid, name] : ranked.block->threads.names) threads.insert(tid);
      stacks.insert(ranked.stack);
    }
    std::map<Pid, std::string> titles;
    for (const Pid pid : section.processes) titles[pid] = processes_.at(pid).title;
    const std::string tasks =
        titles.size() == 1 ? processes_.at(titles.begin()->first).tasks.total_text() : "";
    return fmt::format("{} ({}, {}{})\n", palette_.bold(processes_text(titles)),
                       counted(threads.size(), "thread"), counted(stacks.size(), "stack"),
                       rounds_ > 1      ? ", " + counted(rounds_, "round")
                       : !tasks.empty() ? ", " + tasks
                                        : "");
  }

  void write_blocks(const Section& section) {
    const DumpTasks none;
    const DumpTasks& tasks =
        section.processes.size() == 1 ? processes_[*section.processes.begin()].tasks : none;
    std::string unwritten = tasks.text(palette_, rounds_ > 1);
    // If the runtime's own threads are all that was asked for, they are shown in full.
    const bool folds = !tasks.empty() || blocks_.begin()->first.first != Interest::RuntimesOwn;
    std::map<Tid, std::string> own;
    for (const Ranked& ranked : section.blocks) {
      const DumpBlock& block = *ranked.block;
      // Tasks that have threads at their call say more than the threads that they leave idle.
      if (!tasks.total_text().empty() && ranked.place() >= Interest::Idle)
        sink_.write(std::exchange(unwritten, {}));
      if (folds && ranked.place() == Interest::RuntimesOwn) {
        own.insert(block.threads.names.begin(), block.threads.names.end());
      } else {
        sink_.write('\n' + block.heading(ranked.interest, palette_, rounds_ > 1) + *ranked.stack);
      }
    }
    sink_.write(unwritten);
    if (own.empty()) return;
    sink_.write(fmt::format("\n{} of the runtime's own, idle:\n{}",
                            palette_.bold(counted(own.size(), "thread")), name_list(own)));
  }

  const Stacks& stacks_;
  Sink& sink_;
  Palette palette_;
  uint64_t rounds_ = 0;
  std::map<Pid, Process> processes_;
  std::map<std::pair<Interest, const std::string*>, DumpBlock> blocks_;  // with the stack's text
  bool app_frames_;
  Finder finder_{stacks_, [](const Stall&) {}};
  std::set<Tid> holders_;
  std::set<std::string> texts_;
  std::unordered_map<StackId, Stack> by_stack_;
};

}  // namespace

std::unique_ptr<Writer> make_dump_writer(const WriterSetup& setup) {
  return std::make_unique<DumpWriter>(setup);
}

}  // namespace stacksnap
