// Reads our own jsonl, of this version or an earlier one, back into samples.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <unordered_map>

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
  JsonlReader(Stacks& stacks, std::function<void(Record&)> take)
      : stacks_(stacks), take_(std::move(take)) {}

  // Throws Error, with the file's name, the line, the cause and the remedy.
  void read(TextLines& lines);

  // Of all files so far.
  uint64_t samples() const { return samples_; }
  const std::vector<std::string>& warnings() const { return warnings_; }
  // Without a subject. Where no file gives the frequency, it is that at which the rounds came.
  RunInfo run() const;

 private:
  Frame frame_of(const nlohmann::json& object);
  std::vector<FrameId> frames_of(const nlohmann::json& array);
  std::shared_ptr<const Survey> survey_of(const nlohmann::json& object);
  Record parse(std::string_view text);
  void add_marks(Named& named);
  void number(Record& record);
  void end_recording();

  Stacks& stacks_;
  std::function<void(Record&)> take_;
  std::map<std::pair<std::string, bool>, std::shared_ptr<const ModuleInfo>> modules_;
  std::unordered_map<std::string, std::vector<FrameId>> frames_by_text_;
  size_t text_bytes_ = 0;

  uint64_t samples_ = 0;
  std::vector<std::string> warnings_;
  RunInfo earlier_;  // the recordings before this one
  uint64_t recordings_ = 0;
  uint64_t steps_ = 0;          // from one round to the next, in all of them
  std::optional<Round> first_;  // of this recording, as it has them
  Round last_;
};

}  // namespace stacksnap
