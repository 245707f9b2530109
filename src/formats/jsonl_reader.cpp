#include "formats/jsonl_reader.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "core/error.h"
#include "core/text.h"
#include "formats/folded_reader.h"
#include "formats/jsonl.h"
#include "formats/jsonl_survey.h"

namespace stacksnap {
namespace {

using Json = nlohmann::json;

// What is wrong with a line.
struct Fault : std::runtime_error {
  using std::runtime_error::runtime_error;
};

enum class Need { Optional, Required };

// Null if it is absent. `is` is one of Json's tests of type.
const Json* member(const Json& object, const char* key, bool (Json::*is)() const noexcept,
                   std::string_view kind, Need need = Need::Optional) {
  const auto found = object.find(key);
  if (found == object.end() || found->is_null()) {
    if (need == Need::Required) throw Fault(fmt::format("an object lacks \"{}\"", key));
    return nullptr;
  }
  if (!((*found).*is)()) throw Fault(fmt::format("\"{}\" is not {}", key, kind));
  return &*found;
}

std::string text_at(const Json& object, const char* key, Need need = Need::Optional) {
  const Json* value = member(object, key, &Json::is_string, "a string", need);
  return value != nullptr ? clean_text(value->get_ref<const std::string&>()) : "";
}

bool flag_at(const Json& object, const char* key) {
  const Json* value = member(object, key, &Json::is_boolean, "true or false");
  return value != nullptr && value->get<bool>();
}

// The limits leave room for sums.
double number_at(const Json& object, const char* key, double most, Need need = Need::Optional) {
  const Json* value = member(object, key, &Json::is_number, "a number", need);
  const double number = value != nullptr ? value->get<double>() : 0;
  if (number < 0 || number > most) throw Fault(fmt::format("\"{}\" is out of range", key));
  return number;
}

int id_at(const Json& object, const char* key, Need need = Need::Optional) {
  return static_cast<int>(number_at(object, key, INT32_MAX, need));
}

int64_t count_at(const Json& object, const char* key, Need need = Need::Optional) {
  return static_cast<int64_t>(number_at(object, key, need == Need::Required ? 1e12 : 1e18, need));
}

Duration unix_time_at(const Json& object, const char* key) {
  return std::chrono::milliseconds(static_cast<int64_t>(number_at(object, key, 4e12)));
}

// A name that a later version has added stands for the first.
template <typename Enum, size_t kCount>
Enum named(const std::array<std::string_view, kCount>& names, const std::string& name) {
  return static_cast<Enum>((std::ranges::find(names, name) - names.begin()) % kCount);
}

State state_of(const Json& line) {
  if (const auto state = state_named(text_at(line, "state", Need::Required))) return *state;
  throw Fault("\"state\" is not running, sleeping, uninterruptible or stopped");
}

Wait wait_of(const Json& object, const Json& details) {
  Wait wait{.call = text_at(object, "call", Need::Required),
            .on = text_at(object, "on"),
            .detail = text_at(details, "text"),
            .kernel_function = text_at(details, "kernel_function"),
            .kind = kind_of_call(text_at(object, "call")),
            .endpoint = named<Endpoint>(kEndpointNames, text_at(details, "endpoint")),
            .identity = parse_number<uint64_t>(text_at(details, "identity"), 16).value_or(0),
            .held = named<Held>(kHeldNames, text_at(details, "held")),
            .holder = id_at(object, "holder"),
            .holder_process = id_at(details, "holder_pid"),
            .holder_name = text_at(details, "holder_name"),
            .holder_is = named<HolderIs>(kHolderIsNames, text_at(details, "holder_is")),
            .is_tcp = flag_at(details, "tcp"),
            .watches_more = flag_at(details, "watches_more"),
            .since = unix_time_at(details, "since_ms"),
            .timed = flag_at(details, "timed"),
            .deadlock = flag_at(object, "deadlock")};
  wait.holder_is_guessed = details.contains("probable_holder");
  if (wait.holder_is_guessed) wait.holder = id_at(details, "probable_holder");
  if (wait.on == wait.kernel_function) wait.on.clear();
  complete_old_wait(wait, details.contains("endpoint"));
  wait.writes = wait.held == Held::Peer && wait.kind == CallKind::Write;
  return wait;
}

SampleOrigin origin_of(const Json& line) {
  SampleOrigin origin;
  origin.identity = {.pid = id_at(line, "pid", Need::Required),
                     .tid = id_at(line, "tid", Need::Required),
                     .process = text_at(line, "process"),
                     .thread = text_at(line, "thread"),
                     .runtime_name = text_at(line, "runtime_name"),
                     .prefers_runtime_name = flag_at(line, "jvm")};
  origin.is_runtimes_own = flag_at(line, "runtimes_own");
  origin.request = text_at(line, "request");
  origin.state = state_of(line);
  origin.ended_call = {text_at(line, "ended_call"), id_at(line, "errno")};
  origin.complete = !line.contains("complete") || flag_at(line, "complete");
  if (const Json* wait = member(line, "wait", &Json::is_object, "an object")) {
    static const Json kNone;
    const Json* details = member(line, "wait_details", &Json::is_object, "an object");
    origin.wait = wait_of(*wait, details != nullptr ? *details : kNone);
    if (origin.wait->holder != 0 && origin.wait->holder_process == 0) {
      origin.wait->holder_process = origin.identity.pid;
    }
  }
  if (origin.identity.tid == 0) {
    origin.task = {runtime_called(text_at(line, "task_of")), text_at(line, "started_by")};
    if (origin.wait && origin.wait->kind != CallKind::Runnable) origin.wait->kind = CallKind::Task;
    if (origin.task->runtime == nullptr) complete_old_task(origin);
  }
  return origin;
}

Record record_of(const Json& line) {
  Record record;
  const std::chrono::microseconds time(
      std::llround(number_at(line, "time", 4e9, Need::Required) * 1e6));
  record.round = {static_cast<uint64_t>(count_at(line, "round", Need::Required)), time};
  record.cpu = {Duration(count_at(line, "ran_ns")), Duration(count_at(line, "queued_ns"))};
  record.named.origin = origin_of(line);
  if (const Json* cgroup = member(line, "cgroup", &Json::is_object, "an object")) {
    record.cgroup = {text_at(*cgroup, "path"), static_cast<uint64_t>(count_at(*cgroup, "periods")),
                     static_cast<uint64_t>(count_at(*cgroup, "throttled"))};
  }
  return record;
}

Json parsed(std::string_view text) { return Json::parse(text, nullptr, false); }

}  // namespace

// Any line will do, so that a bad first one is refused as jsonl.
bool is_jsonl(std::string_view head) {
  if (trim(head).starts_with('[')) return false;
  while (!head.empty()) {
    const std::string_view line = trim(take_until(head, '\n'));
    if (line.starts_with('{') &&
        (line.find("\"round\":") != line.npos || line.find("\"complete\":") != line.npos)) {
      return true;
    }
  }
  return false;
}

Frame JsonlReader::frame_of(const Json& object) {
  Frame frame{.name = text_at(object, "name", Need::Required),
              .file = text_at(object, "file"),
              .line = id_at(object, "line")};
  frame.unproven = frame.name.size() > 1 && frame.name.ends_with('?');
  if (frame.unproven) frame.name.pop_back();
  if (const auto address = parse_number<uint64_t>(text_at(object, "address"), 16)) {
    frame.address = FileAddress{*address};
  }
  const std::string module = text_at(object, "module");
  const Runtime* script = runtime_called(text_at(object, "language"));
  frame.language = script != nullptr ? script : runtime_called(text_at(object, "compiled_from"));
  const bool is_mark = module.empty() && frame.name.starts_with('[') && frame.name.ends_with(']') &&
                       frame.name != "[unknown]";
  frame.kind = module == "[kernel]"         ? FrameKind::Kernel
               : script != nullptr          ? FrameKind::Script
               : flag_at(object, "inlined") ? FrameKind::Inlined
               : flag_at(object, "jit")     ? FrameKind::Jit
               : is_mark                    ? FrameKind::Mark
                                            : FrameKind::Native;
  if (module.empty() || frame.kind == FrameKind::Kernel) return frame;
  const bool runtime = is_named_as_interpreter(module) || flag_at(object, "in_runtime");
  auto& info = modules_[{module, runtime}];
  if (!info) {
    info = std::make_shared<ModuleInfo>(
        ModuleInfo{.name = module, .path = module, .has_interpreter = runtime});
  }
  frame.module = info;
  return frame;
}

std::vector<FrameId> JsonlReader::frames_of(const Json& array) {
  std::vector<FrameId> frames;
  for (auto frame = array.rbegin(); frame != array.rend(); ++frame) {
    frames.push_back(stacks_.intern(frame_of(*frame)));
  }
  return frames;
}

std::shared_ptr<const Survey> JsonlReader::survey_of(const Json& object) {
  auto survey = std::make_shared<Survey>();
  try {
    object.get_to<SurveyFacts>(*survey);
    for (const Json& group : object.value("groups", Json::array())) {
      SampleOrigin origin = origin_of(group);
      if (origin.task) {
        origin.task->since = unix_time_at(group, "since_ms");
        origin.task->may_hold = group.value("may_hold", std::vector<Address>());
      }
      survey->add(origin, id_at(group, "count"), stacks_,
                  frames_of(group.value("stack", Json::array())));
    }
  } catch (const Json::exception&) {
    throw Fault("\"survey\" has a value of the wrong type");
  }
  std::ranges::sort(survey->processes, {}, &ProcessFacts::pid);
  for (ProcessFacts& process : survey->processes) {
    process.title = clean_text(process.title);
    for (Connections& group : process.connections) group.on = clean_text(group.on);
  }
  for (Rival& rival : survey->rivals) rival.name = clean_text(rival.name);
  for (std::string& trouble : survey->troubles) trouble = clean_text(trouble);
  return survey;
}

// The frames come last, are most of a line, and have mostly been seen before.
Record JsonlReader::parse(std::string_view text) {
  constexpr size_t kMostTextBytes = 12 << 20;
  const size_t split = std::min(text.find(",\"frames\":["), text.size());
  std::string tail(text.substr(split));
  const auto known = frames_by_text_.find(tail);
  const bool is_known = known != frames_by_text_.end();
  const Json line = is_known ? parsed(std::string(text.substr(0, split)) + '}') : parsed(text);
  if (!line.is_object()) throw Fault("the line is not one whole JSON object");

  Record record = record_of(line);
  if (const Json* survey = member(line, "survey", &Json::is_object, "an object"))
    record.survey = survey_of(*survey);
  // Only a run's first object has it, and with --last that is not of round 1.
  if (line.contains("frequency")) end_recording();
  if (earlier_.frequency == 0) earlier_.frequency = number_at(line, "frequency", 1e9);
  record.named.frames =
      is_known ? known->second
               : frames_of(*member(line, "frames", &Json::is_array, "a list", Need::Required));
  if (!is_known && !tail.empty() && parsed('{' + tail.substr(1)).size() == 1) {
    if ((text_bytes_ += tail.size()) > kMostTextBytes) {
      frames_by_text_.clear();
      text_bytes_ = 0;
    }
    frames_by_text_.emplace(std::move(tail), record.named.frames);
  }
  return record;
}

// Puts back the frames that jsonl has as keys.
void JsonlReader::add_marks(Named& named) {
  std::vector<FrameId>& frames = named.frames;
  SampleOrigin& origin = named.origin;
  origin.has_script = origin.task || std::ranges::any_of(frames, [&](FrameId id) {
                        return stacks_.frame(id).kind == FrameKind::Script;
                      });
  const std::string_view outermost =
      frames.empty() ? std::string_view() : stacks_.frame(frames[0]).name;
  if (!origin.complete && outermost != "[running]" && outermost != "[kernel]") {
    frames.insert(frames.begin(),
                  stacks_.intern({.name = "[incomplete]", .kind = FrameKind::Mark}));
  }
  if (origin.task) {
    frames.insert(frames.begin(), stacks_.intern({.name = "[task]", .kind = FrameKind::Root}));
  }
}

void JsonlReader::number(Record& record) {
  Round& round = record.round;
  // Files get joined with cat. A recording has one first round.
  if (first_ && round.number == 1 && first_->number == 1 && round.unix_time != first_->unix_time) {
    end_recording();
  }
  if (!first_) first_ = last_ = round;
  if (round.number > last_.number) last_ = round;
  if (round.number < first_->number) first_ = round;
  round.number += earlier_.rounds;
  record.named.origin.recording = static_cast<uint32_t>(recordings_);
  Identity& who = record.named.origin.identity;
  // A task has no thread.
  who.serial = recordings_ << 32 | static_cast<uint32_t>(who.tid != 0 ? who.tid : -who.pid);
}

void JsonlReader::end_recording() {
  if (!first_) return;
  if (recordings_++ == 0) earlier_.started = first_->unix_time;
  earlier_.rounds += last_.number;
  steps_ += last_.number - first_->number;
  earlier_.elapsed += last_.unix_time - first_->unix_time;
  first_.reset();
}

void JsonlReader::read(TextLines& lines) {
  while (const std::optional<std::string_view> text = lines.next()) {
    if (is_no_sample(*text)) continue;
    Record record;
    try {
      record = parse(trim(*text));
    } catch (const Fault& fault) {
      if (lines.had_ending() || Json::accept(*text)) {
        throw Error(lines.here(fault.what()) +
                    "; leave the line out, or make it as --format jsonl writes it");
      }
      warnings_.push_back(lines.here("the last line is cut short, and was left out"));
      break;
    }
    add_marks(record.named);
    number(record);
    ++samples_;
    take_(record);
  }
  end_recording();
  if (lines.is_cut()) warnings_.push_back(lines.cut_text());
}

RunInfo JsonlReader::run() const {
  RunInfo run = earlier_;
  // One that was cut by --last or --between does not begin with round 1.
  run.rounds = steps_ + recordings_;
  if (run.frequency == 0 && run.elapsed > Duration()) {
    const double rate = static_cast<double>(steps_) / seconds(run.elapsed);
    run.frequency = rate < 10 ? rate : std::round(rate);
  }
  return run;
}

}  // namespace stacksnap
