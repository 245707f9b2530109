#include "formats/jsonl.h"

#include <fmt/core.h>

#include <unordered_map>
#include <utility>

#include "formats/escape.h"
#include "formats/thread_frames.h"

namespace stacksnap {
namespace {

std::string wait_json(const std::optional<Wait>& wait) {
  if (!wait) return "null";
  std::string text = "{\"call\":" + json_string(wait->call);
  const std::string& on = wait->on.empty() ? wait->kernel_function : wait->on;
  if (!on.empty()) text += ",\"on\":" + json_string(on);
  if (wait->holder != 0) text += ",\"holder\":" + std::to_string(wait->holder);
  if (wait->deadlock) text += ",\"deadlock\":true";
  return text + '}';
}

// Apart from `wait`, which scripts compare as a whole.
std::string wait_details_json(const std::optional<Wait>& wait) {
  if (!wait) return "";
  std::string text;
  const auto add = [&](std::string_view key, std::string_view value) {
    if (!value.empty()) text += fmt::format(",\"{}\":{}", key, json_string(value));
  };
  add("held", kHeldNames.at(static_cast<size_t>(wait->held)));
  if (wait->holder_process != 0) text += ",\"holder_pid\":" + std::to_string(wait->holder_process);
  add("holder_name", wait->holder_name);
  add("holder_is", kHolderIsNames.at(static_cast<size_t>(wait->holder_is)));
  add("text", wait->detail);
  add("kernel_function", wait->kernel_function);
  if (!wait->detail.empty() && wait->kind != CallKind::Futex)
    add("endpoint", kEndpointNames.at(static_cast<size_t>(wait->endpoint)));
  if (wait->identity != 0) add("identity", fmt::format("{:#x}", wait->identity));
  return text.empty() ? "" : ",\"wait_details\":{" + text.substr(1) + '}';
}

std::string frame_json(const Frame& frame) {
  std::string text = "{\"name\":" + json_string(frame.unproven ? frame.name + '?' : frame.name);
  if (frame.kind == FrameKind::Kernel) {
    text += R"(,"module":"[kernel]")";
  } else if (frame.module) {
    text += ",\"module\":" + json_string(frame.module->name);
  }
  if (frame.address) {
    text += fmt::format(R"(,"address":"{:#x}")", static_cast<uint64_t>(*frame.address));
  }
  if (!frame.file.empty()) text += ",\"file\":" + json_string(frame.file);
  if (frame.line > 0) text += ",\"line\":" + std::to_string(frame.line);
  if (frame.language != nullptr) {
    text +=
        fmt::format(R"(,"{}":"{}")", frame.kind == FrameKind::Script ? "language" : "compiled_from",
                    frame.language->id);
  }
  if (frame.kind == FrameKind::Inlined) text += R"(,"inlined":true)";
  if (frame.kind == FrameKind::Jit) text += R"(,"jit":true)";
  if (frame.module && frame.module->has_interpreter &&
      !is_named_as_interpreter(frame.module->name)) {
    text += R"(,"in_runtime":true)";
  }
  return text + '}';
}

class JsonlWriter final : public Writer {
 public:
  explicit JsonlWriter(const WriterSetup& setup) : stacks_(setup.stacks), sink_(setup.sink) {
    if (setup.frequency > 0) once_ = fmt::format(R"(,"frequency":{})", setup.frequency);
  }

  void add_throttling(const Throttling& cgroup) override {
    throttling_ = fmt::format(R"(,"cgroup":{{"path":{},"periods":{},"throttled":{}}})",
                              json_string(cgroup.path), cgroup.periods, cgroup.throttled);
  }

  void add(const Sample& sample) override {
    if (sample.origin == nullptr) return;
    const SampleOrigin& origin = *sample.origin;
    const Identity& who = origin.identity;
    const auto micros =
        std::chrono::floor<std::chrono::microseconds>(sample.round.unix_time).count();
    const std::string given =
        who.runtime_name.empty() ? "" : ",\"runtime_name\":" + json_string(who.runtime_name);
    std::string more =
        wait_details_json(origin.wait) + std::exchange(once_, {}) + std::exchange(throttling_, {});
    if (sample.cpu.ran != Duration()) {
      more += fmt::format(R"(,"ran_ns":{},"queued_ns":{})", sample.cpu.ran.count(),
                          sample.cpu.queued.count());
    }
    if (who.prefers_runtime_name) more += R"(,"jvm":true)";
    if (origin.is_runtimes_own) more += R"(,"runtimes_own":true)";
    if (origin.task) {
      more += ",\"task_of\":" + json_string(origin.task->runtime->id);
      if (!origin.task->creator.empty())
        more += ",\"started_by\":" + json_string(origin.task->creator);
    }
    const std::string line = fmt::format(
        R"({{"time":{}.{:06},"round":{},"pid":{},"tid":{},"process":{},"thread":{}{},"state":"{}",)"
        R"("wait":{},"complete":{}{},"frames":[{}]}})"
        "\n",
        micros / 1000000, micros % 1000000, sample.round.number, who.pid, who.tid,
        json_string(who.process), json_string(who.thread), given, state_name(origin.state),
        wait_json(origin.wait), origin.complete, more, frames_json(sample));
    for (uint64_t i = 0; i < sample.count; ++i) sink_.write(line);
  }

  // Stacks may be numbered anew after a flush.
  void flush(const RunInfo& /*run*/) override { frames_.clear(); }
  void finish(const RunInfo& /*run*/) override {}

 private:
  const std::string& frames_json(const Sample& sample) {
    const auto [entry, fresh] = frames_.try_emplace(sample.stack);
    std::string& text = entry->second;
    if (!fresh) return text;
    for (const Frame* frame : thread_frames(stacks_, sample)) {
      text += (text.empty() ? "" : ",") + frame_json(*frame);
    }
    return text;
  }

  const Stacks& stacks_;
  Sink& sink_;
  // Keys of the next object alone.
  std::string once_;
  std::string throttling_;
  std::unordered_map<StackId, std::string> frames_;
};

}  // namespace

std::unique_ptr<Writer> make_jsonl_writer(const WriterSetup& setup) {
  return std::make_unique<JsonlWriter>(setup);
}

}  // namespace stacksnap
