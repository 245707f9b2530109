// speedscope's JSON: a profile for each thread, in time order, with runs of equal samples as one.
#include <fmt/core.h>

#include <algorithm>

#include "formats/escape.h"
#include "formats/format.h"
#include "profile/frame_text.h"
#include "profile/tally.h"

namespace stacksnap {
namespace {

struct Run {
  StackId stack = kEmptyStack;
  uint64_t count = 0;
};

struct Timeline {
  Identity identity;
  std::vector<Run> runs;
  uint64_t running = 0;
};

std::string title_of(const Identity& who) {
  const std::string& thread = who.thread.empty() ? who.process : who.best_name();
  if (who.tid == 0) return fmt::format("tasks in {} ({})", who.process, who.pid);
  if (who.tid == who.pid) return fmt::format("{} ({})", thread, who.tid);
  return fmt::format("{} ({}) in {} ({})", thread, who.tid, who.process, who.pid);
}

// Written as it goes, and not built as a document first, which would take many times its size.
class SpeedscopeWriter : public Writer {
 public:
  explicit SpeedscopeWriter(const WriterSetup& setup) : setup_(setup) {}

  void add(const Sample& sample) override {
    if (sample.origin == nullptr) return saved_.add(sample);
    const Identity& identity = sample.origin->identity;
    const auto [place, is_new] = by_serial_.try_emplace(identity.serial, timelines_.size());
    if (is_new) timelines_.emplace_back();
    Timeline& timeline = timelines_[place->second];
    if (timeline.runs.empty() || timeline.runs.back().stack != sample.stack) {
      timeline.runs.push_back({sample.stack});
      timeline.identity = identity;  // it goes by its last name
    }
    timeline.runs.back().count += sample.count;
    if (sample.origin->state == State::Running) timeline.running += sample.count;
  }

  void finish(const RunInfo& run) override {
    names_ = number_frames(setup_.stacks, setup_.lines);
    indices_.assign(names_.example.size(), kUnused);
    // It opens on the thread that ran the most.
    const auto busiest = std::max_element(
        timelines_.begin(), timelines_.end(),
        [](const Timeline& a, const Timeline& b) { return a.running < b.running; });
    write(fmt::format(R"({{"$schema":"https://www.speedscope.app/file-format-schema.json",)"
                      R"("exporter":"stacksnap","frequency":{},"name":{},"activeProfileIndex":{},)"
                      R"("profiles":[)",
                      run.frequency, json_string(run.subject), busiest - timelines_.begin()));
    for (const Timeline& timeline : timelines_) {
      if (&timeline != timelines_.data()) write(",");
      write_profile(title_of(timeline.identity), timeline.runs, run.frequency);
    }
    if (timelines_.empty() || !saved_.entries().empty()) {
      if (!timelines_.empty()) write(",");
      // Folded text has no threads and no time.
      std::vector<Run> runs;
      for (const auto& [stack, counts, base] : saved_.entries())
        runs.push_back({stack, counts.all});
      write_profile(run.subject, runs, run.frequency);
    }
    write("],\n\"shared\":{\"frames\":[");
    write_frames();
    write("]}}\n");
  }

 private:
  static constexpr uint32_t kUnused = ~0U;

  void write(std::string_view text) { setup_.sink.write(text); }

  void write_profile(const std::string& title, const std::vector<Run>& runs, double frequency) {
    write(
        fmt::format("\n"
                    R"({{"type":"sampled","name":{},"unit":"{}","samples":[)",
                    json_string(title), frequency > 0 ? "milliseconds" : "none"));
    std::vector<uint64_t> counts;
    std::string last;
    for (const Run& run : runs) {
      std::string text = stack_text(run.stack);
      if (text != last) {
        write(counts.empty() ? text : ',' + text);
        counts.push_back(0);
        last = std::move(text);
      }
      counts.back() += run.count;
    }

    const auto weight = [&](uint64_t count) {
      return frequency > 0 ? fmt::format("{}", count * 1000.0 / frequency) : std::to_string(count);
    };
    write("],\"weights\":[");
    uint64_t total = 0;
    for (uint64_t count : counts) {
      write(total == 0 ? weight(count) : ',' + weight(count));
      total += count;
    }
    write(fmt::format(R"(],"startValue":0,"endValue":{}}})", weight(total)));
  }

  std::string stack_text(StackId stack) {
    std::string text = "[";
    for (FrameId id : setup_.stacks.frames(stack)) {
      uint32_t& index = indices_[names_.of_frame[id]];
      if (index == kUnused) {
        index = used_.size();
        used_.push_back(id);
      }
      if (text.size() > 1) text += ',';
      text += std::to_string(index);
    }
    return text + ']';
  }

  void write_frames() {
    for (FrameId id : used_) {
      const Frame& frame = setup_.stacks.frame(id);
      write(id == used_[0] ? "\n" : ",\n");
      write("{\"name\":" +
            json_string(frame_label(frame, setup_.lines) + std::string(kind_suffix(frame))));
      if (setup_.lines && frame.line > 0) {
        write(fmt::format(R"(,"file":{},"line":{})", json_string(frame.file), frame.line));
      }
      write("}");
    }
  }

  WriterSetup setup_;
  std::vector<Timeline> timelines_;
  std::unordered_map<uint64_t, size_t> by_serial_;
  Tally saved_;

  FrameNames names_;
  std::vector<uint32_t> indices_;  // by name: its place in used_
  std::vector<FrameId> used_;
};

}  // namespace

std::unique_ptr<Writer> make_speedscope_writer(const WriterSetup& setup) {
  return std::make_unique<SpeedscopeWriter>(setup);
}

}  // namespace stacksnap
