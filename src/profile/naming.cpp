#include "profile/naming.h"

#include <algorithm>
#include <utility>

#include "core/text.h"
#include "profile/app_view.h"
#include "profile/frame_text.h"
#include "profile/wait_names.h"

namespace stacksnap {
namespace {

constexpr size_t kMostKnown = 20'000;

Frame mark(std::string name) { return {.name = std::move(name), .kind = FrameKind::Mark}; }

Identity cleaned(const Identity& who) {
  return {who.pid,
          who.tid,
          who.serial,
          clean_text(who.process),
          clean_text(who.command),
          clean_text(who.thread),
          clean_text(who.runtime_name),
          who.prefers_runtime_name};
}

std::string root_name(Root root, const SampleOrigin& origin, const NamingOptions& options) {
  const Identity& who = origin.identity;
  switch (root) {
    case Root::Process:
      return who.process;
    case Root::Command:
      return who.command.empty() ? who.process : who.command;
    case Root::ProcessId:
      return "pid-" + std::to_string(who.pid);
    case Root::Thread:
      return who.best_name();
    case Root::Pool:
      return options.pool_name(who.best_name());
    case Root::ThreadId:
      return "tid-" + std::to_string(who.tid);
    case Root::State:
      break;
  }
  return std::string(state_name(origin.state));
}

}  // namespace

Namer::Namer(NamingOptions options, Modules& modules)
    : options_(std::move(options)), modules_(modules) {}

// `caller` is the frame that was appended last, or has no address.
void Namer::append(Stacks& stacks, const AddressSpace& space, const WalkedFrame& frame,
                   const WalkedFrame& caller, std::vector<FrameId>& frames) {
  const size_t start = frames.size();
  append_as(stacks, space, {space.serial, frame}, frames);
  if (!stacks.frame(frames[start]).shared) return;
  frames.resize(start);
  const auto outer = std::find_if(frames.rbegin(), frames.rend(), [&](FrameId id) {
    return stacks.frame(id).kind != FrameKind::Inlined;
  });
  std::pair<FrameId, Address> call{};
  if (outer != frames.rend() && caller.address.is_return && !caller.unproven &&
      !stacks.frame(*outer).shared) {
    call = {*outer, caller.address.value};
  }
  append_as(stacks, space, {space.serial, frame, call}, frames);
}

void Namer::append_as(Stacks& stacks, const AddressSpace& space, const Key& key,
                      std::vector<FrameId>& frames) {
  if (const auto known = known_.find(key); known != known_.end()) {
    frames.insert(frames.end(), known->second.begin(), known->second.end());
    return;
  }
  const WalkedFrame& frame = key.frame;
  std::string called;
  if (key.caller && key.caller->second != 0) {
    called =
        modules_.callee_before(space, key.caller->second, stacks.frame(key.caller->first).name);
  }
  std::vector<Frame> named =
      modules_.frames_at(space, frame.address, key.caller ? &called : nullptr);
  std::vector<FrameId> ids;
  for (auto inner = named.rbegin(); inner != named.rend(); ++inner) {
    inner->unproven = frame.unproven;
    // Every C library calls it so, and stripping takes the name away.
    if (frame.is_signal_return && inner->is_nameless()) inner->name = "__restore_rt";
    if (!options_.addresses) inner->address.reset();
    ids.push_back(stacks.intern(*inner));
  }
  frames.insert(frames.end(), ids.begin(), ids.end());
  // Code in no file can get a name, or another one, at any time.
  if (!named.back().module) return;
  if (known_.size() >= kMostKnown) known_.clear();
  known_.emplace(key, std::move(ids));
}

void Namer::name(Stacks& stacks, const Snapshot& snapshot, const Walk& walk, State state,
                 Named& named) {
  const bool seen = !walk.frames.empty();
  named.origin = {.identity = cleaned(snapshot.identity),
                  .ended_call = snapshot.ended_call,
                  .request = snapshot.script ? clean_text(snapshot.script->request) : "",
                  .complete = seen && walk.verdict == Verdict::Complete,
                  .has_script = snapshot.script || snapshot.generated};

  std::vector<FrameId>& frames = named.frames;
  frames.clear();
  if (snapshot.sight == Sight::Running) {
    frames.push_back(stacks.intern(mark("[running]")));
  } else if (snapshot.sight == Sight::InKernel) {
    frames.push_back(stacks.intern(mark("[kernel]")));
  } else if (!named.origin.complete) {
    frames.push_back(stacks.intern(mark("[incomplete]")));
    if (!seen) frames.push_back(stacks.intern({.name = "[unknown]"}));
  }
  std::vector<size_t> ends;
  named.unread = {};
  for (auto frame = walk.frames.rbegin(); frame != walk.frames.rend(); ++frame) {
    const AddressSpace& space = *snapshot.space;
    const bool is_generated =
        snapshot.generated && snapshot.generated->contains(frame->address.value) &&
        !(options_.perf_map_first && modules_.jit_function(space, frame->address.inside()));
    const auto names =
        is_generated ? snapshot.generated->name(*frame) : GeneratedCode::Names{.is_native = true};
    if (names.is_native) {
      append(stacks, space, *frame, frame == walk.frames.rbegin() ? WalkedFrame{} : frame[-1],
             frames);
    } else if (!scripts_.append_generated(stacks, snapshot.generated->runtime(), names, *frame,
                                          frames)) {
      named.unread = &snapshot.generated->runtime();
    }
    if (snapshot.script) ends.push_back(frames.size());
  }
  if (seen && snapshot.script) {
    const Runtime* unread = scripts_.merge(stacks, *snapshot.script, walk, ends, frames);
    if (unread != nullptr) named.unread = unread;
  }
  note_evaluators(stacks, snapshot, frames);
  named.origin.is_runtimes_own =
      snapshot.runtime != nullptr && named.origin.complete && is_runtimes_own(stacks, frames);

  const size_t awake = frames.size();
  if (snapshot.wait) {
    // The lock's own frames are the innermost few.
    constexpr size_t kInnermost = 16;
    std::vector<Frame> inner;
    for (auto id = frames.rbegin(); id != frames.rend() && inner.size() < kInnermost; ++id) {
      inner.push_back(stacks.frame(*id));
    }
    named.origin.wait = name_wait(*snapshot.wait, snapshot, inner, modules_);
  }
  for (auto name = snapshot.kernel_frames.rbegin(); name != snapshot.kernel_frames.rend(); ++name) {
    frames.push_back(stacks.intern({.name = clean_text(*name), .kind = FrameKind::Kernel}));
  }
  if (options_.why && named.origin.wait) {
    frames.push_back(stacks.intern(mark(why_frame(*named.origin.wait))));
  }
  named.asleep_frames = state == State::Running ? 0 : frames.size() - awake;
  restate(stacks, state, named);
}

void Namer::note_evaluators(const Stacks& stacks, const Snapshot& snapshot,
                            std::span<const FrameId> frames) {
  const Runtime* last = nullptr;
  for (const FrameId id : frames) {
    const auto [role, meaning, runtime] = stacks.frame(id).traits;
    if (meaning != Meaning::Evaluator || std::exchange(last, runtime) == runtime) continue;
    const bool is_read = runtime->make_reader != nullptr &&
                         (snapshot.runtime != nullptr || snapshot.script || !options_.scripts);
    hidden_[runtime] += is_read ? -1 : 1;
  }
}

std::vector<std::string> Namer::hidden_runtimes() const {
  std::vector<std::string> lines;
  for (const auto& [runtime, lead] : hidden_) {
    if (lead > 0 && !runtime->hidden.empty()) lines.emplace_back(runtime->hidden);
  }
  return lines;
}

void Namer::name_tasks(Stacks& stacks, const Identity& process, const AddressSpace& space,
                       const Runtime& runtime, const TaskGroup& group, Named& named) {
  named = {.origin = {.identity = cleaned(process), .complete = group.complete, .has_script = true},
           .frames = {stacks.intern({.name = "[task]", .kind = FrameKind::Root})}};
  SampleOrigin& origin = named.origin;
  std::vector<FrameId>& frames = named.frames;
  origin.identity.thread = "[task]";
  TaskFacts& facts = origin.task.emplace(TaskFacts{.runtime = &runtime,
                                                   .waited = group.waited,
                                                   .since = group.since,
                                                   .may_hold = group.may_hold});
  if (!group.complete) {
    frames.push_back(stacks.intern(mark(group.state == "running" ? "[running]" : "[incomplete]")));
  }
  if (group.script.unread) frames.push_back(unread_mark(stacks, runtime));
  for (auto frame = group.script.frames.rbegin(); frame != group.script.frames.rend(); ++frame) {
    frames.push_back(scripts_.name(stacks, *frame));
  }
  for (auto frame = group.frames.rbegin(); frame != group.frames.rend(); ++frame) {
    append(stacks, space, {*frame}, {}, frames);
  }
  origin.is_runtimes_own = group.complete && is_runtimes_own(stacks, std::span(frames).subspan(1));
  if (group.creator != 0) {
    const Frame creator = modules_.frames_at(space, {group.creator, true}).front();
    // The main one is started by the runtime's entry.
    if (creator.module && traits_of(creator).role != Role::ThreadStart)
      facts.creator = frame_label(creator, true);
  }
  if (!group.state.empty()) {
    Wait& wait = origin.wait.emplace(group.on_descriptor.value_or(Wait{.identity = group.lock}));
    wait.call = clean_text(group.state);
    wait.kind = group.runs ? CallKind::Runnable : CallKind::Task;
    if (options_.why) frames.push_back(stacks.intern(mark(why_frame(*origin.wait))));
  }
  restate(stacks, State::Sleeping, named);
}

void Namer::restate(Stacks& stacks, State state, Named& named) const {
  named.origin.state = state;
  if (state == State::Running) {
    named.origin.wait.reset();
    named.frames.resize(named.frames.size() - std::exchange(named.asleep_frames, 0));
  }
  named.stack = kEmptyStack;
  for (const Root root : options_.roots) {
    const bool of_thread = root == Root::Thread || root == Root::ThreadId || root == Root::Pool;
    if (named.origin.task && of_thread) continue;
    const Frame frame{.name = root_name(root, named.origin, options_), .kind = FrameKind::Root};
    named.stack = stacks.push(named.stack, stacks.intern(frame));
  }
  for (const FrameId frame : named.frames) named.stack = stacks.push(named.stack, frame);
}

}  // namespace stacksnap
