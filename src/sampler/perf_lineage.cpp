#include "sampler/perf_lineage.h"

#include <algorithm>

namespace stacksnap {

Process* PerfLineage::find(Pid pid) {
  Process* const process = roster.find_process(pid);
  return process != nullptr && !images_[*process].is_over ? process : nullptr;
}

const std::string& PerfLineage::name_of(Thread& thread) {
  std::string& name = names_[thread];
  if (name.empty()) name = read_stat(thread.process.pid, thread.tid()).value_or(Stat()).name;
  return name;
}

void PerfLineage::rename(Thread& thread, const std::string& name) {
  names_[thread] = name;
  if (!plan.names || !thread.take_names(name, thread.runtime_name(), plan.threads)) return;
  counts.chosen += thread.newly_selected() ? 1 : 0;
  activities[thread].expire();
}

void PerfLineage::note_birth(const PerfRecord& record) {
  const auto [parent_pid, parent_tid] = events_.parent(record);
  // One of ours has ended, and its id is now another's.
  Process* const former = record.pid == record.tid ? roster.find_process(record.pid) : nullptr;
  if (former != nullptr && std::ranges::all_of(former->threads, &Thread::ended)) {
    roster.note_threads_sure(*former);
    images_[*former].is_over = true;
  }
  Process* const parent = find(parent_pid);
  if (parent == nullptr || roster.find(record.tid) != nullptr) return;
  Process* process = parent;
  if (record.pid != parent_pid) {
    if (!parent->followed) return;
    process = &roster.add_process(record.pid, Attachment::Never);
    process->followed = true;
    Amendment code = images_[*parent].code;
    if (auto listed = parent->loaded ? parent->loaded->code().space() : nullptr) {
      code.base = std::move(listed);
    }
    images_[*process] = {.made_at = record.time, .code = std::move(code)};
  }
  Thread* const maker = roster.find(parent_tid);
  rename(roster.add(*process, record.tid), maker != nullptr ? name_of(*maker) : "");
}

void PerfLineage::note_exec(Process& process, const PerfRecord& record) {
  // Whichever thread ran it has the leader's id now, and the others have gone.
  Thread* thread = roster.find(record.tid);
  for (const auto& other : process.threads) {
    if (other.get() != thread) tracees.remove(*other);
  }
  if (thread == nullptr) thread = &roster.add(process, record.tid);
  roster.note_exec(*thread, record.tid);
  rename(*thread, events_.name(record));
  activities[*thread].expire();
  images_[process] = {
      record.time,
      {std::make_shared<AddressSpace>(AddressSpace{.pid = process.pid, .live_tid = record.tid})}};
}

void PerfLineage::note_code(Process& process, Mapping mapping) {
  // Beyond this it is a JIT's, and the process is old enough for /proc.
  constexpr size_t kMostMappings = 1000;
  Image& image = images_[process];
  std::vector<Mapping>& added = image.code.added;
  // A file's first mapping may span its later parts too, and the gaps that others then fill.
  for (Mapping& old : added) {
    if (old.range.start < mapping.range.start)
      old.range.end = std::min(old.range.end, mapping.range.start);
  }
  std::erase_if(added, [&](const Mapping& old) {
    return old.range.start < mapping.range.end && mapping.range.start < old.range.end;
  });
  const auto start = [](const Mapping& of) { return of.range.start; };
  const auto place = std::ranges::upper_bound(added, start(mapping), {}, start);
  if (added.size() < kMostMappings) added.insert(place, std::move(mapping));
  image.space = nullptr;
}

void PerfLineage::note(const PerfRecord& record) {
  using enum PerfRecord::Kind;
  if (record.kind == Birth) return note_birth(record);
  Process* const process = find(record.pid);
  if (process == nullptr) return;
  images_[*process].listed_at = Time();
  Thread* const thread = roster.find(record.tid);
  if (record.kind == Exec) note_exec(*process, record);
  if (record.kind == Map) note_code(*process, events_.mapping(record));
  if (record.kind == Name && thread != nullptr) rename(*thread, events_.name(record));
  // An exec that leaves a process not dumpable, as a set-ID one does, is followed by a false exit.
  const bool was_loading = std::exchange(images_[*process].is_loading, record.kind == Exec);
  if (record.kind == Exit && thread != nullptr && !was_loading) tracees.remove(*thread);
}

void PerfLineage::complete(Thread& thread, Capture& capture, Time time) {
  using namespace std::chrono_literals;
  Image& image = images_[thread.process];
  // By now, /proc may show another program of so young a process, or nothing.
  const bool is_young = image.code.base && time - image.made_at < 20ms;
  // Not for ever, since a record may have been lost.
  const bool unchanged = time - image.listed_at < 1s;
  if (capture.snapshot.sight != Sight::Perf || is_young ||
      !capturer.complete(thread, capture, unchanged)) {
    return describe(thread, capture);
  }
  if (!unchanged && capture.snapshot.space && capture.reusable) image.listed_at = time;
}

void PerfLineage::describe(Thread& thread, Capture& capture) {
  const Process& process = thread.process;
  Thread* const leader = roster.find(process.pid);
  capture.snapshot.identity = {process.pid,
                               thread.tid(),
                               thread.serial,
                               name_of(leader != nullptr ? *leader : thread),
                               plan.commands ? read_command(thread.tid()) : "",
                               thread.name()};
  if (capture.snapshot.sight != Sight::Perf) return;
  Image& image = images_[process];
  if (!image.space && image.code.base) image.space = image.code.apply(thread.tid());
  capture.late_space = image.space;
  // If it has an interpreter, the evaluator's name on its stack then brings the mark.
  if (plan.scripts) capture.snapshot.script.emplace();
  if (!image.space) capture.snapshot.sight = Sight::Unreadable;
}

}  // namespace stacksnap
