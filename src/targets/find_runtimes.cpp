#include "targets/find_runtimes.h"

#include <map>
#include <mutex>

#include "core/text.h"
#include "os/mapped_file.h"
#include "symbols/go_table.h"
#include "symbols/layout.h"
#include "symbols/origin.h"

namespace stacksnap {
namespace {

struct FileFacts {
  python::Anchors anchors;
  std::optional<hotspot::ExportAddresses> jvm;
  bool is_go = false;
  std::vector<Elf64_Phdr> segments;
};

struct KnownFiles {
  std::mutex mutex;
  std::map<FileVersion, FileFacts> files;
};

std::optional<hotspot::ExportAddresses> find_jvm(const Exports& exports) {
  hotspot::ExportAddresses addresses{};
  for (size_t i = 0; i < addresses.size(); ++i) {
    addresses[i] = exports.find(hotspot::kExports[i]).value_or(0);
    if (addresses[i] == 0) return std::nullopt;
  }
  return addresses;
}

std::optional<FileFacts> read_facts(const AddressSpace& space, const Mapping& mapping) {
  ByteSource source = open_module(space, mapping);
  const auto image = ElfImage::parse(std::move(source));
  if (!image) return std::nullopt;
  const Exports exports(*image, mapping.file ? 0 : first_page_mapping(space, mapping)->range.start);
  FileFacts facts{python::find_anchors(*image, exports), find_jvm(exports), is_go(*image)};
  if (facts.anchors != python::Anchors() || facts.jvm || facts.is_go) {
    facts.segments = image->segments();
  }
  return facts;
}

void add_runtimes(const AddressSpace& space, const Mapping& mapping, const FileFacts& facts,
                  FoundRuntimes& found) {
  const auto bias = load_bias(space, mapping, facts.segments);
  if (!bias) return;
  if (facts.is_go) std::tie(found.go_code, found.go_bias) = std::pair(mapping.range.start, *bias);
  if (facts.jvm) {
    for (Address& address : found.jvm.emplace(*facts.jvm)) address += *bias;
  }
  const python::Anchors& anchors = facts.anchors;
  if (anchors.asyncio_offsets != 0) found.python.asyncio_offsets = *bias + anchors.asyncio_offsets;
  if (anchors.version == 0 || found.python.version != 0) return;
  found.python.version = anchors.version;
  found.python.runtime = *bias + anchors.runtime;
  // An optimiser of the binary may have moved its hot code to a segment of its own.
  Range& code = found.python_code;
  for (const Mapping& other : space.mappings) {
    if (!other.executable || !same_file(other, mapping)) continue;
    code = {code.start != 0 ? code.start : other.range.start, other.range.end};
  }
}

}  // namespace

std::optional<FoundRuntimes> find_runtimes(const AddressSpace& space, Address entry, Pace pace) {
  constexpr size_t kMostKnown = 4096;
  // Never destroyed: an errand may outlive main().
  static KnownFiles& known = *new KnownFiles;

  FoundRuntimes found;
  for (const Mapping& mapping : space.mappings) {
    if (!mapping.executable || mapping.inode == 0) continue;
    const auto name = file_name(mapping.path);
    if (!mapping.range.contains(entry) && !name.starts_with("libpython") &&
        !name.starts_with("_asyncio.") && !name.starts_with("libjvm.so")) {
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
    add_runtimes(space, mapping, *facts, found);
  }
  return found;
}

}  // namespace stacksnap
