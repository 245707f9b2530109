#include "formats/jsonl.h"

#include <fmt/core.h>

#include <unordered_map>
#include <utility>

#include "formats/escape.h"
#include "formats/jsonl_survey.h"
#include "formats/thread_frames.h"

namespace stacksnap {
namespace {

std::string wait_json(const std::optional<Wait>& wait) {
  if (!wait) return "null";
  std::string text = "{\"call\":" + json_string(wait->call);
  const std::string& on = wait->on.empty() ? wait->kernel_function : wait->on;
  if (!on.empty()) text += ",\"on\":" + json_string(on);
  if (wait->holder != 0 && !wait->holder_is_guessed)
    text += ",\"holder\":" + std::to_string(wait->holder);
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
  if (wait->holder_is_guessed) text += ",\"probable_holder\":" + std::to_string(wait->holder);
  if (wait->since != Duration())
    text += fmt::format(",\"since_ms\":{}", wait->since / std::chrono::milliseconds(1));
  for (const auto& [key, is] : {std::pair("timed", wait->timed),
                                {"tcp", wait->is_tcp},
                                {"watches_more", wait->watches_more}}) {
    if (is) text += fmt::format(",\"{}\":true", key);
  }
  if ((!wait->detail.empty() || !wait->on.empty()) && wait->kind != CallKind::Futex)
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
                    frame.language->language);
  }
  if (frame.kind == FrameKind::Inlined) text += R"(,"inlined":true)";
  if (frame.kind == FrameKind::Jit) text += R"(,"jit":true)";
  if (frame.module && frame.module->has_interpreter &&
      !is_named_as_interpreter(frame.module->name)) {
    text += R"(,"in_runtime":true)";
  }
  return text + '}';
}

// The keys that a sample shares with a group in a survey: who it is, up to `complete`, and the
// rest.
std::pair<std::string, std::string> origin_json(const SampleOrigin& origin) {
  const Identity& who = origin.identity;
  const std::string given =
      who.runtime_name.empty() ? "" : ",\"runtime_name\":" + json_string(who.runtime_name);
  std::string more = wait_details_json(origin.wait);
  if (!origin.ended_call.name.empty()) {
    more += fmt::format(R"(,"ended_call":{},"errno":{})", json_string(origin.ended_call.name),
                        origin.ended_call.error);
  }
  if (!origin.request.empty()) more += ",\"request\":" + json_string(origin.request);
  if (who.prefers_runtime_name) more += R"(,"jvm":true)";
  if (origin.is_runtimes_own) more += R"(,"runtimes_own":true)";
  if (origin.task) {
    more += ",\"task_of\":" + json_string(origin.task->runtime->id);
    if (!origin.task->creator.empty())
      more += ",\"started_by\":" + json_string(origin.task->creator);
  }
  return {
      fmt::format(
          R"("pid":{},"tid":{},"process":{},"thread":{}{},"state":"{}","wait":{},"complete":{})",
          who.pid, who.tid, json_string(who.process), json_string(who.thread), given,
          state_name(origin.state), wait_json(origin.wait), origin.complete),
      more};
}

std::string frames_json(const Stacks& stacks, const Sample& sample) {
  std::string text;
  for (const Frame* frame : thread_frames(stacks, sample))
    text += (text.empty() ? "" : ",") + frame_json(*frame);
  return text;
}

std::string survey_json(const Survey& survey) {
  std::string text = nlohmann::json(static_cast<const SurveyFacts&>(survey)).dump();
  text.pop_back();
  text += ",\"groups\":[";
  for (const auto& [origin, count, stack] : survey.groups) {
    const auto [who, more] = origin_json(origin);
    const TaskFacts task = origin.task.value_or(TaskFacts());
    text += fmt::format(R"({}{{{}{},"count":{},"since_ms":{},"may_hold":{},"stack":[{}]}})",
                        text.ends_with('[') ? "" : ",", who, more, count,
                        nlohmann::json(task.since).dump(), nlohmann::json(task.may_hold).dump(),
                        frames_json(survey.stacks, {stack, count, &origin}));
  }
  return ",\"survey\":" + text + "]}";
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
    const auto micros =
        std::chrono::floor<std::chrono::microseconds>(sample.round.unix_time).count();
    auto [who, more] = origin_json(*sample.origin);
    more += std::exchange(once_, {}) + std::exchange(throttling_, {});
    if (sample.cpu.ran != Duration()) {
      more += fmt::format(R"(,"ran_ns":{},"queued_ns":{})", sample.cpu.ran.count(),
                          sample.cpu.queued.count());
    }
    const auto [frames, fresh] = frames_.try_emplace(sample.stack);
    if (fresh) frames->second = ",\"frames\":[" + frames_json(stacks_, sample) + "]}\n";
    for (uint64_t i = 0; i < sample.count; ++i) {
      write_held();
      held_ = {fmt::format(R"({{"time":{}.{:06},"round":{},{}{})", micros / 1000000,
                           micros % 1000000, sample.round.number, who, more),
               frames->second};
    }
  }

  void add_survey(const std::shared_ptr<const Survey>& survey) override {
    survey_ = survey_json(*survey);
    awaits_survey_ = false;
    write_held();
  }

  // Stacks may be numbered anew after a flush.
  void flush(const RunInfo& /*run*/) override {
    frames_.clear();
    if (!awaits_survey_) write_held();
  }
  void finish(const RunInfo& /*run*/) override { write_held(); }

 private:
  // A survey has no line of its own, so the last one is held back, for a survey to join it.
  void write_held() {
    if (held_.first.empty()) return;
    sink_.write(std::exchange(held_.first, {}) + std::exchange(survey_, {}) + held_.second);
  }

  const Stacks& stacks_;
  Sink& sink_;
  // Keys of the next object alone.
  std::string once_;
  std::string throttling_;
  std::string survey_;
  std::pair<std::string, std::string> held_;  // before its frames, and from there
  bool awaits_survey_ = true;                 // a single round may have no later line
  std::unordered_map<StackId, std::string> frames_;
};

}  // namespace

std::unique_ptr<Writer> make_jsonl_writer(const WriterSetup& setup) {
  return std::make_unique<JsonlWriter>(setup);
}

}  // namespace stacksnap
