#include "trace/recorder.h"

#include "arch/machine.h"

namespace stacksnap {
namespace {

constexpr Duration kLongestUnchecked = std::chrono::milliseconds(100);
constexpr Duration kCoolingTime = std::chrono::milliseconds(1);

}  // namespace

Recorder::Recorder(const Plan& plan, Roster& roster, Channel& channel, TraceCounts& counts)
    : plan_(plan), roster_(roster), channel_(channel), counts_(counts), waits_(plan.deadlocks) {}

void Recorder::begin_round(Round round) {
  round_ = round.number;
  in_round_ = true;
  if (plan_.waits) waits_.begin_round();
}

void Recorder::end_round() {
  if (!waiters_.empty()) waits_.mark_deadlocks(waiters_);
  waiters_.clear();
  in_round_ = false;
  urgent_ = urgent_ || plan_.prompt;
  send();
}

bool Recorder::copy(Thread& thread, const Registers& registers) {
  Process& process = *thread.process;
  const Address sp = registers.get(arch::kSp).value_or(0);
  familiar_ = sp == thread.sp && registers.pc == thread.pc;
  thread.sp = sp;
  thread.pc = registers.pc;
  const auto attempt = [&] {
    Program& program = process.program(thread.tid);
    if (!copier_.copy(program, process.pid, thread.tid, thread.extent, sp, thread.watched())) {
      return false;
    }
    const auto fp = program.is_go() ? registers.get(arch::kFp) : std::nullopt;
    if (fp) copier_.follow_switch(program, thread.tid, thread.extent, *fp);
    return true;
  };
  copied_ = registers;
  if (attempt()) return true;
  if (process.loaded->memory().current()) return false;

  // It ran exec while we were not attached.
  process.loaded.reset();
  process.named_round = 0;
  process.relist = true;
  thread.extent = {};
  return attempt();
}

void Recorder::warm_up(Thread& thread) {
  const Process& process = *thread.process;
  if (thread.sp == 0 || !process.loaded || process.attachment == Attachment::Never) return;
  if (Clock::now() - thread.looked_at < kCoolingTime) return;
  // It fails, since the thread is not stopped, but it goes most of the way.
  ptrace::registers(thread.tid);
  copier_.copy(*process.loaded, process.pid, thread.tid, thread.extent, thread.sp,
               thread.watched());
}

// A thread that is back where it was says nothing new of its process, so that is looked at seldom.
bool Recorder::may_skip_checks(Process& process) const {
  const Time now = Clock::now();
  const bool fresh = process.named_round != 0 && now - process.checked_at < kLongestUnchecked;
  if (familiar_ && fresh) return true;
  process.checked_at = now;
  return false;
}

void Recorder::read_names(Process& process, Tid tid, bool held) {
  if (std::exchange(process.named_round, round_) == round_) return;
  auto comm = process.comm_file.read(process.pid, process.pid);
  if (!comm) return;
  if (comm->ends_with('\n')) comm->remove_suffix(1);
  std::string name(*comm);
  std::string command = plan_.commands ? read_command(tid) : "";
  if (name == process.name && command == process.command) return;
  // If it has run on into an exec, these are not the names that go with the copy.
  if (!held && !process.name.empty() && !process.program(tid).memory().current()) return;

  process.name = std::move(name);
  process.command = std::move(command);
  for (const auto& thread : process.threads) roster_.unsettle(*thread);
}

std::unique_ptr<Snapshot> Recorder::develop(Thread& thread, Sight sight, bool held) {
  Process& process = *thread.process;
  auto snapshot = std::make_unique<Snapshot>();
  snapshot->sight = sight;
  const bool seen = sight == Sight::Stopped || sight == Sight::Peeked;
  const bool familiar = seen && may_skip_checks(process);
  if (seen) {
    snapshot->registers = copied_;
    copier_.fill(*snapshot);
    snapshot->space =
        process.program(thread.tid).space_for(thread.tid, *snapshot, {round_, held, familiar});
    if (!snapshot->space) snapshot->sight = Sight::Unreadable;
  }
  if (!familiar || plan_.commands) read_names(process, thread.tid, held);
  snapshot->identity = {process.pid,  thread.tid,      thread.serial,
                        process.name, process.command, thread.name};
  return snapshot;
}

void Recorder::add_wait(Thread& thread, const std::optional<Call>& call, Snapshot& snapshot) {
  if (thread.state == State::Running || !snapshot.space) return;
  const Pid pid = thread.process->pid;
  if (plan_.kernel) snapshot.kernel_frames = read_kernel_frames(pid, thread.tid);
  if (plan_.waits) snapshot.wait = waits_.read({pid, thread.tid, thread.state, call, &snapshot});
}

void Recorder::record(Thread& thread, std::unique_ptr<Snapshot> snapshot,
                      std::span<const Round> rounds, Duration pause) {
  if (rounds.empty() || !wanted(thread.state)) {
    thread.settled.reset();  // the worker does not get this snapshot
    return;
  }
  if (snapshot->wait && snapshot->wait->unsettled) thread.settled.reset();
  if (plan_.deadlocks && snapshot->wait && snapshot->wait->holder != 0) {
    const Sleeper sleeper{thread.process->pid, thread.tid, thread.state, thread.asleep_in,
                          snapshot.get()};
    if (in_round_) waiters_.push_back({sleeper, &*snapshot->wait});
  }
  // A short copy needs its hint soon, and a new module may have to be read from the live process.
  const uint64_t space = snapshot->space ? snapshot->space->serial : 0;
  urgent_ = urgent_ || (snapshot->partial && thread.extent.top == 0) || space > newest_space_;
  newest_space_ = std::max(newest_space_, space);

  const bool provisional =
      plan_.retake && snapshot->partial && rounds.size() == 1 && thread.extent.can_grow();
  provisional_ += provisional ? 1 : 0;
  sightings_.push_back(
      {thread.slot, thread.state, provisional, rounds.front(), pause, std::move(snapshot)});
  for (const Round& round : rounds.subspan(1)) reuse(thread, round);

  // The first round of a large process need not be in memory all at once.
  constexpr size_t kBatch = 128;
  if (++unsent_snapshots_ >= kBatch) send();
}

void Recorder::record_unseen(Thread& thread, Sight why, std::span<const Round> rounds) {
  thread.settled.reset();
  record(thread, develop(thread, thread.in_kernel ? Sight::InKernel : why, true), rounds);
}

void Recorder::send() {
  // Their waits are still to be searched for deadlocks.
  if (!waiters_.empty()) return;
  channel_.send(sightings_, counts_, std::exchange(urgent_, false));
  unsent_snapshots_ = 0;
}

std::vector<Hint> Recorder::take_hints() {
  std::vector<Hint> again;
  for (const Hint& hint : channel_.take_hints()) {
    provisional_ -= hint.provisional ? 1 : 0;
    if (hint.provisional && hint.cut) again.push_back(hint);
    Thread* thread = roster_.find(hint.tid);
    if (thread == nullptr) continue;
    thread->extent.learn(hint);
    if (hint.cut && (hint.provisional || thread->extent.can_grow())) roster_.unsettle(*thread);
  }
  return again;
}

void Recorder::note(std::string text) {
  constexpr size_t kMostNotes = 100;
  if (noted_.size() < kMostNotes && noted_.insert(text).second) channel_.note(std::move(text));
}

}  // namespace stacksnap
