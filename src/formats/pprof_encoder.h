// Writes pprof's Profile message a field at a time, each string, function and location once.
#pragma once

#include <map>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "formats/gzip.h"
#include "formats/writer.h"

namespace stacksnap {

struct PprofLabels {
  Identity identity;
  State state = State::Running;
};

class PprofEncoder {
 public:
  PprofEncoder(const WriterSetup& setup, const RunInfo& run);

  // Folded text has no labels.
  void add_sample(StackId stack, uint64_t count, const PprofLabels* labels);
  void finish();

 private:
  std::vector<uint64_t> locations_of(StackId stack);
  uint64_t location(std::span<const FrameId> frames);
  uint64_t function(const Frame& frame);
  uint64_t mapping(const Frame& frame);
  int64_t string(const std::string& text);
  std::string value_type(const std::string& type, const std::string& unit);
  void write_field(int field, const std::string& bytes);

  WriterSetup setup_;
  int64_t period_ = 0;  // in nanoseconds; 0 for folded text
  GzipStream out_;
  std::string pending_;
  std::unordered_map<std::string, int64_t> strings_;
  std::map<std::pair<int64_t, int64_t>, uint64_t> functions_;  // by name and file
  std::map<std::pair<int64_t, int64_t>, uint64_t> mappings_;   // by path and build id
  Stacks inlinings_;  // a frame and those inlined into it, as a stack: its id is the location's
  std::vector<bool> written_;  // by location
};

}  // namespace stacksnap
