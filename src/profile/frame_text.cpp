#include "profile/frame_text.h"

#include <algorithm>

#include "core/runtime.h"
#include "core/text.h"

namespace stacksnap {
namespace {

constexpr std::pair<FrameKind, std::string_view> kSuffixes[] = {
    {FrameKind::Kernel, "_[k]"}, {FrameKind::Inlined, "_[i]"}, {FrameKind::Jit, "_[j]"}};

// Whether frame_label() would give this name back unchanged.
bool is_whole_name(std::string_view name) { return !name.empty() && !name.ends_with(' '); }

bool take_suffix(std::string_view& text, std::string_view suffix) {
  if (!text.ends_with(suffix)) return false;
  const std::string_view rest = text.substr(0, text.size() - suffix.size());
  if (!is_whole_name(rest)) return false;
  text = rest;
  return true;
}

void take_line(std::string_view& text, Frame& frame) {
  if (!text.ends_with(')')) return;
  const size_t open = text.rfind(" (");
  const size_t colon = text.rfind(':');
  if (open == text.npos || colon == text.npos || colon <= open + 2) return;
  const std::string_view digits = text.substr(colon + 1, text.size() - colon - 2);
  const int line = parse_number<int>(digits).value_or(0);
  if (line <= 0 || digits.starts_with('0') || !is_whole_name(text.substr(0, open))) return;
  frame.file = text.substr(open + 2, colon - open - 2);
  frame.line = line;
  text = text.substr(0, open);
}

// Other names in brackets stand for code: perf's [libc.so.6], or [unknown].
bool is_mark(std::string_view name) {
  return name == "[incomplete]" || name == "[running]" ||
         (name.starts_with('[') && name.ends_with(" unread]")) ||
         (name.starts_with('[') && name.ends_with(']') && name.find(": ") != name.npos);
}

}  // namespace

bool is_labelled_with_file(const Frame& frame) {
  return frame.kind == FrameKind::Script && frame.language->labels_with_file;
}

std::string frame_label(const Frame& frame, bool lines) {
  std::string label(trim(frame.name));
  if (label.empty()) label = "[unknown]";
  if (frame.unproven) label += '?';
  if (is_labelled_with_file(frame) && !frame.file.empty() && !(lines && frame.line > 0)) {
    label += " (" + frame.file + ')';
  } else if (lines && !frame.file.empty() && frame.line > 0) {
    // Debug info has the build machine's folders. A saved profile has what its author chose.
    const size_t start = frame.module ? frame.file.rfind('/') + 1 : 0;
    label += " (" + frame.file.substr(start) + ':' + std::to_string(frame.line) + ')';
  }
  return label;
}

std::string_view kind_suffix(const Frame& frame) {
  const bool as_jit = frame.kind == FrameKind::Script && !is_labelled_with_file(frame);
  const FrameKind kind = as_jit ? FrameKind::Jit : frame.kind;
  for (const auto& [marked, suffix] : kSuffixes) {
    if (kind == marked) return suffix;
  }
  return {};
}

std::string frame_text(const Frame& frame, bool lines) {
  std::string text = frame_label(frame, lines);
  std::replace(text.begin(), text.end(), ';', ':');
  text += kind_suffix(frame);
  return text;
}

Frame parse_frame(std::string_view text) {
  const std::string clean = clean_text(trim(text));
  text = clean;
  Frame frame;
  for (const auto& [kind, suffix] : kSuffixes) {
    if (frame.kind == FrameKind::Native && take_suffix(text, suffix)) frame.kind = kind;
  }
  take_line(text, frame);
  frame.unproven = take_suffix(text, "?");
  frame.name = text.empty() ? "[unknown]" : text;
  if (frame.kind == FrameKind::Native && is_mark(text)) frame.kind = FrameKind::Mark;
  return frame;
}

FrameNames number_frames(const Stacks& stacks, bool lines) {
  std::vector<std::pair<std::string, FrameId>> texts;
  texts.reserve(stacks.frame_count());
  for (FrameId id = 0; id < stacks.frame_count(); ++id) {
    texts.emplace_back(frame_text(stacks.frame(id), lines), id);
  }
  std::sort(texts.begin(), texts.end());

  FrameNames names{std::vector<NameId>(texts.size())};
  for (size_t i = 0; i < texts.size(); ++i) {
    if (i == 0 || texts[i].first != texts[i - 1].first) names.example.push_back(texts[i].second);
    names.of_frame[texts[i].second] = names.example.size() - 1;
  }
  return names;
}

}  // namespace stacksnap
