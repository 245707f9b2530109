#include "formats/dump_text.h"

#include <fmt/core.h>

#include <algorithm>
#include <vector>

#include "core/text.h"
#include "findings/ledger.h"

namespace stacksnap {
namespace {

constexpr size_t kWidestColumn = 48;
constexpr size_t kLongestTurn = 8;     // of a recursion, in frames
constexpr size_t kFewestRepeats = 12;  // frames worth leaving out
constexpr size_t kMostNames = 4;
constexpr size_t kMostRanges = 8;

struct FrameLine {
  std::string name;
  std::string place;

  bool operator==(const FrameLine&) const = default;
};

FrameLine line_of(const Frame& frame) {
  FrameLine line{frame.unproven ? frame.name + '?' : frame.name};
  if (frame.kind == FrameKind::Script) {
    line.place = frame.line > 0 ? fmt::format("{}:{}", frame.file, frame.line) : frame.file;
  } else if (!frame.file.empty() && frame.line > 0) {
    line.place = fmt::format("{}:{}", file_name(frame.file), frame.line);
  } else if (frame.module && !frame.name.starts_with(frame.module->name + '+')) {
    line.place = frame.module->name;
  }
  if (frame.kind == FrameKind::Inlined)
    line.place += line.place.empty() ? "(inlined)" : " (inlined)";
  if (frame.shared) line.place += line.place.empty() ? "(shared code)" : " (shared code)";
  if (frame.kind == FrameKind::Kernel) line.place = "(kernel)";
  if (frame.kind == FrameKind::Jit) line.place = "(JIT)";
  return line;
}

// Taking each character for one column.
size_t width_of(const std::string& text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xc0) != 0x80; });
}

// How many lines from `at` on are whole turns of the `turn` lines before it.
size_t repeated(const std::vector<FrameLine>& lines, size_t at, size_t turn) {
  size_t end = at;
  while (end < lines.size() && lines[end] == lines[end - turn]) ++end;
  return (end - at) / turn * turn;
}

std::string join(const std::vector<std::string>& parts, size_t most) {
  std::string text;
  for (size_t i = 0; i < std::min(parts.size(), most); ++i) text += (i > 0 ? ", " : "") + parts[i];
  return parts.size() > most ? text + ", ..." : text;
}

// Each name once; if they are more than `most`, with a star for the numbers in which they differ.
std::string names_text(const std::map<Tid, std::string>& names, size_t most = kMostNames) {
  std::vector<std::string> distinct;
  for (const bool starred : {false, true}) {
    distinct.clear();
    for (const auto& [tid, name] : names) {
      const std::string text = '"' + (starred ? pool_name(name) : name) + '"';
      if (std::count(distinct.begin(), distinct.end(), text) == 0) distinct.push_back(text);
      if (distinct.size() > kMostNames) break;
    }
    if (distinct.size() <= most) break;
  }
  return join(distinct, kMostNames);
}

std::string ids_text(const std::map<Tid, std::string>& names) {
  std::vector<std::pair<Tid, Tid>> ranges;
  for (const auto& [tid, name] : names) {
    if (ranges.empty() || ranges.back().second != tid - 1) ranges.emplace_back(tid, tid);
    ranges.back().second = tid;
  }
  std::vector<std::string> parts;
  for (const auto& [first, last] : ranges) {
    const char* between = last == first + 1 ? ", " : "-";
    parts.push_back(first == last ? std::to_string(first)
                                  : fmt::format("{}{}{}", first, between, last));
  }
  return join(parts, kMostRanges);
}

std::string holder_text(const Wait& wait, Pid viewer) {
  if (wait.holder_is == HolderIs::Readers) return "readers";
  std::string who = wait.holder == 0 ? "" : std::to_string(wait.holder);
  if (!wait.holder_name.empty()) who += " \"" + wait.holder_name + '"';
  if (wait.holder_is == HolderIs::Exited) {
    return who.empty() ? "a thread that has exited" : who + ", which has exited";
  }
  if (who.empty() || wait.held == Held::Child) return who;
  if (wait.held == Held::FileLock || wait.held == Held::Peer) return "process " + who;
  if (wait.holder_process != viewer) who += fmt::format(" of process {}", wait.holder_process);
  return wait.holder_is == HolderIs::LeftAtFork ? who + " when this one was forked" : who;
}

}  // namespace

