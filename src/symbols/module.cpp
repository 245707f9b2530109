#include "symbols/module.h"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>

#include "core/text.h"
#include "os/mapped_file.h"
#include "symbols/bytes.h"
#include "symbols/exports.h"
#include "symbols/layout.h"
#include "symbols/names.h"

namespace stacksnap {
namespace {

constexpr uint64_t kPageSize = 4096;
constexpr size_t kMostPages = 128;
constexpr size_t kMostCachedNames = 8192;

std::atomic<uint64_t> serials = 0;

bool has_symbols(const ElfImage& image) { return image.section(SHT_SYMTAB); }
bool has_debug_frame(const ElfImage& image) { return image.dwarf_section("frame"); }
bool has_dwarf(const ElfImage& image) { return image.dwarf_section("info"); }
// What dwz shares may be strings alone.
bool has_shared_dwarf(const ElfImage& image) {
  return has_dwarf(image) || image.dwarf_section("str");
}

uint64_t count_globals(const Section* table) {
  if (!table) return 0;
  const uint64_t count = table->header.sh_size / sizeof(Elf64_Sym);
  return count - std::min<uint64_t>(count, table->header.sh_info);
}

constexpr const char* kUnreadable =
    " was not used: it is damaged, or of a kind unknown to elfutils; give a good copy with "
    "--debug-dir";

template <typename Cache, typename Key, typename Make>
auto& cached(Cache& cache, const Key& key, Make make) {
  if (const auto found = cache.find(key); found != cache.end()) return found->second;
  if (cache.size() >= kMostCachedNames) cache.clear();
  return cache[key] = make();
}

}  // namespace

ModuleInfo describe(const Mapping& mapping) {
  const std::string path = clean_text(plain_path(mapping));
  return {.name = std::string(file_name(path)), .path = path};
}

std::string name_with_offset(std::string_view name, uint64_t offset) {
  return fmt::format("{}+{:#x}", name, offset);
}

Module::Module(const ElfImage& image, Origin origin, SymbolContext& context)
    : context_(context),
      origin_(std::move(origin)),
      serial_(++serials),
      entry_(FileAddress{image.header().e_entry}),
      link_(debug_link(image)),
      eh_frame_(UnwindTable::from_eh_frame(image)) {
  ModuleInfo info = describe(origin_.mapping());
  if (origin_.start() != 0) info.name += fmt::format("@{:#x}", origin_.start());
  info.build_id = link_.build_id;
  const uint64_t bias = origin_.kind() == Origin::Kind::Memory ? origin_.mapping().range.start : 0;
  const Exports exports(image, bias);
  for (const Runtime* runtime : runtimes()) {
    if (runtime->detect == nullptr || !runtime->detect(image, exports).has_value()) continue;
    info.has_interpreter = info.has_interpreter || runtime->is_interpreter;
    if (runtime->load_table != nullptr) table_runtime_ = runtime;
  }
  for (const Elf64_Phdr& segment : placed_at(origin_.start(), image.segments())) {
    if (segment.p_type != PT_LOAD) continue;
    segments_.push_back(segment);
    if (!(segment.p_flags & PF_X)) continue;
    if (info.code.end == 0) {
      info.code.start = segment.p_vaddr;
      info.code_offset = segment.p_offset;
    }
    info.code.end = segment.p_vaddr + segment.p_memsz;
  }
  info_ = std::make_shared<const ModuleInfo>(std::move(info));
  for (const Section& section : image.sections()) {
    if (is_plt(section)) plt_sections_.push_back(section.range());
  }
  load_symbols(image);
  if (table_runtime_ != nullptr) table_ = table_runtime_->load_table(image);
  if (!warn_if_over_budget(image) && table_runtime_ != nullptr && !table_ && !has_symbols(image)) {
    context_.warnings.add(fmt::format(
        "the {} tables of {} cannot be read; build it with a newer compiler, or with symbols",
        table_runtime_->title, info_->path));
  }
}

bool Module::warn_if_over_budget(const ElfImage& image) {
  if (!image.over_budget()) return false;
  context_.warnings.add(fmt::format(
      "the tables of {} are larger than a module may have ({} GB, and {} GB of DWARF), so its "
      "frames may lack names, lines and callers; check the file with readelf -S",
      info_->path, kTableBudget >> 30, kDwarfBudget >> 30));
  return true;
}

void Module::load_symbols(const ElfImage& image) {
  std::optional<DebugFile> debug;
  if (!has_symbols(image)) {
    debug =
        context_.debug_files.find(link_, origin_.tid(), plain_path(origin_.mapping()), has_symbols);
  }
  const ElfImage& fullest = debug ? debug->image : image;
  const Section* table = fullest.section(SHT_SYMTAB);
  has_symtab_ = table != nullptr;
  linker_folds_ = linker_can_fold(fullest);
  SymbolTable all = table ? read_symbols(fullest, table) : read_mini_symbols(image);
  warn_if_over_budget(fullest);
  // A whole .symtab repeats .dynsym, which is megabytes in a large C++ program.
  const Section* dynamic = image.section(SHT_DYNSYM);
  const bool whole =
      dynamic && !all.entries.empty() && count_globals(table) >= count_globals(dynamic);
  symbols_.add(std::move(all));
  if (whole || segments_.empty()) return;
  const uint64_t bias = origin_.mapping().range.start - origin_.start() -
                        (segments_[0].p_vaddr - segments_[0].p_offset);
  symbols_.add(read_dynamic_symbols(image, origin_.kind() == Origin::Kind::Memory ? bias : 0));
}

std::optional<DebugFile> Module::file_with(DebugFiles::Useful useful) {
  std::string path = plain_path(origin_.mapping());
  if (auto own = ElfImage::parse(origin_.open()); own && useful(*own))
    return DebugFile{std::move(*own), std::move(path)};
  return context_.debug_files.find(link_, origin_.tid(), path, useful);
}

UnwindTable* Module::debug_frame() {
  if (debug_frame_) return debug_frame_->get();
  const auto file = file_with(has_debug_frame);
  auto table = file ? UnwindTable::from_debug_frame(file->image) : nullptr;
  if (file && warn_if_over_budget(file->image)) {
    table = nullptr;
  } else if (file && table && !table->cfi()) {
    context_.warnings.add("the .debug_frame of " + clean_text(file->path) + kUnreadable);
    table = nullptr;
  }
  return debug_frame_.emplace(std::move(table)).get();
}

DwarfIndex* Module::dwarf() {
  if (dwarf_) return dwarf_->get();
  std::unique_ptr<DwarfIndex>& index = dwarf_.emplace();
  auto file = file_with(has_dwarf);
  if (!file) return nullptr;
  const std::string subject = "the debug info in " + clean_text(file->path);

  const auto link = shared_dwarf_link(file->image);
  const auto shared =
      link ? context_.debug_files.find(*link, origin_.tid(), file->path, has_shared_dwarf)
           : std::nullopt;
  if (link && !shared) {
    context_.warnings.add(subject + " lacks its shared part, " + clean_text(link->name) +
                          ", so inlined calls may be missing; give it with --debug-dir");
  }
  file->image.set_budget(kDwarfBudget);
  index = std::make_unique<DwarfIndex>(*file, shared ? &shared->image : nullptr, origin_,
                                       context_.debug_files);
  if (shared) warn_if_over_budget(shared->image);
  if (warn_if_over_budget(file->image)) {
    index = nullptr;
  } else if (!index->readable()) {
    context_.warnings.add(subject + kUnreadable);
    index = nullptr;
  }
  return index.get();
}

std::optional<Range> Module::unwind_entry_at(uint64_t address) {
  if (const auto entry = eh_frame_->entry_at(address)) return entry;
  UnwindTable* table = debug_frame();
  return table ? table->entry_at(address) : std::nullopt;
}

bool Module::in_plt(uint64_t address) const {
  return std::any_of(plt_sections_.begin(), plt_sections_.end(),
                     [&](const Range& section) { return section.contains(address); });
}

const PltStub* Module::plt_stub_at(uint64_t address) {
  if (!in_plt(address)) return nullptr;
  if (!plt_) {
    const auto image = ElfImage::parse(origin_.open());
    if (!image) return nullptr;
    plt_ = list_plt_stubs(*image, symbols_);
  }
  const auto found = std::find_if(plt_->begin(), plt_->end(), [&](const PltStub& stub) {
    return stub.range.contains(address);
  });
  return found == plt_->end() ? nullptr : &*found;
}

std::optional<Range> Module::function_at(FileAddress address) {
  const auto at = static_cast<uint64_t>(address);
  if (const auto function = table_ ? table_->function_at(at) : std::nullopt) return function->range;
  if (const auto symbol = symbols_.function_at(at)) return symbol->range;
  if (const PltStub* stub = plt_stub_at(at)) return stub->range;
  return unwind_entry_at(at);
}

std::string_view Module::symbol_at(FileAddress address) const {
  const auto symbol = symbols_.function_at(static_cast<uint64_t>(address));
  return symbol ? symbol->name : std::string_view();
}

std::optional<TableFrame> Module::table_frame(FileAddress address) {
  return table_ ? table_->frame_at(static_cast<uint64_t>(address)) : std::nullopt;
}

// Pages count from the start of their segment, which is all that memory can be asked for.
const std::string& Module::page_at(const Elf64_Phdr& segment, uint64_t offset) {
  if (pages_.size() >= kMostPages) pages_.clear();
  std::string& page = pages_[segment.p_vaddr + offset];
  if (!page.empty()) return page;
  if (const ByteSource source = origin_.open()) {
    page.resize(std::min(kPageSize, segment.p_filesz - offset));
    page.resize(source(segment.p_offset - origin_.start() + offset,
                       {reinterpret_cast<uint8_t*>(page.data()), page.size()}));
  }
  return page;
}

size_t Module::read(FileAddress address, std::span<uint8_t> into) {
  size_t done = 0;
  while (done < into.size()) {
    const uint64_t at = static_cast<uint64_t>(address) + done;
    const Elf64_Phdr* segment = segment_at_address(segments_, at);
    if (!segment) break;
    const uint64_t offset = at - segment->p_vaddr;
    const std::string& page = page_at(*segment, offset - offset % kPageSize);
    const size_t got = bytes_from(page, offset % kPageSize)
                           .copy(reinterpret_cast<char*>(into.data()) + done, into.size() - done);
    if (got == 0) break;
    done += got;
  }
  return done;
}

// A symbol with no size takes that of its entry in the unwind table. With no entry either, it
// reaches to the next symbol or entry.
std::optional<Symbol> Module::unsized_symbol_at(uint64_t address) {
  if (const auto entry = unwind_entry_at(address)) {
    auto symbol = symbols_.function_from(entry->start);
    // The entry of a signal's return code starts one byte early.
    if (!symbol) symbol = symbols_.function_from(entry->start + 1);
    return symbol && symbol->range.size() == 0 ? symbol : std::nullopt;
  }
  const auto symbol = has_symtab_ && !in_plt(address) ? symbols_.unsized_before(address)
                                                      : symbols_.function_from(address);
  return symbol && eh_frame_->gap_at(address).contains(symbol->range.start) ? symbol : std::nullopt;
}

// Of a function with no name; `address` itself if nothing says where it starts.
uint64_t Module::start_of(uint64_t address) {
  if (const auto entry = unwind_entry_at(address)) return entry->start;
  // The dynamic loader's first instructions are a short stretch with no entry.
  constexpr uint64_t kLongestStartup = 256;
  const auto entry = static_cast<uint64_t>(entry_);
  const Range gap = eh_frame_->gap_at(address);
  const bool startup =
      gap.contains(entry) && entry <= address && gap.end - entry <= kLongestStartup;
  return startup ? entry : address;
}

// Empty if it has none.
std::string Module::name_at(uint64_t address) {
  if (const auto function = table_ ? table_->function_at(address) : std::nullopt) {
    return clean_text(function->name);
  }
  auto symbol = symbols_.function_at(address);
  if (!symbol) {
    if (const PltStub* stub = plt_stub_at(address)) return source_name(stub->symbol) + "@plt";
    symbol = unsized_symbol_at(address);
    if (!symbol) return {};
  }
  return cached(demangled_, symbol->name.data(), [&] { return source_name(symbol->name); });
}

const std::vector<std::string>& Module::twins_at(uint64_t address) {
  const auto symbol = symbols_.function_at(address);
  return cached(twins_, symbol ? symbol->range.start : UINT64_MAX,
                [&] { return symbols_.twins_at(address, linker_folds_); });
}

const std::vector<SourceFrame>& Module::source_at(uint64_t address) {
  return cached(sources_, address, [&]() -> std::vector<SourceFrame> {
    if (table_ && table_->function_at(address)) {
      if (!table_->knows_inlined_calls()) {
        context_.warnings.add(fmt::format(
            "the {} tables of {} have a layout that is not understood, so inlined calls and their "
            "lines are missing; man stacksnap-limits lists the versions that work",
            table_runtime_->title, info_->path));
      }
      return table_->source_at(address, [&](uint64_t at, std::span<uint8_t> into) {
        return read(FileAddress{at}, into);
      });
    }
    DwarfIndex* index = dwarf();
    if (!index) return {};
    auto frames = index->source_at(address);
    warn_if_units_lack(*index);
    return frames;
  });
}

std::optional<std::string> Module::variable_at(FileAddress address) {
  const auto at = static_cast<uint64_t>(address);
  const auto symbol = symbols_.variable_at(at);
  if (!symbol) return std::nullopt;
  const std::string name = source_name(symbol->name);
  return at == symbol->range.start ? name : name_with_offset(name, at - symbol->range.start);
}

size_t Module::size() const {
  const auto size_of = [](const auto& part) { return part && *part ? (*part)->size() : 0; };
  return symbols_.size() + eh_frame_->size() + (table_ ? table_->size() : 0) +
         size_of(debug_frame_) + size_of(dwarf_) + pages_.size() * kPageSize;
}

}  // namespace stacksnap
