// Reads our own jsonl, of this version or an earlier one, back into samples.
#pragma once

#include <functional>
#include <memory>

#include "formats/text_lines.h"
#include "formats/writer.h"
#include "profile/naming.h"

namespace stacksnap {

// By a file's first bytes.
bool is_jsonl(std::string_view head);

// One line. Rounds and threads of a later recording are numbered on from those of the one before.
struct Record {
  Named named;  // without a stack, until Namer::restate() has put the roots under its frames
  Round round;
  CpuTimes cpu;
  std::optional<Throttling> cgroup;
  std::shared_ptr<const Survey> survey;
};

class JsonlReader {
 public:
  JsonlReader(Stacks& stacks, std::function<void(Record&)> take);
  ~JsonlReader();

  // Throws Error, with the file's name, the line, the cause and the remedy.
  void read(TextLines& lines);

  // Of all files so far.
  uint64_t samples() const;
  const std::vector<std::string>& warnings() const;
  // Without a subject. Where no file gives the frequency, it is that at which the rounds came.
  RunInfo run() const;

 private:
  struct Progress;
  std::unique_ptr<Progress> progress_;
};

}  // namespace stacksnap
