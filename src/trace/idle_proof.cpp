#include "trace/idle_proof.h"

#include <algorithm>

namespace stacksnap {
namespace {

// With fewer idle threads, or more running ones, looking at each is as cheap.
constexpr size_t kLeastIdle = 32;
constexpr size_t kIdlePerRunner = 16;

bool is_running(Thread& thread) {
  const auto where = thread.read_whereabouts();
  return where && where->running;
}

bool counts(const Thread& thread) { return thread.sampled() && thread.selected; }

// The CPU time of the sampled threads, each as it was last read.
int64_t sampled_ns(const Process& process) {
  uint64_t sum = 0;
  for (const auto& thread : process.threads) {
    if (!counts(*thread)) continue;
    sum += thread->idle ? thread->settled.value_or(Progress{}).ran_ns : thread->latest_ran_ns;
  }
  return static_cast<int64_t>(sum);
}

void read_active(Process& process, bool running_only) {
  for (const auto& thread : process.threads) {
    if (thread->idle || !counts(*thread)) continue;
    if (!running_only || thread->state == State::Running) thread->read_progress();
  }
}

}  // namespace

bool IdleProof::worthwhile(const Process& process) const {
  return nobody_else_runs_ && process.idle_threads >= kLeastIdle;
}

void IdleProof::begin_round(const Roster& roster) {
  nobody_else_runs_ = false;
  size_t idle = 0;
  for (const auto& process : roster.processes()) {
    if (process->idle_threads >= kLeastIdle) idle += process->idle_threads;
  }
  const auto may_run = [](const Thread* t) { return t->sampled() && t->state == State::Running; };
  if (idle == 0) return;
  if (std::ranges::count_if(roster.active(), may_run) * kIdlePerRunner > idle) return;

  runners_.clear();
  for (Thread* thread : roster.active()) {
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
  if (!worthwhile(process)) return false;
  read_active(process, true);
  // A tick may come between a term and the clock, which takes milliseconds for 10,000 threads.
  constexpr int kAttempts = 4;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    clock_ns_ = process_ran_ns(process.pid);
    if (!clock_ns_) return false;
    const int64_t sum = sampled_ns(process);
    if (process.unsampled_ns == static_cast<int64_t>(*clock_ns_) - sum) return true;
    read_active(process, false);
    if (sampled_ns(process) == sum) break;
  }
  return false;
}

// Here each term was read after the clock, so what is left over is never too much.
void IdleProof::recount(Process& process) {
  if (!clock_ns_) return;
  const int64_t rest = static_cast<int64_t>(*clock_ns_) - sampled_ns(process);
  process.unsampled_ns = std::max(process.unsampled_ns.value_or(rest), rest);
}

}  // namespace stacksnap
