#include "sampler/capturer.h"

#include "waits/clues.h"
#include "waits/kernel_frames.h"

namespace stacksnap {
namespace {

using Outcome = StackCopier::Outcome;

constexpr Duration kLongestUnchecked = std::chrono::milliseconds(100);
constexpr Duration kCoolingTime = std::chrono::milliseconds(1);

// Enough for the innermost frames, however full the queue is.
constexpr size_t kLeastBudget = 256;

}  // namespace

Outcome Capturer::copy(const Subject& subject) {
  Thread& thread = subject.thread;
  Process& process = thread.process;
  const auto attempt = [&] {
    const size_t budget = std::max(subject.budget, kLeastBudget);
    return copier_.copy({thread, extent(thread), budget}, subject.registers);
  };
  const Outcome outcome = attempt();
  const bool is_suspect = outcome == Outcome::Unreadable || process.loaded->is_unfinished();
  if (!is_suspect || !process.has_new_program(thread)) return outcome;
  // It ran exec just before we came.
  process.loaded = std::make_unique<Program>(process.pid, thread.tid());
  process.threads_unsure = true;
  extent(thread) = {};
  return attempt();
}

void Capturer::warm_up(Thread& thread) {
  ThreadStack& stack = stacks_[thread];
  if (stack.sp == 0) return;
  if (Clock::now() - activities_[thread].looked_at() < kCoolingTime) return;
  if (stack.extent.expected() > kSmallCopy) return;
  // It fails, since the thread is not stopped, but it goes most of the way.
  ptrace::registers(thread.tid());
  Registers registers;
  registers.set(arch::kSp, stack.sp);
  copier_.copy({thread, stack.extent, kSmallCopy}, registers);
}

void Capturer::identify(Thread& thread, Snapshot& snapshot, bool read, bool held) {
  Process& process = thread.process;
  const Program& program = process.program(thread.tid());
  Names& names = names_[process];
  const bool is_new = std::exchange(names.program, program.serial()) != program.serial();
  if (is_new || (read && names.read_in != round_)) {
    names.read_in = round_;
    std::string name(process.comm_file.read(process.pid, process.pid).value_or(names.process));
    if (name.ends_with('\n')) name.pop_back();
    const bool with_command = plan_.commands && !program.memory_is_locked();
    std::string command = with_command ? read_command(thread.tid()) : "";
    // If it has run on into an exec, these are not the names that go with the copy.
    if ((name != names.process || command != names.command) &&
        (held || names.process.empty() || program.memory().current())) {
      names.process = std::move(name);
      names.command = std::move(command);
      for (const auto& each : process.threads) activities_[*each].expire();
    }
  }
  snapshot.identity = {process.pid,   thread.tid(),  thread.serial,        names.process,
                       names.command, thread.name(), thread.runtime_name()};
}

Identity Capturer::identity_of(const Process& process) {
  const Names& names = names_[process];
  return {process.pid, 0, process.serial, names.process, names.command};
}

std::unique_ptr<Capture> Capturer::begin(const Subject& subject) {
  auto capture = std::make_unique<Capture>();
  capture->snapshot.sight = subject.sight;
  capture->snapshot.registers = subject.registers;
  copier_.fill(capture->snapshot);
  return capture;
}

void Capturer::describe(const Subject& subject, Capture& capture, bool same_place, bool held) {
  Thread& thread = subject.thread;
  Program& program = thread.process.program(thread.tid());
  // A thread that is back where it was says nothing new of its process, so that is looked at
  // seldom.
  Time& checked_at = names_[thread.process].checked_at;
  same_place = same_place && Clock::now() - checked_at < kLongestUnchecked;
  if (!same_place) checked_at = Clock::now();

  Snapshot& snapshot = capture.snapshot;
  const bool was_scripted = readers_.is_scripted(thread.process);
  const uint64_t faults = thread.take_process_faults();
  const bool settles =
      subject.sight == Sight::Peeked && !same_place && activities_[thread].has_ever_run();
  program.code().find_space(thread.tid(), capture, {round_, held, same_place, settles, faults});
  // Its runtime may only just have been found.
  if (!was_scripted && held) readers_.read_still(thread, snapshot);
  if (!snapshot.space && !capture.late_space) snapshot.sight = Sight::Unreadable;
  identify(thread, snapshot, !same_place || plan_.commands, held);
  if (subject.state == State::Running || snapshot.sight == Sight::Unreadable) return;

  if (plan_.kernel) snapshot.kernel_frames = read_kernel_frames(thread.process.pid, thread.tid());
  if (!plan_.waits) return;
  if (auto clues = gather_clues({thread.process.pid, thread.tid(), subject.state, subject.asleep_in,
                                 subject.registers.pc, program.shared_memory()})) {
    readers_.add_clue(thread, snapshot, *clues);
    // A lock changes hands while its waiter sleeps on.
    if (plan_.deadlocks && clues->may_have_holder()) capture.reusable = false;
    capture.clues = std::make_shared<const WaitClues>(std::move(*clues));
  }
}

std::unique_ptr<Capture> Capturer::capture(const Subject& subject,
                                           const std::function<bool()>& release) {
  const Outcome outcome = copy(subject);
  if (outcome == Outcome::OverBudget && subject.may_postpone) {
    release();
    return nullptr;
  }
  ThreadStack& stack = stacks_[subject.thread];
  const Address sp = subject.registers.get(arch::kSp).value_or(0);
  const bool same_place = sp == stack.sp && subject.registers.pc == stack.pc;
  std::tie(stack.sp, stack.pc) = std::pair(sp, subject.registers.pc);

  if (outcome == Outcome::Unreadable) {
    return release() ? unseen(subject.thread, Sight::Unreadable) : nullptr;
  }

  // The copy and the script are all that a thread has to stand still for, unless the rest could
  // change too.
  std::unique_ptr<Capture> capture;
  if (readers_.is_scripted(subject.thread.process)) {
    capture = begin(subject);
    readers_.read_still(subject.thread, capture->snapshot);
  }
  const bool has_wait = subject.state != State::Running && (plan_.waits || plan_.kernel);
  const CodeMap& code = subject.thread.process.loaded->code();
  const bool hold =
      code.unloads_code() ||
      (!subject.wakes_often && (subject.may_exec || has_wait || code.changes_quickly()));
  if (!hold && !release()) return nullptr;
  if (!capture) capture = begin(subject);
  Snapshot& snapshot = capture->snapshot;
  describe(subject, *capture, same_place, hold);
  // Neither a sleeper nor a thread that is exiting feels the time that this takes.
  const bool still_held = hold && (subject.sight == Sight::Peeked || !subject.thread.alive());
  if (hold && !still_held && !release()) return nullptr;
  const bool whole = readers_.read_rest(subject.thread, snapshot, still_held);
  capture->reusable = capture->reusable && whole && outcome != Outcome::OverBudget;
  return !still_held || release() ? std::move(capture) : nullptr;
}

bool Capturer::complete(Thread& thread, Capture& capture, bool unchanged) {
  Snapshot& snapshot = capture.snapshot;
  Program& program = thread.process.program(thread.tid());
  if (program.memory_is_locked()) return false;
  const auto space = program.code().space();
  if (unchanged && !plan_.commands && space && space->find(snapshot.registers.pc) != nullptr) {
    snapshot.space = space;
    identify(thread, snapshot, false, false);
  } else {
    describe({thread, Sight::Perf, snapshot.registers}, capture, false, false);
    if (std::exchange(snapshot.sight, Sight::Perf) == Sight::Unreadable) return false;
  }
  readers_.read_running(thread, snapshot);
  readers_.read_rest(thread, snapshot, false);
  return true;
}

std::unique_ptr<Capture> Capturer::unseen(Thread& thread, Sight why) {
  auto capture = std::make_unique<Capture>();
  capture->snapshot.sight = thread.in_kernel() ? Sight::InKernel : why;
  identify(thread, capture->snapshot, true, true);
  return capture;
}

}  // namespace stacksnap
