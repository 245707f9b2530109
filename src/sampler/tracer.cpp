#include "sampler/tracer.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "core/error.h"
#include "os/kernel.h"
#include "sampler/cpu_clocks.h"
#include "sampler/follower.h"
#include "sampler/rounds.h"
#include "sampler/thread_clocks.h"
#include "stops/attacher.h"
#include "targets/search.h"
#include "targets/selection.h"

namespace stacksnap {
namespace {

using namespace std::chrono_literals;

// At the end, how long the profile waits for a stop that was asked for.
constexpr Duration kLastStop = 2s;
constexpr Duration kLastStopInHaste = 300ms;
// And for a call that is being finished, which is mostly over by then.
constexpr Duration kLastRepair = 50ms;

// Whatever the rate, the target gets at least half of its own time, and others some of our CPU.
// Only after the briefest rounds is it as little as that, for the sake of the highest rates.
Time rested_at(Time began, Duration disturbed, Duration given_way) {
  const Time now = Clock::now();
  const Duration took = now - began;
  if (took < 200us) return std::max(began + 2 * disturbed, now + took / 4);
  return now + std::min<Duration>(2 * disturbed + (took - given_way) / 2 - given_way, 1s);
}

}  // namespace

// Each uses only those above it.
struct Tracer::Parts {
  Tracer& tracer;
  const Plan& plan = tracer.plan_;
  TraceCounts& counts = tracer.counts_;
  Promptness promptness{Duration(static_cast<int64_t>(1e9 / plan.frequency))};
  Warnings warnings{
      [this](std::string text) { tracer.channel_.to_worker().warn(std::move(text)); }};
  Roster roster{counts};
  Stops stops{roster, warnings, counts, tracer.command_ != nullptr ? tracer.command_->pid() : 0};
  Activities activities;
  RuntimeReaders readers{plan, warnings};
  Capturer capturer{plan, activities, readers};
  Recorder recorder{plan, activities, tracer.channel_, counts};
  Sampling sampling{plan,       counts,  roster,   stops,   stops.tracees(),
                    activities, readers, capturer, recorder};
  Dispatcher dispatcher{sampling, promptness};
  Attacher attacher{plan, roster, stops, warnings, [this](Duration spare) {
                      spare > 0ns ? dispatcher.wait(Clock::now() + spare) : dispatcher.give_way();
                    }};
  Backpressure backpressure{
      sampling, dispatcher,
      [this] { return tracer.interrupted_ || (plan.duration && Clock::now() > tracer.ends_at()); }};
  std::shared_ptr<CpuClocks> perf =
      plan.perf ? std::make_shared<CpuClocks>(sampling, attacher) : nullptr;
  ThreadClocks thread_clocks{sampling};
  StackSource& stacks = perf ? static_cast<StackSource&>(*perf) : thread_clocks;
  // Null if no child is followed, and threads are found by listing them.
  std::shared_ptr<BirthSource> births = perf || !plan.follows
                                            ? std::shared_ptr<BirthSource>(perf)
                                            : std::make_shared<Follower>(sampling);
  Rounds rounds{sampling, dispatcher, backpressure, promptness, stacks};
  Search search{plan};
};

Tracer::Tracer(const Plan& plan, Channel& channel, Command* command)
    : plan_(plan), channel_(channel), command_(command) {}

Tracer::~Tracer() = default;

void Tracer::attach_targets() {
  Parts& my = *parts_;
  if (command_ != nullptr) {
    const Process& process = my.attacher.attach(command_->pid(), true);
    if (my.births) my.births->admit_births();  // to know it as it was before it ran
    command_->release();
    if (!process.launching) command_->start_error();
    while (process.launching && !my.stops.events().command_exited() && !interrupted_) {
      my.dispatcher.wait(Clock::now() + 1s);
    }
    return;
  }

  counts_.left_children =
      !plan_.tree && !plan_.searches() && plan_.pids.size() == 1 && has_descendants(plan_.pids[0]);
  std::vector<std::string> failures;
  for (const Tid id : plan_.pids) {
    try {
      const Pid pid = resolve_target(id);
      if (my.roster.find_process(pid) == nullptr) my.attacher.attach(pid);
    } catch (const Error& error) {
      failures.emplace_back(error.what());
      my.roster.sweep();
    }
  }
  if (plan_.searches()) attach_found(failures);
  for (size_t i = 0; i < failures.size(); ++i) {
    if (my.roster.empty() && i + 1 == failures.size()) throw Error(failures[i]);
    my.warnings.add(failures[i]);
  }
  if (my.roster.empty() && plan_.searches() && plan_.rounds != 1U) {
    my.warnings.add("no process " + describe_search(plan_) + " so far; still waiting for one");
  }
  if (plan_.tree) my.attacher.attach_descendants(0);

  // The first round may be the only one.
  const auto is_preparing = [&](const auto& process) { return my.readers.is_preparing(*process); };
  const Time deadline = Clock::now() + 2s;
  while (std::ranges::count_if(my.roster.processes(), is_preparing) > 0 && !interrupted_ &&
         Clock::now() < deadline) {
    my.dispatcher.wait(Clock::now() + 500us);
  }
}

void Tracer::attach_found(std::vector<std::string>& failures) {
  // A service's workers are all refused for one cause.
  constexpr size_t kMostTold = 3;
  Parts& my = *parts_;
  size_t refused = 0;
  while (!my.search.has_caught_up() && !interrupted_) {
    try {
      if (const auto pid = my.search.next()) {
        my.attacher.attach_briefly(*pid);
      } else {
        my.dispatcher.wait(Clock::now() + 200us);
      }
    } catch (const Error& error) {
      if (++refused <= kMostTold) failures.emplace_back(error.what());
      my.roster.sweep();
    }
  }
  if (refused > kMostTold) {
    failures.push_back(std::to_string(refused) + " processes in all cannot be sampled; see above");
  }
}

// Returns whether there was one.
bool Tracer::attach_newcomer() {
  Parts& my = *parts_;
  const std::optional<Pid> pid = plan_.searches() ? my.search.next() : std::nullopt;
  try {
    if (pid) my.attacher.attach_briefly(*pid);
  } catch (const Error& error) {
    my.warnings.add(error.what());
  }
  return pid.has_value();
}

void Tracer::attach_again() {
  Parts& my = *parts_;
  const TraceCounts before = counts_;
  for (const auto& [pid, started, followed] : std::exchange(left_, {})) {
    my.dispatcher.serve_if_due();
    if (has_ended(pid) || read_stat(pid, pid).value_or(Stat()).started != started) continue;
    try {
      if (plan_.searches() && !followed) {
        my.attacher.attach_briefly(pid);
      } else {
        my.attacher.attach(resolve_target(pid));
      }
    } catch (const Error& error) {
      my.warnings.add(error.what());
    }
  }
  counts_.processes = before.processes;
  counts_.threads = before.threads;
  if (plan_.follows) my.attacher.attach_descendants(followed_until_);
}

bool Tracer::targets_gone() {
  Parts& my = *parts_;
  if (command_ != nullptr) return my.stops.events().command_exited();
  // Its last act may have been a fork.
  if (my.roster.thread_count() == 0 && my.births) my.births->catch_up(Clock::now());
  if (my.roster.thread_count() == 0) my.attacher.refresh(0, true);
  const bool awaits_more = plan_.outlasts_targets || (plan_.searches() && counts_.processes == 0);
  return my.roster.empty() && !awaits_more;
}

// Returns false if the run is to end first.
bool Tracer::wait_until(Time deadline) {
  Parts& my = *parts_;
  while (!interrupted_ && !targets_gone()) {
    // One at a time, so that a crowd of them costs no round.
    const bool attached = attach_newcomer();
    const Time now = Clock::now();
    if (now >= deadline) return true;
    if (attached) continue;
    if (my.roster.needs_sweep()) my.roster.sweep();
    // No event tells of the end of a process that we do not hold, nor of a ring that fills.
    const Time next = std::min(deadline, now + (plan_.perf ? 50ms : 250ms));
    my.dispatcher.wait(next);
    if (next < deadline && Clock::now() >= next) {
      // The next round's samples must be left for it.
      plan_.perf ? my.births->catch_up(std::min(next, schedule_->due() - 10ms))
                 : my.attacher.drop_dead();
    }
    my.recorder.send();
  }
  return false;
}

Time Tracer::ends_at() const { return plan_.duration ? started_ + *plan_.duration : Time::max(); }

// Returns whether the run is over.
bool Tracer::sample() {
  Parts& my = *parts_;
  Schedule& schedule = *schedule_;
  Time rested;
  Duration late{};
  while (counts_.rounds != plan_.rounds) {
    if (Clock::now() < ends_at()) my.stacks.keep_in_step(schedule);
    const Time meant =
        std::min(std::max({schedule.due(), rested, my.dispatcher.rested_at()}), ends_at());
    if (!wait_until(meant)) return !interrupted_;
    const Time began = Clock::now();
    late = std::max(late, began - meant);
    // A run begins with its first round, which therefore cannot be late.
    if (counts_.rounds == 0 && counts_.missed() == 0 && command_ == nullptr &&
        !schedule.in_step()) {
      started_ = began;
      schedule.restart(began);
      schedule.begin_at_once();
    }
    const Time end = ends_at();
    (my.backpressure.was_held_up() ? counts_.missed_backlog : counts_.missed_late) +=
        schedule.skip_to(std::min(began, end));
    if (schedule.due() >= end || began >= std::max(end, schedule.due() + schedule.period())) break;
    if (schedule.due() > began || schedule.has_lost_step()) continue;
    const Time moment = schedule.due();
    schedule.advance();
    if (channel_.behind()) {
      ++counts_.missed_backlog;
      if (my.births) my.births->catch_up(moment);
      continue;
    }

    my.rounds.follow_hints();
    my.rounds.begin({++counts_.rounds, std::chrono::system_clock::now().time_since_epoch()},
                    moment);
    my.attacher.refresh(counts_.rounds, my.births && my.births->tells_of_threads());
    // Last, since a short life may end while we do the rest.
    if (my.births) my.births->admit_births();
    counts_.elapsed = began - started_;
    const Duration disturbed = my.rounds.take(std::exchange(late, {}));
    const Duration given_way = my.dispatcher.take_given_way();
    my.roster.sweep();
    my.dispatcher.serve();
    // The first round opens each thread's files and reads every stack. It is part of attaching,
    // so it costs the second no slot.
    if (counts_.rounds == 1 && counts_.missed() == 0 && Clock::now() > schedule.due() &&
        Clock::now() < end) {
      started_ = Clock::now() - schedule.period();
      schedule.restart(started_);
      continue;
    }
    rested = rested_at(began, disturbed, given_way);
  }
  if (plan_.duration && counts_.rounds != plan_.rounds) wait_until(ends_at());
  return true;
}

// A stop that is under way must be served too, or the EINTR that it caused would get through.
void Tracer::collect_owed() {
  Parts& my = *parts_;
  const Time started = Clock::now();
  for (Time asked = started;; my.dispatcher.wait(Clock::now() + 500us)) {
    const bool awaits_stack = my.stacks.wind_down(interrupted_);
    if (my.rounds.follow_hints()) asked = Clock::now();
    const bool owed = my.rounds.settle_owed() || awaits_stack;
    my.recorder.awaits_hints() ? my.recorder.send_for_room() : my.recorder.send();
    asked = std::max(asked, my.stops.tracees().last_request_at());
    if (interrupted_ && Clock::now() - started > kLastStopInHaste) break;
    const bool done =
        owed ? Clock::now() - asked > kLastStop
             : !my.stops.repairs().finishing_any() || Clock::now() - started > kLastRepair;
    if (done && !my.recorder.awaits_hints()) break;
  }
}

// A thread whose call is being finished must get its own registers back, however long that takes.
// Returns true if the rounds are to go on first.
bool Tracer::linger() {
  Stops& stops = parts_->stops;
  if (stops.repairs().finishing_any() && (is_over_ || order_ == Order::End)) {
    parts_->warnings.add_grave(fmt::format(
        "process {} stays behind to finish a transfer that a stop cut short, and ends when the "
        "other side has caught up; killing it would lose data",
        getpid()));
  }
  while (stops.is_needed()) {
    if (!is_over_ && order_ == Order::Sample) return true;
    lingers_ = true;
    stops.serve_unsampled(Clock::now() + 100ms, is_over_ || order_ == Order::End);
  }
  return false;
}

void Tracer::start() {
  parts_.reset(new Parts{*this});
  if (schedule_) return attach_again();
  followed_until_ = ticks_since_boot();
  attach_targets();
  if (!can_peek() && !plan_.stop_all && plan_.off_cpu) {
    parts_->warnings.add(
        "this kernel, like gVisor, does not show where a thread sleeps, so sleepers are "
        "[unknown]; --stop-all gets their stacks, but wakes and pauses every thread in each "
        "round, and timed waits such as epoll_wait can then fail with EINTR");
  }
}

void Tracer::take_rounds() {
  Parts& my = *parts_;
  if (schedule_) {
    counts_.missed_suspended += schedule_->skip_to(Clock::now());
  } else {
    started_ = Clock::now();
    schedule_.emplace(plan_.frequency, started_, started_.time_since_epoch().count());
    if (command_ == nullptr) schedule_->begin_at_once();
  }
  is_over_ = sample();
  counts_.elapsed = Clock::now() - started_;
  followed_until_ = ticks_since_boot();
  collect_owed();
  if (my.births) my.births->catch_up(Clock::now());
  for (const auto& process : my.roster.processes()) {
    for (const auto& thread : process->threads) {
      counts_.lost_never_stopped += my.stops.tracees().life(*thread).settle().size();
    }
  }
  my.recorder.send();
}

void Tracer::order(Order order) {
  order_ = order;
  if (order != Order::Sample) interrupted_ = true;
}

void Tracer::run() {
  do {
    lingers_ = interrupted_ = false;
    if (order_ != Order::Sample) interrupted_ = true;
    try {
      if (!parts_) start();
      take_rounds();
    } catch (const std::exception& error) {
      error_ = message_of(error);
      is_over_ = true;
    }
  } while (parts_ && linger());
}

void Tracer::clear_up() {
  lingers_ = false;
  if (!parts_) return;
  for (const auto& process : parts_->roster.processes()) {
    const auto stat = read_stat(process->pid, process->pid);
    if (stat) left_.push_back({process->pid, stat->started, process->followed});
  }
  parts_.reset();
}

}  // namespace stacksnap
