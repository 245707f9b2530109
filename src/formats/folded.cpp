#include "formats/folded.h"

#include <algorithm>
#include <map>

#include "findings/differences.h"
#include "formats/format.h"
#include "formats/wording.h"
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

// A sorted line for each stack, with the base's count first if there is one.
void write_lines(Sink& sink, const Stacks& stacks, const Tally& tally, bool with_lines,
                 bool with_base, uint64_t unit) {
  // Stacks that differ only in their addresses have the same text.
  std::map<std::string, Change> lines;
  std::unordered_map<FrameId, std::string> texts;
  std::string stack;
  for (const Tally::Entry& entry : tally.entries()) {
    stack.clear();
    for (FrameId id : stacks.frames(entry.stack)) {
      std::string& text = texts[id];
      if (text.empty()) text = frame_text(stacks.frame(id), with_lines);
      if (!stack.empty()) stack += ';';
      stack += text;
    }
    disambiguate(stack);
    lines[stack] += {entry.base.all, entry.counts.all};
  }
  for (const auto& [text, counts] : lines) {
    const std::string base = with_base ? ' ' + count_text(counts.before, unit) : "";
    sink.write(text + base + ' ' + count_text(counts.after, unit) + '\n');
  }
}

class FoldedWriter : public Writer {
 public:
  explicit FoldedWriter(const WriterSetup& setup) : setup_(setup), compares_(setup.compares) {}

  void add(const Sample& sample) override {
    compares_ = compares_ || sample.in_base;
    compares_ ? comparison_.add(sample) : tally_.add(sample);
  }

  void flush(const RunInfo& run) override {
    comparison_.forget_stacks();
    write_lines(setup_.sink, setup_.stacks, tally_, setup_.lines, false, run.unit);
    tally_.clear();
  }

  void finish(const RunInfo& run) override {
    if (!compares_ && !run.has_pair) return flush(run);
    comparison_.add(tally_);
    const ProfilePair pair = comparison_.align(Detail::Frames);
    write_lines(setup_.sink, pair.stacks, pair.tally, true, true, run.unit);
    if (run.warn) std::ranges::for_each(pair.notes, run.warn);
  }

 private:
  WriterSetup setup_;
  bool compares_;
  Tally tally_;
  Comparison comparison_{setup_.stacks, setup_.lines};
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
