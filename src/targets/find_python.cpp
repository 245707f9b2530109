#include "targets/find_python.h"

#include <map>
#include <mutex>

#include "os/mapped_file.h"
#include "symbols/layout.h"
#include "symbols/origin.h"

namespace stacksnap {
namespace {

struct FileFacts {
  python::Anchors anchors;
  std::vector<Elf64_Phdr> segments;
};

struct KnownFiles {
  std::mutex mutex;
  std::map<FileVersion, FileFacts> files;
};

// A library that was deleted may be out of reach, but the process still has its tables.
std::optional<FileFacts> read_facts(const AddressSpace& space, const Mapping& mapping) {
  const Mapping* header = mapping.file ? &mapping : first_page_mapping(space, mapping);
  if (header == nullptr) return std::nullopt;
  ByteSource source =
      Origin(space, *header, mapping.file ? Origin::Kind::File : Origin::Kind::Memory).open();
  const auto image = source ? ElfImage::parse(std::move(source)) : std::nullopt;
  if (!image) return std::nullopt;
  const Exports exports(*image, mapping.file ? 0 : header->range.start);
  FileFacts facts{python::find_anchors(*image, exports)};
  if (facts.anchors != python::Anchors()) facts.segments = image->segments();
  return facts;
}

}  // namespace

std::optional<FoundPython> find_python(const AddressSpace& space, Address entry, Pace pace) {
  constexpr size_t kMostKnown = 4096;
  // Never destroyed: an errand may outlive main().
  static KnownFiles& known = *new KnownFiles;

  FoundPython found;
  for (const Mapping& mapping : space.mappings) {
    if (!mapping.executable || mapping.inode == 0) continue;
    const auto name = std::string_view(mapping.path).substr(mapping.path.rfind('/') + 1);
    if (!mapping.range.contains(entry) && !name.starts_with("libpython") &&
        !name.starts_with("_asyncio.")) {
      continue;
    }
    std::unique_lock lock(known.mutex);
    const auto earlier =
        mapping.file ? known.files.find(mapping.file->version()) : known.files.end();
    auto facts = earlier != known.files.end() ? std::optional(earlier->second) : std::nullopt;
    lock.unlock();
    if (!facts) {
      if (pace == Pace::Quick && remote_mount_of(space.live_tid, mapping, pace))
        return std::nullopt;
      facts = read_facts(space, mapping);
      if (!facts || is_silent(mapping.device)) continue;
      lock.lock();
      if (known.files.size() > kMostKnown) known.files.clear();
      if (mapping.file) known.files[mapping.file->version()] = *facts;
    }

    const auto bias = load_bias(space, mapping, facts->segments);
    if (!bias) continue;
    const python::Anchors& anchors = facts->anchors;
    if (anchors.asyncio_offsets != 0)
      found.anchors.asyncio_offsets = *bias + anchors.asyncio_offsets;
    if (anchors.version == 0 || found.anchors.version != 0) continue;
    found.anchors.version = anchors.version;
    found.anchors.runtime = *bias + anchors.runtime;
    // An optimiser of the binary may have moved its hot code to a segment of its own.
    for (const Mapping& other : space.mappings) {
      if (!other.executable || !same_file(other, mapping)) continue;
      found.code = {found.code.start != 0 ? found.code.start : other.range.start, other.range.end};
    }
  }
  return found;
}

}  // namespace stacksnap
