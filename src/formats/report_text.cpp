#include "formats/report_text.h"

#include <fmt/core.h>

#include <algorithm>
#include <ctime>

#include "formats/wording.h"
#include "profile/frame_text.h"

namespace stacksnap {
namespace {

constexpr size_t kLeastRoom = 40;
constexpr size_t kLongestName = 60;

// Template arguments are longer than they are telling.
std::string short_name(const Frame& frame) {
  const std::string& name = frame.name;
  if (is_thread_body(frame)) return "[thread function]";
  std::string text;
  int nesting = 0;
  for (const char c : name) {
    const bool opens = c == '<' && !text.empty() && !text.ends_with("operator") &&
                       text.back() != '.' && text.back() != ' ';
    if (opens || nesting > 0) {
      nesting += c == '<' ? 1 : c == '>' ? -1 : 0;
    } else {
      text += c;
    }
  }
  return fit_text(nesting == 0 ? text : name, kLongestName);
}

// "requests" of requests/api.py, "org.postgresql" of a class in it, "pq" of pq::exec.
std::string_view package_of(const Frame& frame) {
  const std::string_view name = frame.name;
  if (is_labelled_with_file(frame))
    return std::string_view(frame.file).substr(0, frame.file.find('/'));
  const size_t first = name.find_first_of(".:");
  if (first == name.npos) return {};
  const bool has_domain = first <= 3 || name.find('/') != name.npos;
  return name.substr(0, has_domain ? name.find_first_of("./:", first + 1) : first);
}

// A driver's frames can fill the line. Its caller, which made the query, must stay on it.
size_t caller_of_package(std::span<const Frame* const> frames) {
  size_t at = frames.size();
  while (at > 0 && frames[at - 1]->traits.role != Role::Program) --at;
  if (at == 0) return SIZE_MAX;
  const std::string_view package = package_of(*frames[at - 1]);
  while (at > 0 && package_of(*frames[at - 1]) == package) --at;
  return at - 1;
}

std::string group_text(const std::map<Tid, std::string>& threads) {
  const auto& [tid, first] = *threads.begin();
  if (threads.size() == 1) return fmt::format("{} \"{}\"", tid, first);
  std::string name = first;
  for (const auto& [other_tid, other] : threads) {
    if (other != name) name = pool_name(other) == pool_name(first) ? pool_name(first) : "";
    if (name.empty()) return fmt::format("{} threads, such as \"{}\",", threads.size(), first);
  }
  return fmt::format("{} threads \"{}\"", threads.size(), name);
}

}  // namespace

std::string with_path(const std::string& lead, const Paths& paths, PathId path, size_t telling,
                      std::string_view trail) {
  std::vector<const Frame*> frames(paths.depth(path));
  for (; path != 0; path = paths.parent(path))
    frames[paths.depth(path) - 1] = &paths.innermost(path);
  if (telling == SIZE_MAX) telling = caller_of_package(frames);
  // An offset tells a reader nothing, unless it is all there is to tell.
  std::vector<std::string> shown;
  std::string head;
  size_t head_at = 0;
  for (size_t i = 0; i < frames.size(); ++i) {
    if (frames[i]->is_nameless() && i + 1 < frames.size()) continue;
    if (i >= telling && head.empty()) {
      head = short_name(*frames[i]);
      head_at = shown.size();
    }
    shown.push_back(short_name(*frames[i]));
  }
  if (shown.empty()) return lead + "various places";

  const size_t room =
      std::max(kReportWidth - std::min(kReportWidth, lead.size() + trail.size()), kLeastRoom);
  std::string text = shown.back();
  size_t from = shown.size() - 1;
  for (; from > 0; --from) {
    const size_t reserved = !head.empty() && head_at + 1 < from ? head.size() + 8 : 0;
    if (text.size() + shown[from - 1].size() + 3 + reserved > room) break;
    text.insert(0, shown[from - 1] + " > ");
  }
  if (!head.empty() && head_at < from)
    text.insert(0, head + (head_at + 1 < from ? " > .. > " : " > "));
  return lead + text + std::string(trail);
}

std::string cause_text(const Cause& cause) {
  if (cause.state == State::Running) return "";
  if (cause.awaited == Awaited::Collection) return "for a pause of its runtime";
  if (cause.awaited == Awaited::Cpu) return "for a CPU";
  if (cause.held == Held::Interpreter) return "for the " + cause.on;
  if (cause.held == Held::FileLock) return "for the lock on " + cause.on;
  if (cause.lock() && cause.on.empty())
    return cause.guessed ? "for what is probably a lock" : "for a lock";
  const char* article = cause.on.find(' ') != std::string::npos ? ""
                        : cause.on.starts_with("RL")            ? "an "
                                                                : "a ";
  if (cause.lock()) return "for " + (article + cause.on);
  if (cause.call.empty()) return std::string(state_name(cause.state));
  if (cause.kind == CallKind::Fault) return "in a page fault";
  if (cause.awaited == Awaited::End && cause.on == "child") return "for a child";
  return "in " + cause.call + (cause.on.empty() ? "" : " on " + cause.on);
}

std::string doing_text(const Cause& cause) {
  if (cause.state == State::Running) return "running in ";
  return (cause.state == State::Stopped ? "" : "waiting ") + cause_text(cause) + ", in ";
}

std::string remark_text(const Remark& remark) {
  const State state = remark.cause.state;
  std::string text = remark.callee.empty() ? cause_text(remark.cause) : "in " + remark.callee;
  if (state == State::Stopped) text = state_name(state);
  if (text.starts_with("for ") || (text.starts_with("in ") && state != State::Running))
    text.insert(0, "waits ");
  return remark.function + (remark.function.empty() || text.empty() ? "" : ", ") + text;
}

std::string start_text(const Stall& stall) {
  const time_t unix_seconds = std::chrono::floor<std::chrono::seconds>(stall.unix_time).count();
  tm local{};
  localtime_r(&unix_seconds, &local);
  const double start = seconds(stall.start);
  return fmt::format("{} ({:02}:{:02}:{:02})",
                     start < 600 ? fmt::format("{:.2f} s", start) : time_text(start), local.tm_hour,
                     local.tm_min, local.tm_sec);
}

std::vector<std::string> stall_lines(const Stall& stall, const Paths& paths,
                                     const std::string& indent) {
  const std::string who = indent + group_text(stall.threads);
  const Occupation& at = stall.at;
  std::vector<std::string> lines;
  if (at.cause.lock()) {
    const std::string waited = who + " waited " + cause_text(at.cause);
    lines = {at.path == 0 ? waited : with_path(waited + ", in ", paths, at.path)};
  } else if (at.cause.state == State::Stopped) {
    lines = {who + (stall.threads.size() == 1 ? " was" : " were") +
             " stopped by a signal or a debugger"};
  } else {
    const char* their = stall.threads.size() == 1 ? "its" : "their";
    const std::string what = stall.loop ? fmt::format(" did not come back to {} event loop", their)
                                        : " stayed far longer than usual in one call";
    lines = {who + what, with_path(indent + doing_text(at.cause), paths, at.path)};
  }
  if (stall.holder == 0 && !stall.holder_at) return lines;
  std::string holder = indent + (at.cause.lock() ? "held by " : "behind ");
  holder += stall.holder == 0 ? "several in turn" : std::to_string(stall.holder);
  if (!stall.holder_name.empty()) holder += " \"" + stall.holder_name + '"';
  lines.push_back(stall.holder_at ? with_path(holder + ", " + doing_text(stall.holder_at->cause),
                                              paths, stall.holder_at->path)
                                  : holder);
  return lines;
}

}  // namespace stacksnap
