#include "symbols/modules.h"

#include <algorithm>
#include <array>
#include <map>
#include <unordered_map>

#include "os/mapped_file.h"
#include "symbols/jit_names.h"
#include "symbols/layout.h"
#include "symbols/module.h"

namespace stacksnap {
namespace {

// Of the modules that no process maps any more, these are kept for the next one that may.
constexpr size_t kMostIdleModules = 128;
constexpr size_t kMostIdleBytes = 128 << 20;

// A file is known by its version; an image in memory by its build id.
using ModuleKey = std::pair<FileVersion, std::string>;

struct KnownModule {
  std::shared_ptr<Module> module;
  uint64_t space = 0;  // the serial of the one that its origin is in
  uint64_t used = 0;   // in calls of trim()
};

// What one mapping turned out to be.
struct Placement {
  bool tried = false;
  std::shared_ptr<KnownModule> known;
  Origin::Kind kind = Origin::Kind::File;
  size_t origin = 0;  // an index in the space's mappings
};

struct KnownSpace {
  std::vector<Placement> placements;  // one for each mapping
  uint64_t used = 0;
};

// For a file whose numbers did not prove it: its first page has its layout and its build id.
bool is_what_was_mapped(const AddressSpace& space, const Mapping& mapping, const ByteSource& file) {
  const Mapping* header = first_page_mapping(space, mapping);
  std::vector<uint8_t> page(4096);
  page.resize(file(0, page));
  const auto same = header ? memory_has(space, header->range.start, page) : std::nullopt;
  return same.value_or(mapping.file->proof() == MappedFile::Proof::Likely);
}

// Whether a mapping that could not be read was a library's, and not data or a JIT's code.
bool may_be_elf(const AddressSpace& space, const Mapping& mapping) {
  constexpr uint8_t kMagic[] = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3};
  const Mapping* header = first_page_mapping(space, mapping);
  return mapping.executable && mapping.inode != 0 && header &&
         memory_has(space, header->range.start, kMagic).value_or(true);
}

// The mapping that the loader put the ELF header in. A small file's first page is in several.
const Mapping* loaded_header(const AddressSpace& space, const Mapping& mapping) {
  if (is_vdso(mapping)) return &mapping;
  const Mapping* page = first_page_mapping(space, mapping);
  const auto headers = page ? ElfImage::parse(bytes_in(space.memory, page->range)) : std::nullopt;
  if (!headers) return nullptr;
  const Elf64_Phdr* first = headers->segment(PT_LOAD);
  const auto bias = load_bias(space, mapping, headers->segments());
  const Mapping* header = bias ? space.find(*bias + first->p_vaddr) : nullptr;
  return header && header->offset == 0 && same_file(*header, mapping) ? header : nullptr;
}

}  // namespace

struct Modules::State {
  explicit State(SymbolOptions options) : context(std::move(options)) {}

  SymbolContext context;
  std::map<ModuleKey, std::shared_ptr<KnownModule>> modules;
  std::unordered_map<uint64_t, KnownSpace> spaces;
  std::unordered_map<Pid, std::unique_ptr<JitNames>> jits;
  uint64_t trims = 0;

  // Returns whether that settles it. If not, the process's memory is the next place to look.
  bool place_by_file(const AddressSpace& space, const Mapping& mapping, Placement& placement) {
    const ModuleKey key{mapping.file->version(), {}};
    const auto found = modules.find(key);
    const bool exact = mapping.file->proof() == MappedFile::Proof::Exact;
    if (found != modules.end() && exact) {
      placement.known = found->second;
      return true;
    }
    Origin origin(space, mapping, Origin::Kind::File);
    const ByteSource source = origin.open();
    if (!source || (!exact && !is_what_was_mapped(space, mapping, source))) return false;
    if (found != modules.end()) {
      placement.known = found->second;
      return true;
    }
    const auto image = ElfImage::parse(source);
    auto module = image ? std::make_shared<Module>(*image, std::move(origin), context) : nullptr;
    if (uint8_t first = 0; source(0, {&first, 1}) == 0) {
      // The process's memory shows the new bytes too, so it is no better a source.
      if (!may_be_elf(space, mapping)) return true;
      context.warnings.add(describe(mapping).path + " was written to while it was mapped, so " +
                           "it was not read; replace such files by renaming, as `install` does");
    } else if (module) {
      placement.known = modules[key] = std::make_shared<KnownModule>(KnownModule{module});
    }
    return true;
  }

