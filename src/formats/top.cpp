#include "formats/top.h"

#include <fmt/core.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <cstdlib>
#include <limits>
#include <tuple>
#include <utility>

#include "formats/wording.h"
#include "profile/frame_text.h"
#include "profile/tally.h"

namespace stacksnap {
namespace {

struct Function {
  uint64_t self = 0;
  Counts total;
  uint64_t counted_for = 0;  // the last stack that added to `total`
};

using Functions = std::unordered_map<std::string, Function>;

struct Window {
  size_t rows = std::numeric_limits<size_t>::max();
  size_t columns = std::numeric_limits<size_t>::max();

  bool operator==(const Window&) const = default;
};

// Some rows are left for the summary and the prompt, and the last column lest a full line wrap.
std::optional<Window> window_of(const Sink& sink) {
  const char* kind = getenv("TERM");
  if (sink.terminal() < 0 || (kind != nullptr && std::string_view(kind) == "dumb")) return {};
  winsize size{};
  ioctl(sink.terminal(), TIOCGWINSZ, &size);
  const size_t rows = size.ws_row > 1 ? size.ws_row : 24;
  return Window{rows - std::clamp<size_t>(rows / 4, 1, 5), size.ws_col > 1 ? size.ws_col - 1U : 79};
}

class TopWriter : public Writer {
 public:
  explicit TopWriter(const WriterSetup& setup) : setup_(setup) {}

  void add(const Sample& sample) override { tally_.add(sample); }

  void flush(const RunInfo& run) override {
    count_functions();
    if (const std::optional<Window> window = window_of(setup_.sink)) redraw(run, *window);
  }

  void finish(const RunInfo& run) override {
    tally_.find_states(setup_.stacks);
    flush(run);
    if (drawn_in_) return;
    for (const std::string& line : table(run, Window().rows)) setup_.sink.write(line + '\n');
  }

 private:
  void count_functions() {
    std::unordered_map<FrameId, Function*> by_frame;
    for (const auto& [stack, counts] : tally_.entries()) {
      samples_ += counts;
      ++stacks_counted_;
      for (StackId at = stack; at != kEmptyStack; at = setup_.stacks.parent(at)) {
        const Frame& frame = setup_.stacks.frame(setup_.stacks.leaf(at));
        if (frame.kind == FrameKind::Root && at != stack) break;
        Function*& function = by_frame[setup_.stacks.leaf(at)];
        if (function == nullptr) function = &functions_[frame_text(frame, setup_.lines)];
        if (at == stack) function->self += counts.all;
        if (std::exchange(function->counted_for, stacks_counted_) != stacks_counted_) {
          function->total += counts;
        }
      }
    }
    tally_.clear();
  }

  // RUNNING and WAITING are the two parts of TOTAL, in the time of all threads added up.
  std::vector<std::string> table(const RunInfo& run, size_t most_lines) const {
    std::vector<const Functions::value_type*> ranked;
    ranked.reserve(functions_.size());
    for (const auto& function : functions_) ranked.push_back(&function);
    std::sort(ranked.begin(), ranked.end(), [](const auto* a, const auto* b) {
      return std::tie(b->second.self, b->second.total.all, a->first) <
             std::tie(a->second.self, a->second.total.all, b->first);
    });

    const auto amount = [&](uint64_t count) -> std::string {
      if (count == 0) return "-";
      return run.frequency > 0 ? time_text(count / run.frequency) : std::to_string(count);
    };
    const auto split = [&](const std::string& running, const std::string& waiting) {
      return tally_.has_states() ? fmt::format(" {:>9} {:>9}", running, waiting) : "";
    };
    std::vector<std::string> lines = {
        fmt::format("{}: {}", fit_text(run.subject, 32), run_text(run, samples_.all)),
        fmt::format("  SELF   TOTAL{}  FUNCTION", split("RUNNING", "WAITING"))};
    for (size_t i = 0; i < ranked.size() && lines.size() < most_lines; ++i) {
      const auto& [name, function] = *ranked[i];
      lines.push_back(fmt::format(
          "{:5.1f}% {:6.1f}%{}  {}", percent(function.self, samples_.all),
          percent(function.total.all, samples_.all),
          split(amount(function.total.running), amount(function.total.waiting())), name));
    }
    lines.resize(std::min(lines.size(), most_lines));
    return lines;
  }

  // In place, with no mode of the terminal changed: so there is nothing to restore, however the run
  // is ended or suspended, and the last table stays in view.
  void redraw(const RunInfo& run, const Window& window) {
    std::string screen = "\r";
    if (drawn_in_ && *drawn_in_ != window) {
      screen += "\033[H\033[J";  // the terminal has rewrapped the last table
    } else if (drawn_in_) {
      screen += fmt::format("\033[{}A", drawn_lines_);
    }
    const std::vector<std::string> lines = table(run, window.rows);
    for (const std::string& line : lines) screen += fit_text(line, window.columns) + "\033[K\n";
    setup_.sink.write(screen + "\033[J");
    drawn_in_ = window;
    drawn_lines_ = lines.size();
  }

  WriterSetup setup_;
  Tally tally_;
  Functions functions_;
  Counts samples_;
  uint64_t stacks_counted_ = 0;
  std::optional<Window> drawn_in_;
  size_t drawn_lines_ = 0;
};

}  // namespace

std::unique_ptr<Writer> make_top_writer(const WriterSetup& setup) {
  return std::make_unique<TopWriter>(setup);
}

}  // namespace stacksnap
