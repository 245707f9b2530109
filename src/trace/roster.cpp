#include "trace/roster.h"

#include <algorithm>

namespace stacksnap {

Thread* Roster::find(Tid tid) const {
  const auto found = by_tid_.find(tid);
  return found == by_tid_.end() ? nullptr : found->second;
}

Process* Roster::find_process(Pid pid) const {
  const auto found = by_pid_.find(pid);
  return found == by_pid_.end() ? nullptr : found->second;
}

Process& Roster::add_process(Pid pid, Attachment attachment) {
  Process& process = *processes_.emplace_back(std::make_unique<Process>());
  process.pid = pid;
  process.attachment = attachment;
  by_pid_[pid] = &process;
  bereaved_.push_back(&process);  // it may never get a thread
  return process;
}

Thread& Roster::add(Process& process, Tid tid) {
  if (!std::exchange(process.counted, true)) ++counts_.processes;
  ++counts_.threads;
  Thread& thread = *process.threads.emplace_back(std::make_unique<Thread>());
  thread.process = &process;
  thread.tid = tid;
  thread.serial = ++serials_;
  thread.active_in = counts_.rounds;
  if (free_slots_.empty()) free_slots_.push_back(slots_++);
  thread.slot = free_slots_.back();
  free_slots_.pop_back();
  by_tid_[tid] = &thread;
  active_.push_back(&thread);
  process.unsampled_ns.reset();
  return thread;
}

void Roster::remove(Thread& thread) {
  if (std::exchange(thread.ended, true)) return;
  counts_.lost_exited += thread.life.settle().size();
  if (std::exchange(thread.idle, false)) --thread.process->idle_threads;
  by_tid_.erase(thread.tid);
  bereaved_.push_back(thread.process);
}

void Roster::vanished(Thread& thread) {
  thread.process->relist = true;
  remove(thread);
}

void Roster::listed(Process& process) {
  process.relist = false;
  bereaved_.push_back(&process);
}

void Roster::renumber(Thread& thread, Tid tid) {
  by_tid_.erase(thread.tid);
  by_tid_[tid] = &thread;
  thread.tid = tid;
  for (TaskFile* file :
       {&thread.schedstat_file, &thread.syscall_file, &thread.stat_file, &thread.status_file}) {
    file->close();
  }
}

void Roster::unsettle(Thread& thread) {
  thread.settled.reset();
  activate(thread);
}

void Roster::activate(Thread& thread) {
  if (!std::exchange(thread.idle, false)) return;
  --thread.process->idle_threads;
  active_.push_back(&thread);
}

bool Roster::empty() const {
  return by_tid_.empty() && std::ranges::none_of(processes_, &Process::relist);
}

bool Roster::needs_sweep() const { return bereaved_.size() >= 16; }

void Roster::sweep(Time idle_since) {
  std::erase_if(active_, [&](Thread* thread) {
    if (thread->ended) return true;
    const bool asleep = thread->settled && thread->state != State::Running;
    if (thread->ran_at > idle_since || !thread->life.may_interrupt()) return false;
    if (!asleep && thread->selected) return false;
    thread->idle = true;
    ++thread->process->idle_threads;
    thread->syscall_file.close();
    return true;
  });

  std::ranges::sort(bereaved_);
  bereaved_.erase(std::unique(bereaved_.begin(), bereaved_.end()), bereaved_.end());
  for (Process* process : bereaved_) {
    std::erase_if(process->threads, [&](const auto& thread) {
      if (thread->ended) free_slots_.push_back(thread->slot);
      return thread->ended;
    });
    if (!process->threads.empty() || process->relist) continue;
    if (find_process(process->pid) == process) by_pid_.erase(process->pid);
    std::erase_if(processes_, [&](const auto& owned) { return owned.get() == process; });
  }
  bereaved_.clear();
}

void Roster::clear() {
  for (const auto& process : processes_) {
    for (const auto& thread : process->threads) remove(*thread);
    listed(*process);
  }
  sweep(Time());
}

}  // namespace stacksnap
