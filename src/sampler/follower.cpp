#include "sampler/follower.h"

#include <unistd.h>

#include <algorithm>

#include "core/error.h"
#include "os/inspect.h"
#include "targets/selection.h"

namespace stacksnap {
namespace {

// A birth is found in one scan and settled in the next, and its parent may end before either.
constexpr uint64_t kScansRemembered = 3;

std::optional<PerfEvents> open_births() {
  try {
    return PerfEvents(PerfEvents::Wanted::Births);
  } catch (const Error&) {
    return std::nullopt;
  }
}

// Most new ids have gone again, which this call tells in a tenth of the time.
std::optional<Stat> stat_if_there(Tid id) {
  return getpgid(id) < 0 ? std::nullopt : read_stat(id, id);
}

bool is_thread(const Stat& stat) { return stat.exit_signal == -1; }

// The top is 0 during an exec, and in a process that we may not read.
bool is_copy(const Stat& stat, const Stat& of) {
  return stat.stack_top != 0 && stat.stack_top == of.stack_top;
}

}  // namespace

Follower::Follower(const Sampling& parts) : Sampling(parts), events_(open_births()) {}

void Follower::renew_parents() {
  ++scan_;
  for (const auto& process : roster.processes()) {
    const bool is_parent = process->followed && process->attachment != Attachment::Stay;
    if (!is_parent || std::ranges::all_of(process->threads, &Thread::ended)) continue;
    const auto [entry, is_new] = parents_.try_emplace(process->pid);
    entry->second.alive_in = scan_;
    if (is_new) entry->second.stat = read_stat(process->pid, process->pid).value_or(Stat());
  }
  std::erase_if(parents_, [&](const auto& entry) {
    if (entry.second.alive_in + 1 == scan_) changed_in_ = scan_;
    return entry.second.alive_in + kScansRemembered < scan_;
  });
}

// For a thread, `parent` is its process.
void Follower::admit(Tid id, Pid parent, const std::optional<Stat>& stat) {
  if (roster.find(id) != nullptr) return;
  changed_in_ = scan_;
  Process* process = stat && is_thread(*stat) ? roster.find_process(parent) : nullptr;
  if (!stat || (is_thread(*stat) ? process == nullptr : stat->dead() && stat->threads <= 1)) {
    ++counts.births_missed;
    return;
  }
  if (process == nullptr) {
    if (!plan.pids.empty() && joins_our_pipeline(id)) return void(parents_.erase(id));
    process = &roster.add_process(id, Attachment::Briefly);
    process->followed = true;
    process->started = stat->started;
    process->forked_by = (stat->flags & Stat::kForkedWithoutExec) != 0 ? stat->parent : 0;
    process->threads_unsure = stat->threads > 1;
  }
  roster.add(*process, id);
}

// Returns false if some are lost.
bool Follower::take_records() {
  // The rings are read in turn, so a later record could come without that of its parent's birth.
  const std::vector<PerfRecord>& records = events_->take(Clock::now());
  const bool whole = !events_->missed_some();
  for (const PerfRecord& record : records) {
    if (!whole || record.kind != PerfRecord::Kind::Birth) continue;
    const Pid parent = events_->parent(record).first;
    if (!parents_.contains(parent)) {
      parents_.erase(record.tid);  // its id is now another's
      continue;
    }
    if (record.pid != parent) parents_[record.pid].alive_in = scan_;
    admit(record.tid, parent, stat_if_there(record.tid));
  }
  events_->release();
  return whole;
}

// An orphan keeps its session, and its group unless a shell made one for it. A daemon has neither,
// but until its exec it has its parent's stack.
bool Follower::may_be_orphan(const Stat& stat) const {
  const auto is_like = [&](const auto& entry) {
    const Stat& ours = entry.second.stat;
    return is_copy(stat, ours) ||
           (stat.session == ours.session && (stat.group == ours.group || getpgid(stat.group) < 0));
  };
  if (is_kernel_thread(stat) || std::ranges::none_of(parents_, is_like)) return false;
  // Whoever has adopted it is no copy of it, and mostly of another session.
  const Stat parent = read_stat(stat.parent, stat.parent).value_or(Stat());
  return !is_copy(stat, parent) && (stat.parent == 1 || parent.session != stat.session);
}

// Returns false if that does not settle whose it is.
bool Follower::look_up(Tid id, bool takes_orphans) {
  if (roster.find(id) != nullptr) return true;
  parents_.erase(id);
  const std::optional<Stat> stat = stat_if_there(id);
  if (!stat) return false;
  const Pid parent = is_thread(*stat) ? process_of(id) : stat->parent;
  if (!parents_.contains(parent)) {
    const bool is_orphan = !is_thread(*stat) && may_be_orphan(*stat);
    if (!is_orphan) return std::ranges::find(unsettled_, parent) == unsettled_.end();
    if (!takes_orphans) return false;
  }
  if (!is_thread(*stat)) parents_[id] = {scan_, *stat};
  admit(id, parent, stat);
  return true;
}

void Follower::notice_reaping() {
  for (auto& [pid, parent] : parents_) {
    Thread* leader = roster.find(pid);
    const bool has_slept = leader != nullptr && scan_ > 2 * kScansRemembered &&
                           leader->process.threads.size() == 1 && activities[*leader].history.quiet;
    if (leader == nullptr || has_slept) continue;
    const auto stat = leader->read_stat();
    if (!stat || stat->dead()) continue;
    if (stat->reaped_faults != parent.stat.reaped_faults) changed_in_ = scan_;
    parent.stat = *stat;
  }
}

// Nothing shows who made an orphan, or one that has gone. They are taken for ours only while our
// processes are seen to make or lose others.
void Follower::look_again() {
  if (unsettled_.empty()) return;
  notice_reaping();
  const auto is_within = [&](double scans) {
    return changed_in_ && static_cast<double>(scan_ - *changed_in_) <= scans;
  };
  const bool takes_orphans = is_within(kScansRemembered);
  // A pool's brief threads are seen only now and then.
  const bool counts_gone = is_within(kScansRemembered + plan.frequency);
  for (const Tid id : std::exchange(unsettled_, {})) {
    if (look_up(id, takes_orphans) || !counts_gone || getpgid(id) >= 0) continue;
    ++counts.births_missed;
    counts.births_guessed = true;
  }
}

void Follower::admit_births() {
  renew_parents();
  look_again();
  const std::vector<Tid> ids = new_ids_.take();
  if ((events_ && take_records()) || parents_.empty()) return;
  for (const Tid id : ids) {
    if (!look_up(id, false)) unsettled_.push_back(id);
  }
}

}  // namespace stacksnap
