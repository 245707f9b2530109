#include "formats/folded.h"

#include <algorithm>

#include "profile/frame_text.h"
#include "profile/tally.h"

namespace stacksnap {
namespace {

// Respells what a reader would take for a comment, a message or a differential profile.
void disambiguate(std::string& stack) {
  if (stack.empty()) stack = "[unknown]";
  if (stack.starts_with('#')) stack.replace(0, 1, "\\x23");
  if (stack.starts_with(kMessagePrefix)) stack[kMessagePrefix.size() - 1] = '_';
  if (const size_t space = space_before_number(stack); space != stack.npos) stack[space] = '_';
}

class FoldedWriter : public Writer {
 public:
  explicit FoldedWriter(const WriterSetup& setup) : setup_(setup) {}

  void add(const Sample& sample) override { tally_.add(sample); }
  void finish(const RunInfo& run) override { flush(run); }

  void flush(const RunInfo& /*run*/) override {
    auto lines = take_lines();
    std::sort(lines.begin(), lines.end());
    // Stacks that differ only in their addresses have the same text.
    uint64_t count = 0;
    for (size_t i = 0; i < lines.size(); ++i) {
      count += lines[i].second;
      if (i + 1 < lines.size() && lines[i + 1].first == lines[i].first) continue;
      setup_.sink.write(lines[i].first + ' ' + std::to_string(count) + '\n');
      count = 0;
    }
  }

 private:
  std::vector<std::pair<std::string, uint64_t>> take_lines() {
    std::vector<std::pair<std::string, uint64_t>> lines;
    lines.reserve(tally_.entries().size());
    std::unordered_map<FrameId, std::string> texts;
    std::string stack;
    for (const Tally::Entry& entry : tally_.entries()) {
      stack.clear();
      for (FrameId id : setup_.stacks.frames(entry.stack)) {
        std::string& text = texts[id];
        if (text.empty()) text = frame_text(setup_.stacks.frame(id), setup_.lines);
        if (!stack.empty()) stack += ';';
        stack += text;
      }
      disambiguate(stack);
      lines.emplace_back(stack, entry.counts.all);
    }
    tally_.clear();
    return lines;
  }

  WriterSetup setup_;
  Tally tally_;
};

}  // namespace

size_t space_before_number(std::string_view text) {
  size_t at = text.size();
  int points = 0;
  while (at > 0 && ((text[at - 1] >= '0' && text[at - 1] <= '9') || text[at - 1] == '.')) {
    if (text[--at] == '.') ++points;
  }
  const bool is_number = at < text.size() && text[at] != '.' && points <= 1;
  return is_number && at > 0 && text[at - 1] == ' ' ? at - 1 : text.npos;
}

std::unique_ptr<Writer> make_folded_writer(const WriterSetup& setup) {
  return std::make_unique<FoldedWriter>(setup);
}

}  // namespace stacksnap
