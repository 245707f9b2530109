#include "formats/dump.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <unordered_map>
#include <utility>

#include "findings/findings.h"
#include "formats/dump_blocks.h"
#include "formats/dump_tasks.h"
#include "formats/finding_text.h"
#include "formats/thread_frames.h"

namespace stacksnap {
namespace {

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
  Interest place;  // that of a thread which others wait for is earlier
  const DumpBlock* block;
  const std::string* stack;
};

// The blocks that belong to just these processes.
struct Section {
  std::set<Pid> processes;
  std::vector<Ranked> blocks;
};

bool wants_colour(const Sink& sink) {
  const char* refusal = std::getenv("NO_COLOR");
  const char* terminal = std::getenv("TERM");
  return sink.terminal() >= 0 && (refusal == nullptr || *refusal == '\0') &&
         (terminal == nullptr || std::string_view(terminal) != "dumb");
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
      const auto in_c_library = [](const Frame* frame) {
        return frame->module && is_c_library(frame->module->name);
      };
      const auto caller = std::ranges::find_if_not(frames, in_c_library);
      if (app_frames_ && sample.origin->wait && caller != frames.begin() && caller != frames.end())
        frames.erase(frames.begin(), caller - 1);
      stack = {&*texts_.insert(stack_text(frames, sample.origin->complete, palette_)).first,
               call_path(stacks_, sample.whole)};
    }
    return stack;
  }

  std::vector<Section> make_sections() const {
    using Rank = std::tuple<Interest, bool, size_t, int64_t, Tid, std::string_view>;
    std::vector<std::pair<Rank, Ranked>> blocks;
    for (const auto& [key, block] : blocks_) {
      const auto& [interest, stack] = key;
      // An idle thread that others wait for is where the trouble lies. Idle groups come last.
      const bool holds = std::ranges::any_of(
          block.threads(), [&](auto& thread) { return holders_.contains(thread.first); });
      const Interest place = holds ? std::min(interest, Interest::Locked) : interest;
      blocks.push_back(
          {{place, !holds, interest == Interest::Idle ? block.threads().size() : 0,
            -static_cast<int64_t>(block.samples()), block.threads().begin()->first, *stack},
           {interest, place, &block, stack}});
    }
    std::sort(blocks.begin(), blocks.end(), [](auto& a, auto& b) { return a.first < b.first; });

    std::vector<Section> sections;
    std::map<std::set<Pid>, size_t> places;
    const auto section_of = [&](const std::set<Pid>& processes) -> Section& {
      const auto [place, is_new] = places.try_emplace(processes, sections.size());
      return is_new ? sections.emplace_back(Section{processes}) : sections[place->second];
    };
    for (const auto& [rank, ranked] : blocks)
      section_of(ranked.block->processes()).blocks.push_back(ranked);
    for (const auto& [pid, process] : processes_) {
      if (!process.tasks.empty()) section_of({pid});
    }
    return sections;
  }

  std::string title_of(const Section& section) const {
    std::set<Tid> threads;
    std::set<const std::string*> stacks;
    for (const Ranked& ranked : section.blocks) {
      for (const auto& [tid, name] : ranked.block->threads()) threads.insert(tid);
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
    for (const auto& [interest, place, block, stack] : section.blocks) {
      // Tasks that have threads at their call say more than the threads that they leave idle.
      if (!tasks.total_text().empty() && place >= Interest::Idle)
        sink_.write(std::exchange(unwritten, {}));
      if (folds && place == Interest::RuntimesOwn) {
        own.insert(block->threads().begin(), block->threads().end());
      } else {
        sink_.write('\n' + block->heading(interest, palette_, rounds_ > 1) + *stack);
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
