#include "formats/jsonl.h"

#include <fmt/core.h>

#include <unordered_map>
#include <utility>

#include "formats/escape.h"
#include "formats/format.h"
#include "formats/jsonl_survey.h"
#include "formats/thread_frames.h"

namespace stacksnap {
namespace {

// These add a key, after a comma, unless its value is empty, 0 or false.
void add_text(std::string& json, const char* key, std::string_view value) {
  if (!value.empty()) json.append(",\"").append(key).append("\":").append(json_string(value));
}

void add_number(std::string& json, const char* key, int value) {
  if (value != 0) json.append(",\"").append(key).append("\":").append(std::to_string(value));
}

void add_flag(std::string& json, const char* key, bool value) {
  if (value) json.append(",\"").append(key).append("\":true");
}

std::string wait_json(const Wait& wait) {
  std::string text = "{\"call\":" + json_string(wait.call);
  add_text(text, "on", awaited_name(wait));
  if (!wait.holder_is_guessed) add_number(text, "holder", wait.holder);
  add_flag(text, "deadlock", wait.deadlock);
  return text + '}';
}

// Apart from `wait`, which scripts compare as a whole.
std::string wait_details_json(const Wait& wait) {
  std::string text;
  add_text(text, "held", kHeldNames.at(static_cast<size_t>(wait.held)));
  add_number(text, "holder_pid", wait.holder_process);
  add_text(text, "holder_name", wait.holder_name);
  add_text(text, "holder_is", kHolderIsNames.at(static_cast<size_t>(wait.holder_is)));
  add_text(text, "text", wait.detail);
  add_text(text, "kernel_function", wait.kernel_function);
  if (wait.holder_is_guessed) text += ",\"probable_holder\":" + std::to_string(wait.holder);
  if (wait.since != Duration())
    text += fmt::format(",\"since_ms\":{}", wait.since / std::chrono::milliseconds(1));
  add_flag(text, "timed", wait.timed);
  add_flag(text, "tcp", wait.is_tcp);
  add_flag(text, "watches_more", wait.watches_more);
  if ((!wait.detail.empty() || !wait.on.empty()) && wait.kind != CallKind::Futex)
    add_text(text, "endpoint", kEndpointNames.at(static_cast<size_t>(wait.endpoint)));
  if (wait.identity != 0) add_text(text, "identity", fmt::format("{:#x}", wait.identity));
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
  add_text(text, "file", frame.file);
  if (frame.line > 0) add_number(text, "line", frame.line);
  if (frame.language != nullptr) {
    text +=
        fmt::format(R"(,"{}":"{}")", frame.kind == FrameKind::Script ? "language" : "compiled_from",
                    frame.language->language);
  }
  add_flag(text, "inlined", frame.kind == FrameKind::Inlined);
  add_flag(text, "jit", frame.kind == FrameKind::Jit);
  if (frame.module && frame.module->has_interpreter)
    add_flag(text, "in_runtime", !is_named_as_interpreter(frame.module->name));
  return text + '}';
}

// The keys that a sample shares with a group in a survey.
std::string origin_json(const SampleOrigin& origin) {
  const Identity& who = origin.identity;
  std::string text = fmt::format(R"("pid":{},"tid":{},"process":{},"thread":{})", who.pid, who.tid,
                                 json_string(who.process), json_string(who.thread));
  add_text(text, "runtime_name", who.runtime_name);
  text += fmt::format(R"(,"state":"{}","wait":{},"complete":{})", state_name(origin.state),
                      origin.wait ? wait_json(*origin.wait) : "null", origin.complete);
  if (origin.wait) text += wait_details_json(*origin.wait);
  if (!origin.ended_call.name.empty()) {
    text += fmt::format(R"(,"ended_call":{},"errno":{})", json_string(origin.ended_call.name),
                        origin.ended_call.error);
  }
  add_text(text, "request", origin.request);
  add_flag(text, "jvm", who.prefers_runtime_name);
  add_flag(text, "runtimes_own", origin.is_runtimes_own);
  if (origin.task) {
    add_text(text, "task_of", origin.task->runtime->id);
    add_text(text, "started_by", origin.task->creator);
  }
  return text;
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
    const TaskFacts task = origin.task.value_or(TaskFacts());
    text += fmt::format(R"({}{{{},"count":{},"since_ms":{},"may_hold":{},"stack":[{}]}})",
                        text.ends_with('[') ? "" : ",", origin_json(origin), count,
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
    std::string keys =
        origin_json(*sample.origin) + std::exchange(once_, {}) + std::exchange(throttling_, {});
    if (sample.cpu.ran != Duration()) {
      keys += fmt::format(R"(,"ran_ns":{},"queued_ns":{})", sample.cpu.ran.count(),
                          sample.cpu.queued.count());
    }
    const auto [frames, fresh] = frames_.try_emplace(sample.stack);
    if (fresh) frames->second = ",\"frames\":[" + frames_json(stacks_, sample) + "]}\n";
    for (uint64_t i = 0; i < sample.count; ++i) {
      write_held();
      held_ = {fmt::format(R"({{"time":{}.{:06},"round":{},{})", micros / 1000000, micros % 1000000,
                           sample.round.number, keys),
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
