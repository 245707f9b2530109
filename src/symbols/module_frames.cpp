// The frames at an address of a module: its symbol and its source, made to agree.
#include <algorithm>

#include "core/text.h"
#include "symbols/module.h"

namespace stacksnap {

void Module::warn_if_units_lack(const DwarfIndex& index) {
  if (!index.lacks_split_units()) return;
  context_.warnings.add(index.package_path().empty()
                            ? "some .dwo files of " + info_->path +
                                  " are not where it was built, so inlined calls are missing; put "
                                  "them back, or its .dwp file beside it"
                            : clean_text(index.package_path()) +
                                  " is damaged, too large, or lacks a part of " + info_->path +
                                  ", so inlined calls are missing; give the package of the same "
                                  "build with --debug-dir");
}

std::string Module::callee_before(FileAddress return_address, const std::string& caller) {
  const auto at = static_cast<uint64_t>(return_address);
  DwarfIndex* index = dwarf();
  return index ? index->callee_before(at, twins_at(at - 1).empty() ? "" : caller) : "";
}

std::vector<SourceFrame> Module::twin_source_at(uint64_t address, std::string& name, bool is_sure) {
  DwarfIndex* index = dwarf();
  if (!index) return {};
  // One twin is as good a guess as another, so take one that has lines.
  const std::vector<SourceFrame>& kept = source_at(address);
  const std::vector<std::string>& twins = twins_at(address);
  if (!is_sure && !kept.empty() && std::ranges::binary_search(twins, kept.back().function)) {
    name = kept.back().function;
  }
  return index->twin_source_at(address, name, twins);
}

std::vector<Frame> Module::frames_at(FileAddress address, const std::string* called) {
  const auto at = static_cast<uint64_t>(address);
  const SymbolOptions& options = context_.options;
  const bool has_twins = !twins_at(at).empty();
  const bool is_chosen = called && std::ranges::binary_search(twins_at(at), *called);
  std::string name = is_chosen ? *called : name_at(at);
  std::vector<SourceFrame> sources;
  const bool lines = options.lines || (options.table_lines && table_ && table_->function_at(at));
  if (options.inlines || lines) {
    sources = has_twins ? twin_source_at(at, name, is_chosen) : source_at(at);
  }

  const auto language = std::ranges::find_if(runtimes(), [&](const Runtime* runtime) {
    return runtime->has_symbol != nullptr && runtime->has_symbol(symbol_at(address));
  });
  std::vector<Frame> frames;
  const auto add = [&](std::string function, FrameKind kind, const SourceFrame& source) {
    frames.push_back({.name = std::move(function),
                      .kind = kind,
                      .module = info_,
                      .file = lines ? source.file : "",
                      .line = lines ? source.line : 0,
                      .language = language == runtimes().end() ? nullptr : *language});
  };
  for (size_t i = 0; options.inlines && i + 1 < sources.size(); ++i) {
    if (!sources[i].function.empty()) add(sources[i].function, FrameKind::Inlined, sources[i]);
  }
  const SourceFrame outermost = sources.empty() ? SourceFrame() : sources.back();
  if (name.empty()) name = outermost.function;
  if (name.empty()) {
    name = name_with_offset(info_->name, start_of(at));
    // No package has symbols for the vdso, or for the head of a PLT.
    if (!is_vdso(origin_.mapping()) && !in_plt(at)) context_.lacking_symbols.add(info_->name);
  }
  add(std::move(name), FrameKind::Native, outermost);
  frames.back().shared = has_twins && !is_chosen;
  if (called && frames.back().shared && !std::exchange(warned_of_twins_, true)) {
    context_.warnings.add("some functions of " + info_->name + ", such as " + frames.back().name +
                          ", share their code with others, which may be the ones that ran; build "
                          "with -g, or without folding (--icf=none)");
  }
  return frames;
}

}  // namespace stacksnap
