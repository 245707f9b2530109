// Reads speedscope's JSON, sampled or evented.
#include <fmt/core.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "core/error.h"
#include "formats/foreign.h"
#include "profile/frame_text.h"

namespace stacksnap {
namespace {

using Document = nlohmann::json;

// By reference, since a copy of what is nested deeply would overflow our stack.
const Document::array_t& list_in(const Document& object, const char* key) {
  return object.at(key).get_ref<const Document::array_t&>();
}

std::vector<FrameId> intern_frames(const Document& file, bool is_ours, Stacks& stacks) {
  std::vector<FrameId> ids;
  for (const Document& frame : list_in(file.at("shared"), "frames")) {
    auto text = frame.at("name").get<std::string>();
    // As py-spy folds them. Ours have it in their names.
    const auto path = frame.find("file");
    const auto line = frame.find("line");
    if (!is_ours && path != frame.end() && path->is_string() &&
        !path->get_ref<const std::string&>().empty()) {
      const int number = line != frame.end() && line->is_number_integer() ? line->get<int>() : 0;
      text += fmt::format(" ({}{})", path->get<std::string>(),
                          number > 0 ? ':' + std::to_string(number) : "");
    }
    ids.push_back(stacks.intern(parse_frame(text)));
  }
  return ids;
}

// A profiler that gives each sample an entry gives them all one weight. 0 if they differ.
double common_weight(const Document& file) {
  double common = 0;
  for (const Document& profile : list_in(file, "profiles")) {
    if (!profile.contains("weights")) return 0;
    for (const Document& weight : list_in(profile, "weights")) {
      if (common != 0 && weight.get<double>() != common) return 0;
      common = weight.get<double>();
    }
  }
  return common;
}

double milliseconds_in(const std::string& unit) {
  return unit == "seconds"        ? 1e3
         : unit == "milliseconds" ? 1
         : unit == "microseconds" ? 1e-3
         : unit == "nanoseconds"  ? 1e-6
                                  : 0;
}

void read_profile(const Document& profile, const std::vector<FrameId>& ids, double scale,
                  const TakeStack& take) {
  std::vector<FrameId> frames;
  const auto weigh = [&](double weight) {
    if (!(weight >= 0 && weight * scale < 1e19))
      throw Error("a weight in it is negative or too large; scale the weights");
    // To six places, which takes off what the writer's own division left.
    double whole = 0;
    const double fraction = std::modf(weight * scale, &whole);
    take(frames,
         static_cast<Amount>(whole) * kBillion + Amount(std::lround(fraction * 1e6)) * 1000);
  };
  if (profile.at("type") == "sampled") {
    for (size_t i = 0; const Document& sample : list_in(profile, "samples")) {
      frames.clear();
      for (const Document& index : sample) frames.push_back(ids.at(index.get<size_t>()));
      weigh(list_in(profile, "weights").at(i++).get<double>());
    }
    return;
  }
  for (double since = 0; const Document& event : list_in(profile, "events")) {
    const auto at = event.at("at").get<double>();
    if (!frames.empty() && at != since) weigh(at - since);
    since = at;
    if (event.at("type") == "O") {
      frames.push_back(ids.at(event.at("frame").get<size_t>()));
    } else if (!frames.empty()) {
      frames.pop_back();
    }
  }
}

std::string read_document(const Document& file, Stacks& stacks, const TakeStack& take) {
  const bool is_ours = file.contains("exporter") && file["exporter"] == "stacksnap";
  const std::vector<FrameId> ids = intern_frames(file, is_ours, stacks);
  const double common = is_ours ? 0 : common_weight(file);
  std::string what;
  for (const Document& profile : list_in(file, "profiles")) {
    const auto unit = profile.at("unit").get<std::string>();
    double scale = milliseconds_in(unit);
    if (scale == 0) {
      scale = 1;
      if (unit == "bytes") what = unit;
    } else if (is_ours) {
      scale *= file.value("frequency", 100.0) / 1000;
      if (!file.contains("frequency")) what = "hundredths of a second";
    } else if (common > 0) {
      scale = 1 / common;
    } else {
      what = "milliseconds";
    }
    read_profile(profile, ids, scale, take);
  }
  return what;
}

}  // namespace

std::string read_speedscope(const std::string& text, Stacks& stacks, const TakeStack& take) {
  constexpr const char* kDamaged = "this speedscope profile is damaged or cut short; copy it again";
  try {
    return read_document(Document::parse(text), stacks, take);
  } catch (const Document::exception&) {
    throw Error(kDamaged);
  } catch (const std::out_of_range&) {
    throw Error(kDamaged);
  }
}

}  // namespace stacksnap
