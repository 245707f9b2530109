// One ELF file with code in it, shared by every process that maps it.
#pragma once

#include <elfutils/libdw.h>

#include <memory>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "core/runtime.h"
#include "symbols/code_table.h"
#include "symbols/debug_files.h"
#include "symbols/dwarf_index.h"
#include "symbols/origin.h"
#include "symbols/plt.h"
#include "symbols/symbol_index.h"
#include "symbols/unwind_table.h"

namespace stacksnap {

// What all modules share.
struct SymbolContext {
  explicit SymbolContext(SymbolOptions chosen) : options(std::move(chosen)) {}

  SymbolOptions options;
  Notes warnings{16};
  Notes lacking_symbols{256};
  DebugFiles debug_files{options, warnings};
};

class Module : public std::enable_shared_from_this<Module> {
 public:
  // Reads the symbols and .eh_frame at once, and all else when it is first asked for.
  Module(const ElfImage& image, Origin origin, SymbolContext& context);

  uint64_t serial() const { return serial_; }  // never used twice, so caches can be keyed by it
  const ModuleInfo& info() const { return *info_; }
  FileAddress entry() const { return entry_; }
  // The loaded ones. Their offsets are in the mapped file, of which the module may be a part.
  std::span<const Elf64_Phdr> segments() const { return segments_; }

  const UnwindTable* eh_frame() const { return eh_frame_.get(); }
  // Null if there is none. It may seek a debug file, so ask for it second.
  UnwindTable* debug_frame();

  // The function's extent in file addresses, from a symbol or else from an unwind table.
  std::optional<Range> function_at(FileAddress address);

  // The symbol of that function, as it is in the file; empty if it has none.
  std::string_view symbol_at(FileAddress address) const;

  // The runtime whose own table it has, and what that says.
  const Runtime* table_runtime() const { return table_runtime_; }
  std::optional<TableFrame> table_frame(FileAddress address);

  // Copies loadable bytes. Returns how many, from the start of `into`, there were.
  size_t read(FileAddress address, std::span<uint8_t> into);

  // As Modules has them. The frames have no `address` yet.
  std::vector<Frame> frames_at(FileAddress address, const std::string* called = nullptr);
  std::string callee_before(FileAddress return_address, const std::string& caller);
  std::optional<std::string> variable_at(FileAddress address);

  // Where to read from now on: the process that it was first met in may be gone.
  void set_origin(Origin origin) { origin_ = std::move(origin); }
  const Origin& origin() const { return origin_; }

  size_t size() const;  // roughly, in bytes

 private:
  void load_symbols(const ElfImage& image);
  bool warn_if_over_budget(const ElfImage& image);
  // The module's own file if `useful` accepts it, else a debug file that it accepts.
  std::optional<DebugFile> file_with(DebugFiles::Useful useful);
  DwarfIndex* dwarf();
  std::optional<Range> unwind_entry_at(uint64_t address);
  bool in_plt(uint64_t address) const;
  const PltStub* plt_stub_at(uint64_t address);
  const std::string& page_at(const Elf64_Phdr& segment, uint64_t offset);
  std::optional<Symbol> unsized_symbol_at(uint64_t address);
  uint64_t start_of(uint64_t address);
  std::string name_at(uint64_t address);
  const std::vector<SourceFrame>& source_at(uint64_t address);
  void warn_if_units_lack(const DwarfIndex& index);
  const std::vector<std::string>& twins_at(uint64_t address);
  // Unless `is_sure`, it may change `name` to that of a twin.
  std::vector<SourceFrame> twin_source_at(uint64_t address, std::string& name, bool is_sure);

  SymbolContext& context_;
  Origin origin_;
  uint64_t serial_;
  std::shared_ptr<const ModuleInfo> info_;
  FileAddress entry_;
  std::vector<Elf64_Phdr> segments_;
  std::vector<Range> plt_sections_;
  DebugLink link_;
  SymbolIndex symbols_;
  bool has_symtab_ = false;
  bool linker_folds_ = false;
  bool warned_of_twins_ = false;
  std::unique_ptr<UnwindTable> eh_frame_;
  const Runtime* table_runtime_ = nullptr;
  std::unique_ptr<CodeTable> table_;

  // Empty until first asked for.
  std::optional<std::unique_ptr<UnwindTable>> debug_frame_;
  std::optional<std::unique_ptr<DwarfIndex>> dwarf_;
  std::optional<std::vector<PltStub>> plt_;

  // Caches, each emptied when it is full.
  std::unordered_map<uint64_t, std::string> pages_;
  std::unordered_map<const char*, std::string> demangled_;
  std::unordered_map<uint64_t, std::vector<std::string>> twins_;
  std::unordered_map<uint64_t, std::vector<SourceFrame>> sources_;
};

// "libc.so.6", and the path that it is the end of.
ModuleInfo describe(const Mapping& mapping);

// "libc.so.6+0x1a2b0"
std::string name_with_offset(std::string_view name, uint64_t offset);

}  // namespace stacksnap