  void place_by_memory(const AddressSpace& space, const Mapping& mapping, Placement& placement) {
    const Mapping* header = loaded_header(space, mapping);
    if (!header) return;
    placement.kind = Origin::Kind::Memory;
    placement.origin = header - space.mappings.data();
    Origin origin(space, *header, Origin::Kind::Memory);
    const ByteSource source = origin.open();
    const auto image = source ? ElfImage::parse(source) : std::nullopt;
    if (!image) return;
    ModuleKey key{{}, image->build_id()};
    if (key.second.empty() && !is_vdso(mapping)) {
      key.first = {mapping.device, mapping.inode, space.serial};
    }
    key.second += mapping.path;
    if (const auto found = modules.find(key); found != modules.end()) {
      placement.known = found->second;
      return;
    }
    placement.known = std::make_shared<KnownModule>(
        KnownModule{std::make_shared<Module>(*image, std::move(origin), context)});
    // If the process went while it was read, a part is missing: the next one must not inherit that.
    if (uint8_t first = 0; source(0, {&first, 1}) == 1) modules[key] = placement.known;
  }

  const Placement& place(const AddressSpace& space, const Mapping& mapping) {
    KnownSpace& known = spaces[space.serial];
    known.used = trims;
    known.placements.resize(space.mappings.size());
    const size_t index = &mapping - space.mappings.data();
    Placement& placement = known.placements[index];
    if (!std::exchange(placement.tried, true) && (mapping.inode != 0 || is_vdso(mapping))) {
      placement.origin = index;
      if (!mapping.file || !place_by_file(space, mapping, placement)) {
        place_by_memory(space, mapping, placement);
      }
    }
    if (KnownModule* entry = placement.known.get()) {
      entry->used = trims;
      if (std::exchange(entry->space, space.serial) != space.serial) {
        entry->module->set_origin(Origin(space, space.mappings[placement.origin], placement.kind));
      }
    }
    return placement;
  }

  // Places an address that the file does not back, by a mapping of the file that lies near it.
  std::optional<Location> locate_by(const AddressSpace& space, size_t neighbour, Address address,
                                    uint32_t segment_flags) {
    if (neighbour >= space.mappings.size()) return std::nullopt;
    const Mapping& mapping = space.mappings[neighbour];
    const KnownModule* known = place(space, mapping).known.get();
    const auto bias = known ? load_bias(space, mapping, known->module->segments()) : std::nullopt;
    if (!bias) return std::nullopt;
    for (const Elf64_Phdr& segment : known->module->segments()) {
      if ((segment.p_flags & segment_flags) &&
          address - *bias - segment.p_vaddr < segment.p_memsz) {
        return Location{known->module.get(), FileAddress{address - *bias}};
      }
    }
    return std::nullopt;
  }

  // Text that a program has copied onto huge pages, in the place where it was loaded.
  std::optional<Location> locate_moved(const AddressSpace& space, const Mapping& mapping,
                                       Address address) {
    const size_t index = &mapping - space.mappings.data();
    for (const size_t step : {SIZE_MAX, size_t{1}}) {
      size_t neighbour = index + step;
      while (
          neighbour < space.mappings.size() && space.mappings[neighbour].executable &&
          (space.mappings[neighbour].inode == 0 || same_file(space.mappings[neighbour], mapping))) {
        neighbour += step;
      }
      const auto location = locate_by(space, neighbour, address, PF_X);
      if (!location) continue;
      // It could also be JIT code, next to a part of a library that is mapped as data.
      std::array<uint8_t, 16> code{};
      const size_t size = location->module->read(
          location->address,
          std::span(code).first(std::min<uint64_t>(code.size(), mapping.range.end - address)));
      if (memory_has(space, address, std::span(code).first(size)).value_or(true)) return location;
    }
    return std::nullopt;
  }

