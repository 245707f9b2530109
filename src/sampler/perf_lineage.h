// Follows births, execs and exits by the kernel's records, for --perf. A process may be gone before
// /proc can be read, so the records also give its name and its code.
#pragma once

#include "os/perf_events.h"
#include "sampler/dispatcher.h"

namespace stacksnap {

class PerfLineage : Sampling {
 public:
  PerfLineage(const Sampling& parts, const PerfEvents& events) : Sampling(parts), events_(events) {}

  // For any record but a sample or a loss. Those of other processes are passed over unread.
  void note(const PerfRecord& record);

  // Adds names and an address space to a sample, from /proc where that is sound.
  void complete(Thread& thread, Capture& capture, Time time);
  // Gives the capture what the records say. Its code is unknown if it is older than they are.
  void describe(Thread& thread, Capture& capture);

 private:
  struct Image {
    Time made_at;    // by a fork or an exec
    Amendment code;  // what it has mapped since we began, on what it had
    LateSpace space;
    Time listed_at;  // unless it has changed since
    bool is_over = false;
    bool is_loading = false;  // its last record was of its exec
  };

  Process* find(Pid pid);
  void note_birth(const PerfRecord& record);
  void note_exec(Process& process, const PerfRecord& record);
  void note_code(Process& process, Mapping mapping);
  const std::string& name_of(Thread& thread);
  void rename(Thread& thread, const std::string& name);

  const PerfEvents& events_;
  PerProcess<Image> images_;
  PerThread<std::string> names_;
};

}  // namespace stacksnap
