#include "app/missing_symbols.h"

#include <fmt/core.h>

#include <algorithm>
#include <span>

#include "findings/findings.h"

namespace stacksnap {
namespace {

constexpr size_t kMostModules = 256;
constexpr size_t kMostNamed = 6;
constexpr uint64_t kRealShare = 10;  // percent

// Nearly every stack has nameless frames, where the C library starts a thread or makes a call. They
// matter where the program is, in what it called, and if they are most of its own.
std::pair<std::string, bool> module_at_fault(const CallPath& path) {
  const auto lacks_name = [](const Frame* frame) {
    return frame->name.find("+0x") != std::string::npos;
  };
  const auto own = std::span(path.frames).first(path.own);
  const bool mostly = 2 * static_cast<size_t>(std::ranges::count_if(own, lacks_name)) > path.own;
  const size_t outermost = mostly ? 0 : path.own > 0 ? path.own - 1 : path.frames.size() - 1;
  for (size_t i = path.frames.size(); i > outermost; --i) {
    const Frame* frame = path.frames[i - 1];
    if (lacks_name(frame))
      return {frame->module ? frame->module->name : frame->name.substr(0, frame->name.rfind("+0x")),
              mostly};
  }
  return {};
}

}  // namespace

void MissingSymbols::add(const Stacks& stacks, StackId stack, bool running, uint64_t times) {
  Samples*& samples = by_stack_[stack];
  if (samples == nullptr) {
    const auto module = module_at_fault(call_path(stacks, stack));
    const bool has_room = by_module_.size() < kMostModules || by_module_.contains(module);
    samples = &by_module_[has_room ? module : decltype(module)()];
  }
  samples->all += times;
  samples->running += running ? times : 0;
}

std::optional<std::pair<std::string, uint64_t>> MissingSymbols::losses(
    const std::vector<std::string>& lacking, uint64_t Samples::*among, bool mostly) const {
  uint64_t total = 0;
  uint64_t lost = 0;
  std::multimap<uint64_t, std::string, std::greater<>> modules;
  for (const auto& [fault, samples] : by_module_) {
    total += samples.*among;
    if (samples.*among == 0 || fault.second != mostly ||
        std::ranges::count(lacking, fault.first) == 0)
      continue;
    lost += samples.*among;
    modules.emplace(samples.*among, fault.first);
  }
  if (lost == 0 || lost * 100 < total * kRealShare) return std::nullopt;
  if (among == &Samples::running && total < kHandful) return std::nullopt;

  std::string names;
  size_t named = 0;
  for (const auto& [samples, module] : modules) {
    if (named++ < kMostNamed) names += (names.empty() ? "" : ", ") + module;
  }
  if (named > kMostNamed) names += fmt::format(" and {} more", named - kMostNamed);
  return std::pair(names, (lost * 100 + total / 2) / total);
}

void MissingSymbols::add_to(Summary& summary) const {
  for (const bool mostly : {true, false}) {
    // Many sleepers must not hide that the few threads at work have no names.
    for (const auto among : {&Samples::all, &Samples::running}) {
      const auto lost = losses(summary.lacking_symbols, among, mostly);
      if (!lost) continue;
      if (!mostly) {
        summary.remark = fmt::format("some functions of {} have no symbols", lost->first);
        return;
      }
      return summary.warnings.push_back(fmt::format(
          "in {}% of the {}samples most of the program's frames have no name, since symbols are "
          "missing in {}; install the debug packages, or use --debug-dir or --debuginfod",
          lost->second, among == &Samples::all ? "" : "running ", lost->first));
    }
  }
}

}  // namespace stacksnap
