// The one interface behind which every format is written.
#pragma once

#include <cstdlib>
#include <functional>
#include <string>
#include <string_view>

#include "os/cgroup.h"
#include "profile/naming.h"
#include "profile/survey.h"

namespace stacksnap {

// Where a writer's bytes go.
class Sink {
 public:
  virtual ~Sink() = default;
  // Buffered until the writer's flush or finish has returned.
  virtual void write(std::string_view bytes) = 0;
  // The descriptor if it is a terminal, and otherwise -1.
  virtual int terminal() const = 0;

  bool takes_escapes() const {
    const char* kind = std::getenv("TERM");
    return terminal() >= 0 && (kind == nullptr || std::string_view(kind) != "dumb");
  }
};

// What is known of the run as a whole. Folded text has no rate or times.
struct RunInfo {
  std::string subject;  // clean text: "redis-server (4120)", "make -j2", "a.folded"
  double frequency = 0;
  uint64_t rounds = 0;
  Duration started{};  // Unix time
  Duration elapsed{};
  uint64_t filtered_out = 0;  // set on the way to the writers
  uint64_t unit = 1;          // so many counts make one sample: a power of ten, for fractions
  bool has_pair = false;      // a file had two columns, so there is a base without --base
  // Takes a remark that has no place in the output.
  std::function<void(std::string_view)> warn;
};

struct WriterSetup {
  const Stacks& stacks;
  Sink& sink;
  bool lines = false;    // --lines was given: names carry (file:line)
  double frequency = 0;  // of a live run
  // Takes a line that should not wait for the end of a live run. Otherwise it is empty.
  std::function<void(std::string_view)> tell;
  bool compares = false;       // with --base, whose samples come first
  bool may_read_keys = false;  // no command of ours, and no input, shares the terminal
  std::vector<Root> by;        // empty unless --by was given
  bool app_frames = false;
};

class Writer {
 public:
  virtual ~Writer() = default;

  virtual void add(const Sample& sample) = 0;
  // Now and then, just before a sample of a process in that cgroup.
  virtual void add_throttling(const Throttling& /*cgroup*/) {}
  // About twice a second, after a sample.
  virtual void add_survey(const std::shared_ptr<const Survey>& /*survey*/) {}
  // At each --flush.
  virtual void flush(const RunInfo& /*run*/) {}
  virtual void finish(const RunInfo& run) = 0;
};

}  // namespace stacksnap
