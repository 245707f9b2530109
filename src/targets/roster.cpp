#include "targets/roster.h"

#include <algorithm>

namespace stacksnap {
namespace {

// Across rosters too: after a suspension there is a new one.
uint64_t serials = 0;

}  // namespace

uint32_t Roster::Slots::take() {
  if (free_.empty()) return count_++;
  const uint32_t slot = free_.back();
  free_.pop_back();
  return slot;
}

Thread* Roster::find(Tid tid) const {
  const auto found = by_tid_.find(tid);
  return found == by_tid_.end() ? nullptr : found->second;
}

Process* Roster::find_process(Pid pid) const {
  const auto found = by_pid_.find(pid);
  return found == by_pid_.end() ? nullptr : found->second;
}

Process& Roster::add_process(Pid pid, Attachment attachment) {
  Process& process =
      *processes_.emplace_back(new Process{pid, process_slots_.take(), ++serials, attachment});
  by_pid_[pid] = &process;
  maybe_empty_.push_back(&process);
  return process;
}

Thread& Roster::add(Process& process, Tid tid) {
  // One that has only lost its threads in an exec has had room for them.
  if (process.threads.capacity() == 0) ++counts_.processes;
  ++counts_.threads;
  ++process.changes;
  Thread& thread = *process.threads.emplace_back(
      std::make_unique<Thread>(process, tid, thread_slots_.take(), ++serials));
  by_tid_[tid] = &thread;
  return thread;
}

void Roster::note_exec(Thread& thread, Tid tid) {
  if (tid != thread.tid_) {
    by_tid_.erase(thread.tid_);
    by_tid_[tid] = &thread;
    thread.tid_ = tid;
    for (TaskFile* file : {&thread.schedstat_file_, &thread.syscall_file_, &thread.stat_file_,
                           &thread.status_file_}) {
      file->close();
    }
  }
  thread.stage_ = Thread::Stage::Alive;
  thread.generation_ = ++serials;
  thread.name_is_judged_ = false;
  thread.runtime_name_.clear();
  if (const auto stat = thread.name_.empty() ? std::nullopt : thread.read_stat()) {
    thread.name_ = stat->name;
  }
  thread.process.launching = false;
  thread.process.forked_by = 0;
  thread.process.loaded.reset();
}

void Roster::remove(Thread& thread) {
  if (thread.ended()) return;
  thread.stage_ = Thread::Stage::Ended;
  ++thread.process.changes;
  by_tid_.erase(thread.tid_);
  departures_.push_back(&thread);
  maybe_empty_.push_back(&thread.process);
}

void Roster::note_threads_sure(Process& process) {
  process.threads_unsure = false;
  maybe_empty_.push_back(&process);
}

std::vector<Tid> Roster::tids() const {
  std::vector<Tid> all;
  all.reserve(by_tid_.size());
  for (const auto& [tid, thread] : by_tid_) all.push_back(tid);
  return all;
}

bool Roster::empty() const {
  return by_tid_.empty() && std::ranges::none_of(processes_, &Process::threads_unsure);
}

void Roster::sweep() {
  for (const Thread* thread : departures_) thread_slots_.give_back(thread->slot);
  departures_.clear();

  std::ranges::sort(maybe_empty_);
  maybe_empty_.erase(std::unique(maybe_empty_.begin(), maybe_empty_.end()), maybe_empty_.end());
  for (Process* process : maybe_empty_) {
    std::erase_if(process->threads, [](const auto& thread) { return thread->ended(); });
    if (!process->threads.empty() || process->threads_unsure) continue;
    if (find_process(process->pid) == process) by_pid_.erase(process->pid);
    process_slots_.give_back(process->slot);
    std::erase_if(processes_, [&](const auto& owned) { return owned.get() == process; });
  }
  maybe_empty_.clear();
}

}  // namespace stacksnap
