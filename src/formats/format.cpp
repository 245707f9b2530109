#include "formats/format.h"

#include <algorithm>
#include <cctype>

namespace stacksnap {

using enum FormatSpec::Trait;

const FormatSpec kFolded{"folded", "", make_folded_writer, kStreams | kCompares | kOnlyAddsUp};
const FormatSpec kDump{"dump", "", make_dump_writer,
                       kForPeople | kPerThread | kAddresses | kStreams};
const FormatSpec kReport{"report", "", make_report_writer,
                         kForPeople | kPerThread | kStreams | kCompares};
const FormatSpec kTop{"top", "", make_top_writer,
                      kForPeople | kNames | kIdle | kStreams | kCompares | kOnlyAddsUp};
const FormatSpec kJsonl{"jsonl", "*.jsonl", make_jsonl_writer, kPerThread | kAddresses | kStreams};
const FormatSpec kSvg{"svg", "*.svg", make_svg_writer,
                      kForPeople | kIdle | kCompares | kOnlyAddsUp};
const FormatSpec kPprof{"pprof", "*.pb.gz *.pprof", make_pprof_writer,
                        kNames | kStates | kAddresses | kOnlyAddsUp};
const FormatSpec kSpeedscope{"speedscope", "*.json", make_speedscope_writer, kNames};

constexpr Format kFormats[] = {&kFolded, &kDump, &kReport, &kTop,
                               &kJsonl,  &kSvg,  &kPprof,  &kSpeedscope};

Format format_named(std::string_view name) {
  const auto* found = std::ranges::find(kFormats, name, &FormatSpec::name);
  return found == std::end(kFormats) ? nullptr : *found;
}

std::string format_names(unsigned without) {
  std::string names;
  for (const Format format : kFormats) {
    if ((format->traits & without) == 0)
      names += (names.empty() ? "" : ", ") + std::string(format->name);
  }
  return names.replace(names.rfind(','), 1, " or");
}

Format format_of_path(std::string_view path) {
  std::string lower(path);
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  const auto* found = std::ranges::find_if(
      kFormats, [&](Format format) { return matches_any(lower, format->endings); });
  return found == std::end(kFormats) ? &kFolded : *found;
}

}  // namespace stacksnap
