#include "formats/pprof_encoder.h"

#include <cmath>
#include <protozero/pbf_writer.hpp>
#include <utility>

#include "formats/pprof_fields.h"
#include "profile/frame_text.h"

namespace stacksnap {
namespace {

constexpr size_t kBatchSize = 64 << 10;

// A message of integers alone. A field that is left out reads as zero.
std::string message(std::initializer_list<std::pair<int, uint64_t>> fields) {
  std::string bytes;
  protozero::pbf_writer writer(bytes);
  for (const auto& [field, value] : fields) {
    if (value != 0) writer.add_uint64(field, value);
  }
  return bytes;
}

}  // namespace

PprofEncoder::PprofEncoder(const WriterSetup& setup, const RunInfo& run)
    : setup_(setup),
      period_(run.frequency > 0 ? std::llround(1e9 / run.frequency) : 0),
      out_(setup.sink) {
  // Our own reader knows a pprof file by this first field, so the strings follow it.
  write_field(profile_field::SampleType, message({{type_field::Type, 1}, {type_field::Unit, 2}}));
  for (const char* text : {"", "samples", "count"}) string(text);
  if (period_ > 0) {
    write_field(profile_field::SampleType, value_type("wall", "nanoseconds"));
    write_field(profile_field::PeriodType, value_type("wall", "nanoseconds"));
  }
  const int64_t comment = string("stacksnap: " + run.subject);
  pending_ += message({{profile_field::Time, run.started.count()},
                       {profile_field::Duration, run.elapsed.count()},
                       {profile_field::Period, period_},
                       {profile_field::Comment, comment}});

  // pprof takes the first mapping for the program.
  for (FrameId id = 0; id < setup_.stacks.frame_count() && mappings_.empty(); ++id) {
    const Frame& frame = setup_.stacks.frame(id);
    if (frame.module && frame.module->path.starts_with('/') &&
        frame.module->name.find(".so") == std::string::npos) {
      mapping(frame);
    }
  }
}

void PprofEncoder::add_sample(StackId stack, uint64_t count, const PprofLabels* labels) {
  std::string bytes;
  protozero::pbf_writer sample(bytes);
  const std::vector<uint64_t> locations = locations_of(stack);
  sample.add_packed_uint64(sample_field::Locations, locations.begin(), locations.end());
  const uint64_t values[] = {count, count * period_};
  sample.add_packed_uint64(sample_field::Values, values, values + (period_ > 0 ? 2 : 1));

  // Ids are text too: pprof would take a number for an amount.
  const auto label = [&](const std::string& key, const std::string& text) {
    if (text.empty()) return;
    sample.add_message(sample_field::Label, message({{label_field::Key, string(key)},
                                                     {label_field::Text, string(text)}}));
  };
  if (labels != nullptr) {
    label("process", labels->identity.process);
    label("pid", std::to_string(labels->identity.pid));
    label("thread", labels->identity.thread);
    label("tid", std::to_string(labels->identity.tid));
    label("state", std::string(state_name(labels->state)));
  }
  write_field(profile_field::Sample, bytes);
}

void PprofEncoder::finish() {
  out_.write(pending_);
  out_.finish();
}

// Innermost first. A location is a frame together with those that were inlined into it.
std::vector<uint64_t> PprofEncoder::locations_of(StackId stack) {
  const std::vector<FrameId> frames = setup_.stacks.frames(stack);
  std::vector<uint64_t> locations;
  for (size_t end = frames.size(), start = end; start-- > 0;) {
    const bool is_inlined = setup_.stacks.frame(frames[start]).kind == FrameKind::Inlined &&
                            start > 0 &&
                            setup_.stacks.frame(frames[start - 1]).kind != FrameKind::Root;
    if (is_inlined) continue;
    locations.push_back(location(std::span(frames).subspan(start, end - start)));
    end = start;
  }
  return locations;
}

uint64_t PprofEncoder::location(std::span<const FrameId> frames) {
  StackId id = kEmptyStack;
  for (FrameId frame : frames) id = inlinings_.push(id, frame);
  written_.resize(inlinings_.size());
  if (written_[id]) return id;
  written_[id] = true;

  const Frame& outer = setup_.stacks.frame(frames.front());
  const auto address = static_cast<uint64_t>(outer.address.value_or(FileAddress{}));
  std::string bytes = message({{location_field::Id, id},
                               {location_field::Mapping, mapping(outer)},
                               {location_field::Address, outer.module ? address : 0}});
  protozero::pbf_writer writer(bytes);
  for (auto at = frames.rbegin(); at != frames.rend(); ++at) {
    const Frame& frame = setup_.stacks.frame(*at);
    writer.add_message(location_field::Line,
                       message({{line_field::Function, function(frame)},
                                {line_field::Number, setup_.lines ? frame.line : 0}}));
  }
  write_field(profile_field::Location, bytes);
  return id;
}

// Where the system name equals the name, pprof strips the templates from it. So it has one only to
// keep the mark of generated code for --read.
uint64_t PprofEncoder::function(const Frame& frame) {
  // pprof adds functions up by name, and has a mark of its own only for the inlined ones.
  const std::string_view suffix = frame.kind == FrameKind::Kernel ? kind_suffix(frame) : "";
  const int64_t name = string(frame_label(frame, false).append(suffix));
  const int64_t folded = kind_suffix(frame) == "_[j]" ? string(frame_text(frame, false)) : 0;
  const int64_t file = setup_.lines ? string(frame.file) : 0;
  const auto [at, is_new] = functions_.try_emplace({name, file}, functions_.size() + 1);
  if (is_new) {
    write_field(profile_field::Function, message({{function_field::Id, at->second},
                                                  {function_field::Name, name},
                                                  {function_field::SystemName, folded},
                                                  {function_field::File, file}}));
  }
  return at->second;
}

// A module lies at its file addresses, so that the samples of all processes add up.
uint64_t PprofEncoder::mapping(const Frame& frame) {
  if (!frame.module) return 0;
  const ModuleInfo& module = *frame.module;
  const int64_t path = string(module.path.empty() ? module.name : module.path);
  const int64_t build_id = string(module.build_id);
  const auto [at, is_new] = mappings_.try_emplace({path, build_id}, mappings_.size() + 1);
  if (is_new) {
    // Without HasFunctions, pprof would go looking for the file.
    write_field(profile_field::Mapping, message({{mapping_field::Id, at->second},
                                                 {mapping_field::Start, module.code.start},
                                                 {mapping_field::Limit, module.code.end},
                                                 {mapping_field::Offset, module.code_offset},
                                                 {mapping_field::File, path},
                                                 {mapping_field::BuildId, build_id},
                                                 {mapping_field::HasFunctions, 1},
                                                 {mapping_field::HasFiles, setup_.lines},
                                                 {mapping_field::HasLines, setup_.lines}}));
  }
  return at->second;
}

int64_t PprofEncoder::string(const std::string& text) {
  const auto [at, is_new] = strings_.try_emplace(text, strings_.size());
  if (is_new) write_field(profile_field::String, text);
  return at->second;
}

std::string PprofEncoder::value_type(const std::string& type, const std::string& unit) {
  return message({{type_field::Type, string(type)}, {type_field::Unit, string(unit)}});
}

void PprofEncoder::write_field(int field, const std::string& bytes) {
  protozero::pbf_writer(pending_).add_bytes(field, bytes);
  if (pending_.size() < kBatchSize) return;
  out_.write(pending_);
  pending_.clear();
}

}  // namespace stacksnap
