#include "findings/comparison.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "core/runtime.h"
#include "core/text.h"
#include "profile/frame_text.h"

namespace stacksnap {
namespace {

constexpr size_t kMostModulesNamed = 3;

const Runtime* language_of(std::string_view file) {
  const auto found = std::ranges::find_if(
      runtimes(), [&](const Runtime* runtime) { return matches_any(file, runtime->sources); });
  return found == runtimes().end() ? nullptr : *found;
}

// The frame as it would come back from folded text, where only its file shows a script.
Frame as_text(const Frame& live) {
  Frame frame = parse_frame(frame_text(live, true));
  frame.unproven = false;
  const size_t open = frame.name.rfind(" (");
  if (frame.file.empty() && open != std::string::npos && frame.name.ends_with(')')) {
    std::string file = frame.name.substr(open + 2, frame.name.size() - open - 3);
    if (language_of(file) != nullptr)
      frame = {.name = frame.name.substr(0, open), .file = std::move(file)};
  }
  frame.language = language_of(frame.file);
  if (frame.language != nullptr) frame.kind = FrameKind::Script;
  return frame;
}

// Of a frame such as "postgres+0x1a2b0"; empty if it has a name.
std::string module_of(const Frame& frame) {
  const size_t plus = frame.name.rfind("+0x");
  const bool nameless = plus != std::string::npos &&
                        parse_number<uint64_t>(std::string_view(frame.name).substr(plus + 1), 16);
  return nameless ? frame.name.substr(0, plus) : "";
}

bool is_script_code(const Frame& frame) {
  return frame.kind == FrameKind::Script ||
         (frame.kind == FrameKind::Jit && frame.traits.role != Role::Machinery);
}

// What one profile is like, as far as that decides how it is matched.
struct Outline {
  Outline(const Stacks& stacks, const Tally& tally) {
    for (const Tally::Entry& entry : tally.entries()) {
      const std::vector<FrameId> ids = stacks.frames(entry.stack);
      bool script = false;
      bool interpreter = false;
      for (const FrameId id : ids) {
        const Frame& frame = stacks.frame(id);
        script = script || is_script_code(frame);
        interpreter = interpreter || frame.traits.meaning == Meaning::Evaluator;
        has_lines = has_lines || frame.line > 0;
        frames[id] += static_cast<double>(entry.counts.all);
      }
      has_interpreter = has_interpreter || (script && interpreter);
      has_scripts = has_scripts || script;
      if (!ids.empty()) roots.insert(ids[0]);
      if (ids.size() > 1) seconds.insert(ids[1]);
    }
  }

