// Reads profiles of counts alone: folded text, ours or that of perf, bcc, py-spy or async-profiler,
// and pprof and speedscope.
#pragma once

#include <deque>
#include <functional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "formats/foreign.h"
#include "formats/text_lines.h"
#include "profile/sample.h"

namespace stacksnap {

// A blank line, a comment, or one of our own messages.
bool is_no_sample(std::string_view line);

// Only the whole of the input tells whether it has fractions, and a file whether it has two
// columns. So the counts are added up by stack, and handed over at the end.
class FoldedReader {
 public:
  explicit FoldedReader(Stacks& stacks) : stacks_(stacks) {}

  // Throws Error, with the file's name, the line and the cause. Returns whether the file is a
  // pair of profiles, whose first column is the base.
  bool read(TextLines& lines, bool is_base = false);

  // The least power of ten that makes every count whole, as far as their sum leaves room.
  uint64_t unit() const;
  bool is_exact(uint64_t unit) const { return unit >= unit_; }
  // Gives each stack once, the base first, with its count times `unit`. What is rounded off one
  // count is carried to the next. No sum of them overflows.
  void hand_over(uint64_t unit, const std::function<void(const Sample&)>& take) const;

  // Of all files so far.
  Amount total() const { return total_; }
  const std::vector<std::string>& warnings() const { return warnings_; }

 private:
  // Where a frame of the last line ended, and the stack up to there.
  struct Step {
    size_t end;
    StackId stack;
  };

  void read_packed(TextLines& file, decltype(read_pprof) reader, bool is_base);
  // Returns false if the sum of the counts overflows.
  bool add(StackId stack, Amount amount, bool in_base);
  void count(std::string_view text, Amount amount, bool in_base, const std::string& file,
             uint64_t line);
  std::optional<StackId> recall_stack(std::string_view text);
  std::optional<StackId> intern_stack(std::string_view text);
  FrameId intern_frame(std::string_view text);

  Stacks& stacks_;
  struct Sums {
    std::vector<std::pair<StackId, Amount>> entries;
    std::unordered_map<StackId, size_t> places;
  };
  Sums sums_[2];  // the profile's, and the base's
  Amount total_ = 0;
  uint64_t unit_ = 1;
  std::vector<std::string> warnings_;

  std::deque<std::string> spellings_;  // what the keys of these two point into
  std::unordered_map<std::string_view, FrameId> frames_;
  std::unordered_map<std::string_view, StackId> lines_;
  size_t line_bytes_ = 0;
  std::string last_text_;
  std::vector<Step> last_steps_;
};

}  // namespace stacksnap
