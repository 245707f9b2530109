#include "trace/tracer.h"

#include <unistd.h>

#include <algorithm>

#include "core/error.h"
#include "trace/targets.h"

namespace stacksnap {
namespace {

using namespace std::chrono_literals;

// A thread that has not run for this long is looked at last, or not at all (IdleProof).
constexpr Duration kIdleAfter = 2s;

// Waking from a sleep can take about this long, which would cost rounds at the highest rates.
constexpr Duration kShortestSleep = 60us;

// At the end, how long a stop that was asked for may still take.
constexpr Duration kLastStop = 2s;
constexpr Duration kLastStopInHaste = 300ms;

// Whatever the rate, the target gets at least half of its own time, and others some of our CPU.
// Only after the briefest rounds is it as little as that, for the sake of the highest rates.
Time rested_at(Time began, Duration disturbed) {
  const Time now = Clock::now();
  const Duration took = now - began;
  if (took < 200us) return std::max(began + 2 * disturbed, now + took / 4);
  return now + std::min<Duration>(2 * disturbed + took / 2, 1s);
}

uint64_t ticks_since_boot() {
  timespec now{};
  clock_gettime(CLOCK_BOOTTIME, &now);
  const long per_second = sysconf(_SC_CLK_TCK);
  return now.tv_sec * per_second + now.tv_nsec * per_second / 1'000'000'000;
}

}  // namespace

Tracer::Tracer(const Plan& plan, Channel& channel, Command* command)
    : plan_(plan),
      channel_(channel),
      command_(command),
      roster_(counts_),
      recorder_(plan, roster_, channel, counts_),
      stops_(roster_, recorder_, counts_, command != nullptr ? command->pid() : 0),
      attacher_(plan, roster_, recorder_, stops_) {}

void Tracer::attach_targets() {
  if (command_ != nullptr) {
    const Process& process = attacher_.attach(command_->pid(), true);
    command_->release();
    if (!process.launching) command_->start_error();
    while (process.launching && !stops_.command_exited() && !interrupted_) {
      stops_.wait(Clock::now() + 1s);
    }
    return;
  }

  counts_.left_children = !plan_.tree && plan_.pids.size() == 1 && has_descendants(plan_.pids[0]);
  std::vector<std::string> failures;
  for (const Tid id : plan_.pids) {
    try {
      const Pid pid = resolve_target(id);
      if (roster_.find_process(pid) == nullptr) attacher_.attach(pid);
    } catch (const Error& error) {
      failures.emplace_back(error.what());
      roster_.sweep(Time());
    }
  }
  for (size_t i = 0; i < failures.size(); ++i) {
    if (roster_.empty() && i + 1 == failures.size()) throw Error(failures[i]);
    recorder_.note(failures[i]);
  }
  if (plan_.tree) attacher_.attach_descendants(0);
}

void Tracer::attach_again() {
  const TraceCounts before = counts_;
  for (const auto& [pid, started] : std::exchange(left_, {})) {
    if (has_ended(pid) || read_stat(pid, pid).value_or(Stat()).started != started) continue;
    try {
      attacher_.attach(resolve_target(pid));
    } catch (const Error& error) {
      recorder_.note(error.what());
    }
  }
  counts_.processes = before.processes;
  counts_.threads = before.threads;
  if (plan_.attachment == Attachment::Stay) attacher_.attach_descendants(left_at_);
}

bool Tracer::targets_gone() {
  if (command_ != nullptr) return stops_.command_exited();
  if (roster_.thread_count() == 0) attacher_.refresh(0);
  return roster_.empty();
}

// Returns false if the run is to end first.
bool Tracer::wait_until(Time deadline) {
  while (!interrupted_ && !targets_gone()) {
    const Time now = Clock::now();
    if (now >= deadline) return true;
    if (roster_.needs_sweep()) roster_.sweep(Time());
    // No event tells of the end of a process that we do not hold.
    const Time next = std::min(deadline, now + 250ms);
    stops_.wait(next);
    if (next < deadline && Clock::now() >= next) attacher_.drop_dead();
    recorder_.send();
  }
  return false;
}

Time Tracer::ends_at() const { return plan_.duration ? started_ + *plan_.duration : Time::max(); }

// Returns whether the run is over.
bool Tracer::sample(Rounds& rounds) {
  Schedule& schedule = *schedule_;
  Time rested;
  Duration late{};
  while (counts_.rounds != plan_.rounds) {
    const Time meant = std::min(std::max(schedule.due(), rested), ends_at());
    if (meant - Clock::now() < kShortestSleep && rounds.may_spin()) {
      while (Clock::now() < meant) stops_.serve();
    }
    if (!wait_until(meant)) return !interrupted_;
    const Time began = Clock::now();
    late = std::max(late, began - meant);
    // A run begins with its first round, which therefore cannot be late.
    if (counts_.rounds == 0 && counts_.missed() == 0 && command_ == nullptr) {
      started_ = began;
      schedule.restart(began);
      schedule.begin_at_once();
    }
    const Time end = ends_at();
    counts_.missed_late += schedule.skip_to(std::min(began, end));
    if (schedule.due() >= end || began >= std::max(end, schedule.due() + schedule.period())) break;
    if (schedule.due() > began) continue;
    schedule.advance();
    if (channel_.full()) {
      ++counts_.missed_backlog;
      continue;
    }

    recorder_.take_hints();
    attacher_.refresh(++counts_.rounds);
    counts_.elapsed = began - started_;
    const Duration disturbed =
        rounds.take({counts_.rounds, std::chrono::system_clock::now().time_since_epoch()},
                    std::exchange(late, {}));
    roster_.sweep(began - kIdleAfter);
    stops_.serve();
    // The first round opens each thread's files and reads every stack. It is part of attaching,
    // so it costs the second no slot.
    if (counts_.rounds == 1 && counts_.missed() == 0 && Clock::now() > schedule.due()) {
      started_ = Clock::now() - schedule.period();
      schedule.restart(started_);
      continue;
    }
    rested = rested_at(began, disturbed);
  }
  if (plan_.duration && counts_.rounds != plan_.rounds) wait_until(ends_at());
  return true;
}

// A stop that is under way must be served too, or the EINTR that it caused would get through.
void Tracer::collect_owed(Rounds& rounds) {
  const Time started = Clock::now();
  while (true) {
    for (const Hint& hint : recorder_.take_hints()) {
      Thread* thread = roster_.find(hint.tid);
      if (thread != nullptr) rounds.retake(*thread, hint.round);
      counts_.lost_exited += thread == nullptr || !thread->sampled() ? 1 : 0;
    }
    const bool owed = rounds.settle_owed();
    recorder_.send();
    const Duration waited = Clock::now() - started;
    if (interrupted_ && waited > kLastStopInHaste) break;
    if (!recorder_.awaits_hints() && (!owed || waited > kLastStop)) break;
    stops_.wait(Clock::now() + 500us);
    // The command's exit stays reported, and hides the events behind it.
    if (stops_.command_exited()) stops_.wait_for(std::vector(roster_.active()), Time());
  }
}

void Tracer::leave() {
  left_at_ = ticks_since_boot();
  for (const auto& process : roster_.processes()) {
    const auto stat = read_stat(process->pid, process->pid);
    if (stat) left_.emplace_back(process->pid, stat->started);
    for (const auto& thread : process->threads) {
      counts_.lost_never_stopped += thread->life.settle().size();
    }
  }
  roster_.clear();
  recorder_.send();
}

bool Tracer::run() {
  attaching_ = true;
  if (schedule_) {
    attach_again();
    counts_.missed_suspended += schedule_->skip_to(Clock::now());
  } else {
    attach_targets();
    started_ = Clock::now();
    schedule_.emplace(plan_.frequency, started_, started_.time_since_epoch().count());
    if (command_ == nullptr) schedule_->begin_at_once();
  }
  attaching_ = false;

  Rounds rounds(plan_, roster_, recorder_, stops_, counts_);
  const bool over = sample(rounds);
  counts_.elapsed = Clock::now() - started_;
  collect_owed(rounds);
  leave();
  interrupted_ = false;
  return over;
}

void Tracer::unblock() {
  const auto [pid, tid] = stops_.seizing();
  if (tid != std::exchange(last_seen_seizing_, tid) || tid == 0) return;
  // The exec takes care of the leader itself.
  for (const Tid sibling : list_ids(proc_path(pid, "task"))) {
    if (sibling != pid && has_exited(sibling)) reap(sibling);
  }
}

}  // namespace stacksnap