std::string stack_text(std::span<const Frame* const> frames, bool complete,
                       const Palette& palette) {
  std::vector<FrameLine> lines;
  size_t width = 0;
  for (const Frame* frame : frames) {
    lines.push_back(line_of(*frame));
    const size_t columns = width_of(lines.back().name);
    if (columns <= kWidestColumn) width = std::max(width, columns);
  }

  std::string text;
  for (size_t at = 0; at < lines.size();) {
    const FrameLine& line = lines[at];
    text += fmt::format("  #{:<2} {}", at++, line.name);
    if (!line.place.empty()) {
      text.append(2 + width - std::min(width, width_of(line.name)), ' ') +=
          palette.faint(line.place);
    }
    text += '\n';
    for (size_t turn = 1; turn <= std::min(at, kLongestTurn); ++turn) {
      const size_t count = repeated(lines, at, turn);
      if (count < kFewestRepeats) continue;
      const std::string what = turn == 1 ? "frame" : counted(turn, "frame");
      text +=
          palette.faint(fmt::format("      ... the last {} {} more times", what, count / turn)) +
          '\n';
      at += count;
      break;
    }
  }
  const bool unseen = frames.size() == 1 && frames.front()->kind == FrameKind::Mark;
  return complete || unseen ? text : text + "      [incomplete]\n";
}

std::string threads_text(const std::map<Tid, std::string>& names) {
  if (names.size() == 1) return fmt::format("Thread {} {}", ids_text(names), names_text(names));
  return fmt::format("{} threads {} ({})", names.size(), names_text(names), ids_text(names));
}

std::string processes_text(const std::map<Pid, std::string>& titles) {
  if (titles.size() == 1)
    return fmt::format("Process {}: {}", titles.begin()->first, titles.begin()->second);
  return fmt::format("Processes {}: {}", ids_text(titles), names_text(titles, 1));
}

std::string name_list(const std::map<Tid, std::string>& names) {
  constexpr size_t kWidth = 100;
  std::map<std::string, std::pair<std::string, size_t>> kinds;
  for (const auto& [tid, name] : names) {
    auto& [pattern, kind] = *kinds.try_emplace(pool_name(name), name, 0).first;
    kind = {kind.first == name ? name : pattern, kind.second + 1};
  }
  std::string text = " ";
  for (const auto& [pattern, kind] : kinds) {
    const auto& [name, count] = kind;
    const std::string item =
        fmt::format(" {}\"{}\",", count == 1 ? "" : std::to_string(count) + ' ', name);
    if (text.size() - (text.rfind('\n') + 1) + item.size() > kWidth) text += "\n ";
    text += item;
  }
  text.back() = '\n';
  return text;
}

std::string awaited_text(const Wait& wait, Pid viewer, std::string_view before_holder) {
  const std::string& what = wait.detail.empty() ? wait.on : wait.detail;
  const std::string holder = holder_text(wait, viewer);
  if (holder.empty()) return what;
  if (wait.held == Held::Thread || wait.held == Held::Child) return what + ' ' + holder;
  if (wait.held == Held::Peer) return what + "; the other end is in " + holder;
  return fmt::format("{}{}held by {}", what, before_holder, holder);
}

std::string activity_text(State state, const std::optional<Wait>& wait, Pid viewer) {
  std::string text(state_name(state));
  if (!wait) return text;
  text += " in " + wait->call;
  if (!wait->kernel_function.empty()) text += " (kernel: " + wait->kernel_function + ')';
  const std::string awaited = awaited_text(*wait, viewer);
  if (awaited.empty()) return text;
  return text + (wait->held == Held::Thread ? ", joining " : ", on ") + awaited;
}

}  // namespace stacksnap
