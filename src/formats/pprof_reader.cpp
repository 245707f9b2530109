// Reads pprof's Profile message.
#include <fmt/core.h>

#include <protozero/pbf_reader.hpp>
#include <unordered_map>

#include "core/error.h"
#include "core/text.h"
#include "formats/folded.h"
#include "formats/foreign.h"
#include "formats/pprof_fields.h"
#include "profile/frame_text.h"

namespace stacksnap {
namespace {

using Wire = protozero::pbf_wire_type;

// Each field's numbers, packed or not, and its messages.
class Message {
 public:
  explicit Message(std::string_view bytes) : bytes_(bytes) {}

  std::vector<std::string_view> parts(uint32_t field) const {
    std::vector<std::string_view> found;
    for (auto in = reader(); in.next(field, Wire::length_delimited);) {
      const auto view = in.get_view();
      found.emplace_back(view.data(), view.size());
    }
    return found;
  }

  std::vector<uint64_t> numbers(uint32_t field) const {
    std::vector<uint64_t> found;
    for (auto in = reader(); in.next(field);) {
      if (in.has_wire_type(Wire::varint)) {
        found.push_back(in.get_uint64());
      } else if (in.has_wire_type(Wire::length_delimited)) {
        for (const uint64_t number : in.get_packed_uint64()) found.push_back(number);
      } else {
        in.skip();
      }
    }
    return found;
  }

  uint64_t operator[](uint32_t field) const {
    const std::vector<uint64_t> all = numbers(field);
    return all.empty() ? 0 : all.back();
  }

 private:
  protozero::pbf_reader reader() const { return {bytes_.data(), bytes_.size()}; }

  std::string_view bytes_;
};

class PprofReader {
 public:
  PprofReader(const Message& profile, Stacks& stacks)
      : profile_(profile), stacks_(stacks), strings_(profile.parts(profile_field::String)) {
    is_ours_ = text(profile[profile_field::Comment]).starts_with(kMessagePrefix);
    for (const std::string_view bytes : profile.parts(profile_field::Function)) {
      const Message function(bytes);
      // In our own, the second name is the folded one.
      const uint64_t folded = is_ours_ ? function[function_field::SystemName] : 0;
      functions_[function[function_field::Id]] = {
          text(folded != 0 ? folded : function[function_field::Name]),
          text(function[function_field::File])};
    }
    for (const std::string_view bytes : profile.parts(profile_field::Location))
      add_location(Message(bytes));
  }

  std::string read(const TakeStack& take) const {
    const auto [column, what] = choose_column();
    std::vector<FrameId> frames;
    for (const std::string_view bytes : profile_.parts(profile_field::Sample)) {
      const Message sample(bytes);
      const uint64_t count = sample.numbers(sample_field::Values).at(column);
      if (count > INT64_MAX)
        throw Error("it has negative counts, as a difference does; use --base on the two profiles");
      frames.clear();
      for (const uint64_t id : sample.numbers(sample_field::Locations)) {
        if (frames.size() > kDeepestStack) break;
        std::ranges::copy(locations_.at(id), std::back_inserter(frames));
      }
      std::ranges::reverse(frames);
      take(frames, Amount{count} * kBillion);
    }
    return what;
  }

 private:
  // Far longer than any name, lest one string be copied for each of many frames.
  std::string_view text(uint64_t index) const { return strings_.at(index).substr(0, 64 << 10); }

  // That of the samples, or else the one that pprof itself would show.
  std::pair<size_t, std::string> choose_column() const {
    const std::vector<std::string_view> types = profile_.parts(profile_field::SampleType);
    const uint64_t preferred = profile_[profile_field::DefaultType];
    size_t column = types.size() - 1;
    for (size_t i = 0; i < types.size(); ++i) {
      const uint64_t name = Message(types[i])[type_field::Type];
      if (text(name) == "samples") return {i, ""};
      if (name == preferred) column = i;
    }
    const Message type(types.at(column));
    return {column, clean_text(fmt::format("{} ({})", text(type[type_field::Type]),
                                           text(type[type_field::Unit])))};
  }

  // Others always give lines and inlined calls, which we do only when asked. So theirs are left
  // out, and a function is one frame, as in a run of ours.
  void add_location(const Message& location) {
    constexpr size_t kMostInlined = 1000;
    std::vector<FrameId> frames;
    const std::vector<std::string_view> lines = location.parts(location_field::Line);
    if (lines.size() > kMostInlined) throw std::out_of_range("inlined calls");
    for (const std::string_view& bytes : lines) {
      const Message line(bytes);
      auto [name, file] = functions_.at(line[line_field::Function]);
      const auto number = static_cast<int>(is_ours_ ? line[line_field::Number] : 0);
      const std::string in_name = fmt::format(" ({})", file);
      if (number > 0 && name.ends_with(in_name)) {
        name.remove_suffix(in_name.size());
      } else if (location[location_field::Mapping] != 0) {
        file.remove_prefix(file.rfind('/') + 1);
      }
      Frame frame = parse_frame(name);
      if (is_ours_ && &bytes != &lines.back()) frame.kind = FrameKind::Inlined;
      if (number > 0) std::tie(frame.file, frame.line) = std::pair(clean_text(file), number);
      frames.push_back(stacks_.intern(frame));
    }
    if (frames.empty())
      frames = {stacks_.intern({.name = fmt::format("{:#x}", location[location_field::Address])})};
    locations_[location[location_field::Id]] = std::move(frames);
  }

  const Message& profile_;
  Stacks& stacks_;
  std::vector<std::string_view> strings_;
  bool is_ours_ = false;
  std::unordered_map<uint64_t, std::pair<std::string_view, std::string_view>> functions_;
  std::unordered_map<uint64_t, std::vector<FrameId>> locations_;  // innermost first
};

}  // namespace

std::string read_pprof(const std::string& bytes, Stacks& stacks, const TakeStack& take) {
  constexpr const char* kDamaged = "this pprof profile is damaged or cut short; copy it again";
  try {
    const Message profile(bytes);
    return PprofReader(profile, stacks).read(take);
  } catch (const protozero::exception&) {
    throw Error(kDamaged);
  } catch (const std::out_of_range&) {
    throw Error(kDamaged);
  }
}

}  // namespace stacksnap
