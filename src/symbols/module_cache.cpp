#include "symbols/module_cache.h"

#include <algorithm>
#include <utility>

#include "symbols/layout.h"
#include "symbols/start_time.h"

namespace stacksnap {
namespace {

// Of the modules that no process maps any more, these are kept for the next one that may.
constexpr size_t kMostIdleModules = 128;
constexpr size_t kMostIdleBytes = 128 << 20;

// For a file whose numbers did not prove it: its first page has its layout and its build id.
bool is_what_was_mapped(const AddressSpace& space, const Mapping& mapping, const Mapping* header,
                        const ByteSource& file) {
  std::vector<uint8_t> page(4096);
  page.resize(file(0, page));
  const auto same = header ? memory_has(space, header->range.start, page) : std::nullopt;
  return same.value_or(mapping.file->proof() == MappedFile::Proof::Likely);
}

// Writing over a library takes even the loader's relocations from a process that has it mapped.
// So data that is just as the file has it shows that the process loaded some earlier version.
bool was_never_loaded(const AddressSpace& space, const Mapping& mapping, const ElfImage& image,
                      uint64_t start) {
  const Elf64_Phdr* dynamic = image.segment(PT_DYNAMIC);
  const Elf64_Phdr* data =
      dynamic ? segment_at_address(image.segments(), dynamic->p_vaddr) : nullptr;
  const auto bias = load_bias(space, mapping, placed_at(start, image.segments()));
  if (!data || !(data->p_flags & PF_W) || !bias || image.header().e_type != ET_DYN) return false;
  // Another loader than the usual one may write nothing but the relocations.
  if (start != 0 && !image.section(SHT_RELA)) return false;
  std::vector<uint8_t> bytes(std::min<uint64_t>(data->p_filesz, 16 << 10));
  if (image.read(data->p_offset, bytes) < bytes.size()) return true;  // it has been cut short
  const Duration modified(mapping.file->version().modified_ns);
  const auto same = memory_has(space, *bias + data->p_vaddr, bytes);
  // A process that is just starting has not relocated its program and its loader yet.
  return same == true && modified > start_time(space.pid).value_or(modified) &&
         !image.segment(PT_INTERP);
}

// The mapping that the loader put the ELF header in. A small file's first page is in several.
const Mapping* loaded_header(const AddressSpace& space, const Mapping& mapping) {
  if (is_vdso(mapping)) return &mapping;
  const Mapping* inner = embedded_header(
      space, mapping, [&](const Mapping& other) { return bytes_in(space.memory, other.range); });
  if (inner) return inner;
  const Mapping* page = first_page_mapping(space, mapping);
  const auto headers = page ? ElfImage::parse(bytes_in(space.memory, page->range)) : std::nullopt;
  if (!headers) return nullptr;
  const Elf64_Phdr* first = headers->segment(PT_LOAD);
  const auto bias = load_bias(space, mapping, headers->segments());
  const Mapping* header = bias && first ? space.find(*bias + first->p_vaddr) : nullptr;
  return header && header->offset == 0 && same_file(*header, mapping) ? header : nullptr;
}

}  // namespace

std::shared_ptr<ModuleCache::Known> ModuleCache::load(Key key, const ElfImage& image,
                                                      Origin origin) {
  auto known =
      std::make_shared<Known>(Known{std::make_shared<Module>(image, std::move(origin), context_)});
  // If the file changed or the process went meanwhile, a part is missing. What was read is sound,
  // but the next process must not inherit the gap.
  if (image.has_bytes(0, 1)) modules_[std::move(key)] = known;
  return known;
}

// The latest version of the same file that was read for this very process.
std::shared_ptr<ModuleCache::Known> ModuleCache::earlier_version(Pid pid, const FileVersion& file,
                                                                 uint64_t start) const {
  std::shared_ptr<Known> latest;
  const Key first{{file.device, file.inode}, {}};
  for (auto entry = modules_.lower_bound(first); entry != modules_.end(); ++entry) {
    const auto& [key, known] = *entry;
    if (key.first.device != file.device || key.first.inode != file.inode) break;
    if (known->module->origin().start() != start) continue;
    if (known->pid == pid && (!latest || known->space > latest->space)) latest = known;
  }
  return latest;
}

std::optional<ModuleCache::Placement> ModuleCache::place_by_file(const AddressSpace& space,
                                                                 const Mapping& mapping) {
  if (!mapping.file) return std::nullopt;
  const FileVersion& version = mapping.file->version();
  const size_t index = space_index(space, mapping);
  auto found = modules_.find({version, {}});
  const bool exact = mapping.file->proof() == MappedFile::Proof::Exact;
  if (found != modules_.end() && exact &&
      load_bias(space, mapping, found->second->module->segments())) {
    return Placement{found->second, index};
  }

  ByteSource source = Origin(space, mapping, Origin::Kind::File).open();
  const auto bytes_at = [whole = source](const Mapping& other) -> ByteSource {
    return [whole, start = other.offset](uint64_t offset, std::span<uint8_t> into) {
      return whole ? whole(start + offset, into) : 0;
    };
  };
  const Mapping* inner = embedded_header(space, mapping, bytes_at);
  const uint64_t start = inner ? inner->offset : 0;
  const Key key{version, inner ? std::to_string(start) : ""};
  if (inner) source = bytes_at(*inner);
  found = modules_.find(key);
  if (found != modules_.end() && exact) return Placement{found->second, index};

  const Mapping* header = inner ? inner : first_page_mapping(space, mapping);
  if (!source || (!exact && !is_what_was_mapped(space, mapping, header, source)))
    return std::nullopt;
  if (found != modules_.end()) return Placement{found->second, index};
  const auto image = ElfImage::parse(source);
  if (image && !was_never_loaded(space, mapping, *image, start)) {
    return Placement{load(key, *image, Origin(space, mapping, Origin::Kind::File, start)), index};
  }

  if (is_silent(mapping.device)) return std::nullopt;

  // The process's memory shows the new bytes too, so it is no better a source. But what was read
  // before still holds, unless the process may have loaded a version that we missed.
  const bool missed = mapping.file->rewritten() && version.size > 0;
  Placement placement{missed ? nullptr : earlier_version(space.pid, version, start)};
  if (!placement.known && (inner || may_be_elf(space, mapping))) {
    context_.warnings.add(describe(mapping).path + " was written to while it was mapped, so it " +
                          "was not read; replace such files by renaming, as `install` does");
  }
  return placement;
}

ModuleCache::Placement ModuleCache::place_by_memory(const AddressSpace& space,
                                                    const Mapping& mapping) {
  const Mapping* header = loaded_header(space, mapping);
  if (!header) return {};
  Origin origin(space, *header, Origin::Kind::Memory, header->offset);
  const ByteSource source = origin.open();
  const auto image = ElfImage::parse(source);
  if (!image) return {};
  Key key{{}, image->build_id()};
  if (key.second.empty() && !is_vdso(mapping))
    key.first = {mapping.device, mapping.inode, space.serial};
  key.second += mapping.path + '@' + std::to_string(header->offset);
  const auto found = modules_.find(key);
  return {found != modules_.end() ? found->second : load(std::move(key), *image, std::move(origin)),
          space_index(space, *header)};
}

Module* ModuleCache::find(const AddressSpace& space, const Mapping& mapping) {
  if (mapping.inode == 0 && !is_vdso(mapping)) return nullptr;
  Space& entry = spaces_[space.serial];
  entry.used = trims_;
  entry.placements.resize(space.mappings.size());
  std::optional<Placement>& placement = entry.placements[space_index(space, mapping)];
  if (!placement) placement = place_by_file(space, mapping);
  if (!placement) placement = place_by_memory(space, mapping);

  Known* known = placement->known.get();
  if (!known) return nullptr;
  known->used = trims_;
  known->pid = space.pid;
  const std::optional<size_t> origin = placement->origin;
  if (std::exchange(known->space, space.serial) != space.serial && origin) {
    const Origin& old = known->module->origin();
    known->module->set_origin(Origin(space, space.mappings[*origin], old.kind(), old.start()));
  }
  return known->module.get();
}

void ModuleCache::trim() {
  std::erase_if(spaces_, [&](const auto& entry) { return entry.second.used < trims_; });
  ++trims_;

  std::vector<decltype(modules_)::iterator> idle;
  for (auto entry = modules_.begin(); entry != modules_.end(); ++entry) {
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
      modules_.erase(idle[i]);
    }
  }
}

}  // namespace stacksnap