  const PerfMap::Function* jit_at(const AddressSpace& space, Address address) {
    std::unique_ptr<JitNames>& names = jits[space.pid];
    if (!names || !names->serves(space))
      names = std::make_unique<JitNames>(space, context.warnings);
    return names->find(space, address);
  }
};

Modules::Modules(SymbolOptions options) : state_(std::make_unique<State>(std::move(options))) {}
Modules::~Modules() = default;

std::optional<Location> Modules::locate(const AddressSpace& space, Address address) {
  const Mapping* mapping = space.find(address);
  if (!mapping || !mapping->executable) return std::nullopt;
  const Placement& placement = state_->place(space, *mapping);
  if (!placement.known) return state_->locate_moved(space, *mapping, address);
  Module& module = *placement.known->module;
  const uint64_t offset = address - mapping->range.start + mapping->offset;
  const Elf64_Phdr* segment = segment_at_offset(module.segments(), offset);
  if (!segment) return std::nullopt;
  return Location{&module, FileAddress{offset - segment->p_offset + segment->p_vaddr}};
}

std::optional<Range> Modules::jit_function(const AddressSpace& space, Address address) {
  const PerfMap::Function* function = state_->jit_at(space, address);
  return function ? std::optional(function->range) : std::nullopt;
}

std::vector<Frame> Modules::frames_at(const AddressSpace& space, CodeAddress address) {
  const Address inside = address.inside();
  if (const auto location = locate(space, inside)) {
    std::vector<Frame> frames = location->module->frames_at(location->address);
    const FileAddress in_file{static_cast<uint64_t>(location->address) + (address.value - inside)};
    for (Frame& frame : frames) frame.address = in_file;
    return frames;
  }
  if (const PerfMap::Function* function = state_->jit_at(space, inside)) {
    return {{.name = function->name, .kind = FrameKind::Jit}};
  }
  const Mapping* mapping = space.find(inside);
  if (!mapping || !may_be_elf(space, *mapping)) {
    return {{.name = "[unknown]"}};
  }
  // With nothing of the file to go by, its offset is the nearest thing to an address in it.
  const std::string name = describe(*mapping).name;
  state_->context.lacking_symbols.add(name);
  return {{.name = name_with_offset(name, inside - mapping->range.start + mapping->offset)}};
}

std::optional<std::string> Modules::variable_at(const AddressSpace& space, Address address) {
  // Most of .bss is anonymous memory, just above the file's last mapping.
  const auto after =
      std::upper_bound(space.mappings.begin(), space.mappings.end(), address,
                       [](Address a, const Mapping& m) { return a < m.range.start; });
  const size_t below = after - space.mappings.begin() - 1;
  const auto location = state_->locate_by(space, below, address, PF_R | PF_W);
  return location ? location->module->variable_at(location->address) : std::nullopt;
}

void Modules::trim() {
  State& state = *state_;
  std::erase_if(state.spaces, [&](const auto& entry) { return entry.second.used < state.trims; });
  std::erase_if(state.jits, [](const auto& entry) { return entry.second->expired(); });
  ++state.trims;

  std::vector<decltype(state.modules)::iterator> idle;
  for (auto entry = state.modules.begin(); entry != state.modules.end(); ++entry) {
    if (entry->second->module->origin().expired()) idle.push_back(entry);
  }
  std::sort(idle.begin(), idle.end(), [](auto a, auto b) {
    // Among those of one second, the one met in the latest process.
    return std::tie(a->second->used, a->second->space) >
           std::tie(b->second->used, b->second->space);
  });
  size_t bytes = 0;
  for (size_t i = 0; i < idle.size(); ++i) {
    // The few latest stay at any size: a compiler that is run again and again must not be reread.
    constexpr size_t kAlwaysKept = 8;
    bytes += idle[i]->second->module->size();
    if (i >= kMostIdleModules || (i >= kAlwaysKept && bytes > kMostIdleBytes)) {
      state.modules.erase(idle[i]);
    }
  }
}

void Modules::stop_downloading() { state_->context.debug_files.stop_downloading(); }

std::vector<std::string> Modules::lacking_symbols() const {
  return state_->context.lacking_symbols.lines();
}

std::vector<std::string> Modules::warnings() const { return state_->context.warnings.lines(); }

}  // namespace stacksnap
