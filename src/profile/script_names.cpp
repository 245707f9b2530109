#include "profile/script_names.h"

#include <algorithm>

#include "core/text.h"

namespace stacksnap {
namespace {

constexpr size_t kMostKnownScriptFrames = 20'000;

// For each of the script's frames, outermost first: the place among the native frames that it goes
// before.
using Places = std::vector<size_t>;

// Each goes after the native frame in whose part of the stack its record lies.
Places places_by_address(const Script& script, const Walk& walk, const std::vector<size_t>& ends,
                         size_t start) {
  Places places;
  const size_t count = ends.size();
  size_t native = 0;
  for (auto frame = script.frames.rbegin(); frame != script.frames.rend(); ++frame) {
    while (native + 1 < count && frame->record < walk.sps[count - 1 - native]) ++native;
    // Where the walk broke off, the record lies further out.
    places.push_back(native == 0 && walk.verdict != Verdict::Complete ? start : ends[native]);
  }
  return places;
}

// Some interpreters keep no record, but show which frames began a call of the evaluator. A call
// that is just beginning has no frame yet, so they are paired from the outermost, if both reach
// that far.
Places places_by_count(const Script& script, const Walk& walk, const Places& evaluators,
                       size_t start) {
  const long count =
      1 + std::count_if(script.frames.rbegin() + 1, script.frames.rend(),
                        [](const ScriptFrame& frame) { return !frame.shares_evaluator; });
  const auto calls = static_cast<long>(evaluators.size());
  // A fiber's frames lead on into those of its resumer, but its native stack does not.
  const bool is_fiber = count > calls && count < std::ssize(script.frames) && calls > 0;
  const bool from_outermost = walk.verdict == Verdict::Complete && !script.unread && !is_fiber;
  Places places;
  long i = -1;
  for (auto frame = script.frames.rbegin(); frame != script.frames.rend(); ++frame) {
    i += i < 0 || !frame->shares_evaluator ? 1 : 0;
    // A chain that is cut ends in a frame that no evaluator runs.
    const long call = from_outermost ? std::min(i, calls - 1)
                                     : calls - count + std::max<long>(i, script.unread ? 1 : 0);
    places.push_back(call < 0 || call >= calls ? start : evaluators[call]);
  }
  return places;
}

}  // namespace

FrameId unread_mark(Stacks& stacks, const Runtime& runtime) {
  return stacks.intern({.name = runtime.unread_mark(), .kind = FrameKind::Mark});
}

FrameId ScriptNamer::name(Stacks& stacks, const ScriptFrame& frame) {
  const ScriptFunction& function = *frame.function;
  if (known_.size() >= kMostKnownScriptFrames) known_.clear();
  const auto [entry, added] =
      known_.try_emplace(function.serial << 32 | static_cast<uint32_t>(frame.offset));
  if (!added) return entry->second;
  const int line =
      lines_ ? function.line_at(function.line_table, function.first_line, frame.offset) : 0;
  return entry->second = stacks.intern({.name = clean_text(function.name),
                                        .kind = FrameKind::Script,
                                        .file = clean_text(function.file),
                                        .line = line,
                                        .language = function.language});
}

bool ScriptNamer::append_generated(Stacks& stacks, const Runtime& runtime,
                                   const GeneratedCode::Names& names, const WalkedFrame& walked,
                                   std::vector<FrameId>& frames) {
  const size_t start = frames.size();
  for (auto frame = names.frames.rbegin(); frame != names.frames.rend(); ++frame) {
    frames.push_back(name(stacks, *frame));
  }
  if (names.frames.empty() && names.stub.empty()) {
    const FrameId mark = unread_mark(stacks, runtime);
    if (frames.empty() || frames.back() != mark) frames.push_back(mark);
    return false;
  }
  if (names.frames.empty()) {
    frames.push_back(stacks.intern({.name = clean_text(names.stub), .kind = FrameKind::Jit}));
  }
  for (size_t i = start; walked.unproven && i < frames.size(); ++i) {
    Frame doubted = stacks.frame(frames[i]);
    doubted.unproven = true;
    frames[i] = stacks.intern(doubted);
  }
  return true;
}

const Runtime* ScriptNamer::merge(Stacks& stacks, const Script& script, const Walk& walk,
                                  const std::vector<size_t>& ends, std::vector<FrameId>& frames) {
  const size_t start = walk.verdict == Verdict::Complete ? 0 : 1;  // after [incomplete]
  const bool by_address = !script.frames.empty() && script.frames.back().record != 0;
  const Runtime* runtime = script.runtime;
  Places evaluators;
  for (size_t i = 0, at = start; !by_address && i < ends.size(); at = ends[i++]) {
    const FrameTraits& traits = stacks.frame(frames[at]).traits;
    if (traits.meaning != Meaning::Evaluator || !traits.runtime->is_interpreter) continue;
    if (runtime == nullptr) runtime = traits.runtime;
    if (traits.runtime != runtime) continue;
    // One call may go through several of its functions.
    if (!evaluators.empty() && evaluators.back() == at &&
        stacks.frame(frames[at]).name != stacks.frame(frames[ends[i - 1] - 1]).name)
      evaluators.pop_back();
    evaluators.push_back(ends[i]);
  }
  const auto unread = [&] { return unread_mark(stacks, *runtime); };
  if (script.frames.empty()) {
    if (evaluators.empty() && !script.unread) return nullptr;
    const size_t place = evaluators.empty() ? start : evaluators.back();
    frames.insert(frames.begin() + static_cast<long>(place), unread());
    return runtime;
  }

  const Places places = by_address ? places_by_address(script, walk, ends, start)
                                   : places_by_count(script, walk, evaluators, start);
  std::vector<FrameId> merged;
  merged.reserve(frames.size() + places.size());
  size_t native = 0;
  for (size_t i = 0; i < places.size(); ++i) {
    while (native < places[i]) merged.push_back(frames[native++]);
    if (i == 0 && script.unread) merged.push_back(unread());
    merged.push_back(name(stacks, script.frames[places.size() - 1 - i]));
  }
  merged.insert(merged.end(), frames.begin() + static_cast<long>(native), frames.end());
  frames = std::move(merged);
  return script.unread ? runtime : nullptr;
}

}  // namespace stacksnap