  std::unordered_map<FrameId, double> frames;  // with their samples
  std::set<FrameId> roots;
  std::set<FrameId> seconds;
  bool has_lines = false;
  bool has_scripts = false;
  bool has_interpreter = false;
};

// No format that we read has build ids. But where code has moved, each profile has offsets that
// the other lacks, while new work in one build adds them on one side only.
std::map<std::string, bool> whether_moved(const Stacks& stacks, const Outline (&sides)[2]) {
  struct Samples {
    double all[2] = {};
    double unmatched[2] = {};
  };
  std::map<std::string, Samples> modules;
  for (const int side : {0, 1}) {
    for (const auto& [id, samples] : sides[side].frames) {
      const std::string module = module_of(stacks.frame(id));
      if (module.empty()) continue;
      modules[module].all[side] += samples;
      if (!sides[1 - side].frames.contains(id)) modules[module].unmatched[side] += samples;
    }
  }
  std::map<std::string, bool> moved;
  for (const auto& [module, of] : modules) {
    moved[module] = of.unmatched[0] > of.all[0] / 100 && of.unmatched[1] > of.all[1] / 100;
  }
  return moved;
}

std::string moved_note(const std::map<std::string, bool>& moved) {
  std::string names;
  size_t count = 0;
  for (const auto& [module, has_moved] : moved) {
    if (has_moved && count++ < kMostModulesNamed) names += (names.empty() ? "" : ", ") + module;
  }
  if (count == 0) return "";
  if (count > kMostModulesNamed) names += fmt::format(" and {} more", count - kMostModulesNamed);
  return fmt::format(
      "Nameless frames of {} do not match by offset, as in two builds, so they are compared by "
      "module.",
      names);
}

// Two builds often differ in name, and then not one stack would match.
bool is_renamed(const Outline& now, const Outline& base) {
  return now.roots.size() == 1 && base.roots.size() == 1 &&
         !base.frames.contains(*now.roots.begin()) && !now.frames.contains(*base.roots.begin()) &&
         std::ranges::any_of(now.seconds, [&](FrameId id) { return base.seconds.contains(id); });
}

// Folded text does not say what was idle. A stack of it is taken to be as idle as the same stack
// is in the other profile.
void infer_idle(ProfilePair& pair, bool in_base) {
  Counts& total = in_base ? pair.base_total : pair.total;
  for (const Tally::Entry& listed : pair.tally.entries()) {
    Tally::Entry& entry = pair.tally.entry(listed.stack);
    const Counts& known = in_base ? entry.counts : entry.base;
    Counts& counts = in_base ? entry.base : entry.counts;
    if (known.idle == 0) continue;
    const auto idle = static_cast<long double>(counts.all) * known.idle / known.all;
    counts.idle = std::min(static_cast<uint64_t>(idle), counts.waiting());
    total.idle += counts.idle;
  }
  if (total.idle == 0) return;
  pair.notes.push_back(
      fmt::format("{} has only counts, so its stacks are taken as idle where the other's are.",
                  in_base ? "The base" : "The profile"));
}

}  // namespace

void Comparison::forget_stacks() {
  copies_.clear();
  frames_.clear();
}

StackId Comparison::copy(StackId stack) {
  const auto [known, added] = copies_.try_emplace(stack, kEmptyStack);
  if (!added) return known->second;
  for (const FrameId id : source_.frames(stack)) {
    const auto [frame, is_new] = frames_.try_emplace(id);
    if (is_new) frame->second = stacks_.intern(as_text(source_.frame(id)));
    known->second = stacks_.push(known->second, frame->second);
  }
  return known->second;
}

void Comparison::add(const Sample& sample) {
  const int side = sample.in_base ? 1 : 0;
  Sample copied = sample;
  copied.stack = copy(sample.stack);
  sides_[side].add(copied);
  recorded_[side] = recorded_[side] || sample.origin != nullptr;
}

void Comparison::add(const Tally& tally) {
  for (const Tally::Entry& entry : tally.entries()) {
    sides_[0].entry(copy(entry.stack)).counts += entry.counts;
  }
}

ProfilePair Comparison::align(Detail detail) const {
  const Outline outlines[2] = {{stacks_, sides_[0]}, {stacks_, sides_[1]}};
  const auto& [now, base] = outlines;
  const std::map<std::string, bool> moved = whether_moved(stacks_, outlines);
  const bool renamed = is_renamed(now, base);
  const bool keeps_lines = detail == Detail::Frames && lines_ && now.has_lines && base.has_lines;
  const bool scripts_only =
      detail == Detail::Functions
          ? now.has_interpreter || base.has_interpreter
          : now.has_scripts && base.has_scripts && now.has_interpreter != base.has_interpreter;

  ProfilePair pair;
  if (std::string note = moved_note(moved); !note.empty()) pair.notes.push_back(std::move(note));
  if (renamed) {
    pair.notes.push_back(fmt::format("The base's root frame \"{}\" is taken for \"{}\".",
                                     stacks_.frame(*base.roots.begin()).name,
                                     stacks_.frame(*now.roots.begin()).name));
  }
  if (scripts_only) {
    pair.notes.emplace_back("Stacks with a script's frames are compared by those alone.");
  }

  std::vector<FrameId> matched(stacks_.frame_count());
  std::vector<bool> stands_for_module(matched.size());
  for (FrameId id = 0; id < matched.size(); ++id) {
    Frame frame = stacks_.frame(renamed && id == *base.roots.begin() ? *now.roots.begin() : id);
    if (!keeps_lines) frame.line = 0;
    if (!keeps_lines && frame.kind != FrameKind::Script) frame.file.clear();
    if (const auto module = moved.find(module_of(frame)); module != moved.end() && module->second) {
      frame = {.name = '[' + module->first + ']'};
      stands_for_module[id] = true;
    }
    matched[id] = pair.stacks.intern(frame);
  }
  const auto match = [&](StackId stack) {
    const std::vector<FrameId> ids = stacks_.frames(stack);
    const auto scripted = [&](FrameId id) { return is_script_code(stacks_.frame(id)); };
    const bool reduces = scripts_only && std::ranges::any_of(ids, scripted);
    StackId result = kEmptyStack;
    for (const FrameId id : ids) {
      if (result != kEmptyStack) {
        if (reduces && !scripted(id)) continue;
        // Two builds need not inline alike, so a run of nameless frames is one.
        if (stands_for_module[id] && pair.stacks.leaf(result) == matched[id]) continue;
      }
      result = pair.stacks.push(result, matched[id]);
    }
    return result;
  };

  Tally sides[2] = {sides_[0], sides_[1]};
  for (Tally& side : sides) side.find_states(stacks_);
  pair.has_states = sides[0].has_states() && sides[1].has_states();
  for (const int side : {0, 1}) {
    for (Tally::Entry entry : sides[side].entries()) {
      if (!pair.has_states) entry.counts.running = 0;
      Tally::Entry& sum = pair.tally.entry(match(entry.stack));
      (side == 0 ? sum.counts : sum.base) += entry.counts;
      (side == 0 ? pair.total : pair.base_total) += entry.counts;
    }
  }
  if (recorded_[0] != recorded_[1]) infer_idle(pair, recorded_[0]);
  return pair;
}

}  // namespace stacksnap
