#include "findings/findings.h"

#include <algorithm>
#include <utility>

namespace stacksnap {
namespace {

using namespace std::chrono_literals;

constexpr Duration kLongestLag = 500ms;
constexpr size_t kMostQueued = 200'000;
constexpr uint64_t kRoundsUntilRetired = 256;
constexpr size_t kMostRests = 64;
constexpr size_t kMostCgroups = 256;
constexpr size_t kMostEndedProcesses = 1000;
constexpr size_t kRunningPaths = 6;

// Numbers that no scheduler could have given are not added up.
Duration growth(Duration before, Duration after) {
  const bool sound = before > 0ns && after >= before && after - before < 24h;
  return sound ? after - before : 0ns;
}

uint64_t lock_of(Pid pid, const std::optional<Wait>& wait) {
  if (!wait || wait->identity == 0 || (wait->kind != CallKind::Futex && !wait->is_for_lock()))
    return 0;
  return wait->identity ^ static_cast<uint64_t>(pid) << 42;
}

}  // namespace

Finder::Finder(const Stacks& stacks, std::function<void(const Stall&)> ended)
    : stacks_(stacks), places_(stacks), ended_(std::move(ended)) {}

void Finder::add(const Sample& sample) {
  if (sample.origin == nullptr || sample.origin->task) return;
  const Identity& who = sample.origin->identity;
  const auto [entry, added] = by_tid_.try_emplace(who.tid);
  if (added) entry->second = &threads_[who.tid];
  Watched& thread = *entry->second;
  if (added) {
    thread.pid = who.pid;
    thread.tid = who.tid;
    ++findings_.threads;
    thread.process = &findings_.processes[who.pid];
    findings_.process_count += threads_by_process_[who.pid]++ == 0 ? 1 : 0;
  }
  // A recording has microseconds.
  const Duration time = std::chrono::floor<std::chrono::microseconds>(sample.round.unix_time);
  if (added || !sample.repeats) {
    if (thread.name != who.best_name()) thread.name = who.best_name();
    if (thread.process->name != who.process) thread.process->name = who.process;
    thread.runtimes_own = thread.runtimes_own && sample.origin->is_runtimes_own;
    if (findings_.pid == 0 || who.pid == findings_.pid ||
        (who.pid < findings_.pid && queue_.size() == 1 && queue_.contains(sample.round.number))) {
      findings_.pid = who.pid;
      if (findings_.process != who.process) findings_.process = who.process;
    }
    note_news(thread, sample, time);
  }
  thread.latest.round = std::max(thread.latest.round, sample.round.number);
  tally(thread, sample);
  const PlaceId place = thread.latest.place;
  const std::optional<Wait>& wait = thread.latest.wait;
  const Tid holder =
      wait && wait->holder_is == HolderIs::Present && !wait->holder_is_guessed ? wait->holder : 0;

  const bool is_newest = !queue_.empty() && queue_.rbegin()->first == sample.round.number;
  Queued& round = is_newest ? queue_.rbegin()->second : queue_[sample.round.number];
  round.unix_time = time;
  round.moments.push_back({&thread, place, holder, lock_of(who.pid, wait), sample.cpu});
  ++queued_;
  while (queue_.size() > 1 && (queued_ > kMostQueued ||
                               std::chrono::abs(queue_.rbegin()->second.unix_time -
                                                queue_.begin()->second.unix_time) > kLongestLag)) {
    count_oldest_round();
    for (const Stall& stall : stalls_.settle(now_.elapsed)) ended_(stall);
  }
}

void Finder::add_throttling(const Throttling& cgroup) {
  if (cgroups_.size() == kMostCgroups && !cgroups_.contains(cgroup.path)) return;
  auto& [first, last] = cgroups_.try_emplace(cgroup.path, cgroup, cgroup).first->second;
  // Another of the same name has taken its place.
  if (cgroup.periods < last.periods || cgroup.throttled < last.throttled) first = cgroup;
  last = cgroup;
}

// Rounds in which no sample passed the filters are known by their numbers.
void Finder::advance(uint64_t round, Duration unix_time) {
  const auto rounds = static_cast<int64_t>(findings_.rounds == 0 ? 1 : round - round_);
  if (findings_.rounds > 0) {
    const Duration gap = std::clamp<Duration>(unix_time - now_.unix_time, 0ns, 24h);
    // A round comes at any moment of its slot, so two of them can be two periods apart.
    const Duration step = findings_.rounds < 4
                              ? gap / rounds
                              : std::min(gap / rounds, std::max<Duration>(3 * period_, 30ms));
    now_.elapsed = std::min<Duration>(now_.elapsed + gap, 24h * 3650);
    now_.watched = std::min(now_.watched + step * rounds, now_.elapsed);
    period_ += (step - period_) / std::min<int64_t>(findings_.rounds, 64);
  }
  findings_.rounds += rounds;
  now_.unix_time = unix_time;
  round_ = round;
}

void Finder::count_oldest_round() {
  auto oldest = queue_.extract(queue_.begin());
  const uint64_t round = oldest.key();
  std::vector<Moment>& moments = oldest.mapped().moments;
  queued_ -= moments.size();
  const bool sweeps = round / kRoundsUntilRetired > round_ / kRoundsUntilRetired;
  if (round > round_ || findings_.rounds == 0) advance(round, oldest.mapped().unix_time);
  std::erase_if(moments, [&](const Moment& moment) { return rests_on(moment, round); });
  for (const Moment& moment : moments) take_step(moment, round);
  for (const Moment& moment : moments) count(*moment.thread);
  if (sweeps) retire_those_before(round - kRoundsUntilRetired);
}

// Most threads are idle where they were, which takes next to no counting.
bool Finder::rests_on(const Moment& moment, uint64_t round) {
  Watched& thread = *moment.thread;
  if (thread.rest == nullptr || round != thread.round + 1 || moment.place != thread.step.place ||
      moment.cpu.ran != thread.cpu.ran || moment.cpu.queued != thread.cpu.queued) {
    return false;
  }
  thread.round = round;
  thread.step.spent = now_.watched - std::exchange(thread.step.tick, now_).watched;
  thread.step.woke = false;
  ++*thread.rest;
  thread.stretches.rest();
  return true;
}

void Finder::take_step(const Moment& moment, uint64_t round) {
  Watched& thread = *moment.thread;
  // Nothing is known of the rounds in which it was not seen.
  if (round != thread.round + 1) cut(thread);
  if (thread.round > 0 && round > thread.round) findings_.missing += round - thread.round - 1;
  const bool has_cpu = moment.cpu.ran > 0ns;
  const Duration ran = growth(thread.cpu.ran, moment.cpu.ran);
  findings_.has_cpu = findings_.has_cpu || has_cpu;
  findings_.cpu.ran += ran;
  if (thread.cpu.ran > 0ns)
    findings_.cpu.queued += growth(thread.cpu.queued + 1ns, moment.cpu.queued + 1ns);

  const Duration passed = round == thread.round + 1 && thread.round > 0
                              ? now_.watched - thread.step.tick.watched
                              : period_;
  const bool runs = places_[moment.place].judgement.doing == Doing::Running;
  const bool moved = thread.round > 0 && moment.place != thread.step.place;
  thread.step = {.tick = now_,
                 .place = moment.place,
                 .spent = runs && has_cpu ? ran : passed,
                 .woke = has_cpu ? ran > 0ns : moved,
                 .holder = moment.holder,
                 .lock = moment.lock};
  thread.round = round;
  thread.cpu = moment.cpu;
  homes_.learn(thread.pid, thread.tid, moment.place, thread.step.woke);
}

void Finder::count(Watched& thread) {
  ThreadStep step = thread.step;
  const Doing doing = homes_.doing(thread.pid, step.place);
  const auto holder = step.holder == 0 ? threads_.end() : threads_.find(step.holder);
  // A round is not an instant, so the holder may have let go, and be queueing for the same lock.
  const bool holder_seen = holder != threads_.end() && holder->second.round == thread.round &&
                           (step.lock == 0 || step.lock != holder->second.step.lock);
  if (holder_seen) {
    step.holder_place = holder->second.step.place;
    step.spent = holder->second.step.spent;
  }

  thread.rest = nullptr;
  if (doing != Doing::Idle) {
    ++thread.process->active;
    if (uint64_t* samples = entry_for(thread.process->active_at, step.place, kMostRests))
      ++*samples;
  }
  if (doing == Doing::Running) {
    ledger_.add_running(step.place, step.woke);
    ++findings_.running;
  } else if (doing == Doing::Blocked) {
    ledger_.add_blocked(step.place, 1, step.holder_place, holder_seen ? holder->second.name : "");
    ++findings_.blocked;
  } else {
    thread.rest = entry_for(thread.rests, step.place, kMostRests);
    if (thread.rest == nullptr) thread.rest = &thread.rests.begin()->second;
    ++*thread.rest;
  }
  thread.stretches.add(step, doing, context(thread));
  pass_on_stalls(thread);
}

Stretches::Context Finder::context(const Watched& thread) {
  return {places_, homes_.home(thread.pid, thread.tid), std::max<Duration>(period_, 1us),
          brief_stays_, found_};
}

void Finder::pass_on_stalls(const Watched& thread) {
  for (Stall& stall : found_) {
    // If the pause held up the program, its own threads show that.
    if (thread.runtimes_own && stall.at.cause.awaited == Awaited::Collection) continue;
    stall.threads[thread.tid] = thread.name;
    if (const auto holder = threads_.find(stall.holder); holder != threads_.end()) {
      stall.holder_name = holder->second.name;
    }
    stalls_.add(std::move(stall));
  }
  found_.clear();
}

void Finder::cut(Watched& thread) {
  const Tick& last = thread.step.tick;
  thread.stretches.cut({last.elapsed + period_, last.watched + period_}, context(thread));
  pass_on_stalls(thread);
}

void Finder::retire(Watched& thread) {
  cut(thread);
  PlaceId mostly = 0;
  uint64_t most = 0;
  uint64_t idle = 0;
  for (const auto& [place, samples] : thread.rests) {
    if (homes_.doing(thread.pid, place) == Doing::Blocked || handling_.contains(place)) {
      ledger_.add_blocked(place, samples);
      findings_.blocked += samples;
      thread.process->active += samples;
      continue;
    }
    idle += samples;
    if (samples > most) std::tie(mostly, most) = std::pair(place, samples);
  }
  if (idle > 0 && thread.runtimes_own) ++findings_.runtimes_idle;
  if (idle > 0 && !thread.runtimes_own) ledger_.add_idle(thread.name, mostly, idle);
  findings_.idle += idle;
  homes_.forget(thread.pid, thread.tid);
  if (--threads_by_process_[thread.pid] > 0) return;
  threads_by_process_.erase(thread.pid);
  if (findings_.processes.size() > threads_by_process_.size() + kMostEndedProcesses &&
      findings_.places == nullptr)
    findings_.processes.erase(thread.pid);
}

void Finder::retire_those_before(uint64_t round) {
  for (auto entry = threads_.begin(); entry != threads_.end();) {
    const bool gone = entry->second.latest.round < round;
    if (gone) retire(entry->second);
    if (gone) by_tid_.erase(entry->first);
    entry = gone ? threads_.erase(entry) : std::next(entry);
  }
}

const Findings& Finder::finish() {
  while (!queue_.empty()) count_oldest_round();
  findings_.places = &places_;
  findings_.now = now_.unix_time;
  findings_.elapsed = now_.elapsed;
  settle_by_scene();
  for (auto& [tid, thread] : threads_) retire(thread);
  stalls_.settle(Duration::max());

  if (findings_.rounds > 1) findings_.period = now_.watched / (findings_.rounds - 1);
  findings_.unwatched = now_.elapsed - now_.watched;
  findings_.stalls = stalls_.groups(now_.elapsed);
  // A thread that is kept from a CPU is seen over and over wherever it was last taken off one.
  const PathCounts on_cpu = ledger_.on_cpu();
  findings_.starved = findings_.cpu.queued * 3 > findings_.cpu.ran && total(on_cpu) >= kHandful;
  const PathCounts& running = findings_.starved ? on_cpu : ledger_.running();
  findings_.running_paths =
      main_paths(places_.paths(), running, kRunningPaths, total(running) / 25);
  findings_.in_running_paths = total(running);
  findings_.blockages = ledger_.blocked();
  findings_.pools = ledger_.idle();
  for (const auto& [path, ends] : cgroups_) {
    const Throttling during{path, ends.second.periods - ends.first.periods,
                            ends.second.throttled - ends.first.throttled};
    if (during.throttled > findings_.throttling.value_or(Throttling()).throttled) {
      findings_.throttling = during;
    }
  }
  return findings_;
}

}  // namespace stacksnap
