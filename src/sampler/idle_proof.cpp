#include "sampler/idle_proof.h"

#include <algorithm>

namespace stacksnap {
namespace {

// With fewer idle threads, or more running ones, looking at each is as cheap.
constexpr size_t kLeastIdle = 32;
constexpr size_t kIdlePerRunner = 16;
// Their reads are made with no look for events in between.
constexpr size_t kMostRunners = 100;

bool is_running(Thread& thread) {
  const auto where = thread.read_whereabouts();
  return where && where->running;
}

bool is_counted(const Thread& thread) { return thread.alive() && thread.selected(); }

}  // namespace

// The CPU time of the sampled threads, each as it was last read.
int64_t IdleProof::sampled_ns(const Process& process) {
  uint64_t sum = 0;
  for (const auto& thread : process.threads) {
    if (!is_counted(*thread)) continue;
    sum += activities_.is_idle(*thread)
               ? activities_[*thread].last_look().holds_while.value_or(Progress{}).ran_ns
               : thread->ran_ns();
  }
  return static_cast<int64_t>(sum);
}

void IdleProof::read_active(Process& process, bool running_only) {
  for (size_t i = 0; i < process.threads.size(); ++i) {
    Thread& thread = *process.threads[i];
    if (!is_counted(thread) || activities_.is_idle(thread)) continue;
    if (running_only && activities_[thread].state() != State::Running) continue;
    thread.read_progress();
    dispatcher_.serve_if_due(std::chrono::milliseconds(1));
  }
}

void IdleProof::begin_round(const Roster& roster) {
  nobody_else_runs_ = false;
  size_t idle = 0;
  for (const auto& process : roster.processes()) {
    if (process->threads.size() < kLeastIdle) continue;
    const size_t count = activities_.totals(*process).idle_threads;
    if (count >= kLeastIdle) idle += count;
  }
  const auto may_run = [&](const Thread* thread) {
    return thread->alive() && activities_[*thread].state() == State::Running;
  };
  if (idle == 0) return;
  const auto running = static_cast<size_t>(std::ranges::count_if(activities_.active(), may_run));
  if (running * kIdlePerRunner > idle || running > kMostRunners) return;

  runners_.clear();
  for (Thread* thread : activities_.active()) {
    const auto progress = may_run(thread) ? thread->read_progress() : std::nullopt;
    if (progress && is_running(*thread)) runners_.emplace_back(thread, *progress);
  }
  if (run_queue_.length() != static_cast<int>(runners_.size()) + 1) return;
  // Each must have been runnable at that very moment, and not asleep just then.
  nobody_else_runs_ = std::ranges::all_of(runners_, [](const auto& runner) {
    const auto& [thread, before] = runner;
    return is_running(*thread) &&
           thread->read_progress().value_or(Progress{}).turns == before.turns;
  });
}

// Each term is read before the clock, so none is more than its part of it. If they add up to the
// clock, each is exact.
bool IdleProof::holds(Process& process) {
  clock_ns_.reset();
  if (!nobody_else_runs_ || activities_.totals(process).idle_threads < kLeastIdle) return false;
  read_active(process, true);
  // A tick may come between a term and the clock, which takes milliseconds for 10,000 threads.
  constexpr int kAttempts = 4;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    clock_ns_ = process_ran_ns(process.pid);
    if (!clock_ns_) return false;
    const int64_t sum = sampled_ns(process);
    const int64_t rest = static_cast<int64_t>(*clock_ns_) - sum;
    if (activities_.totals(process).unsampled_ns == rest) return true;
    dispatcher_.serve_if_due(std::chrono::milliseconds(1));
    read_active(process, false);
    if (sampled_ns(process) == sum) break;
  }
  return false;
}

// Here each term was read after the clock, so what is left over is never too much.
void IdleProof::recount(Process& process) {
  if (!clock_ns_) return;
  const int64_t rest = static_cast<int64_t>(*clock_ns_) - sampled_ns(process);
  std::optional<int64_t>& unsampled = activities_.totals(process).unsampled_ns;
  unsampled = std::max(unsampled.value_or(rest), rest);
}

}  // namespace stacksnap
