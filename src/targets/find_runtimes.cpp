#include "targets/find_runtimes.h"

#include <map>
#include <mutex>

#include "core/text.h"
#include "os/mapped_file.h"
#include "symbols/exports.h"
#include "symbols/layout.h"
#include "symbols/origin.h"

namespace stacksnap {
namespace {

struct FileFacts {
  std::vector<RuntimeFile> found;  // with no addresses yet
  std::vector<Elf64_Phdr> segments;
};

struct KnownFiles {
  std::mutex mutex;
  std::map<FileVersion, FileFacts> files;
};

std::optional<FileFacts> read_facts(const AddressSpace& space, const Mapping& mapping) {
  ByteSource source = open_module(space, mapping);
  const auto image = ElfImage::parse(std::move(source));
  if (!image) return std::nullopt;
  const Exports exports(*image, mapping.file ? 0 : first_page_mapping(space, mapping)->range.start);
  FileFacts facts;
  for (const Runtime* runtime : runtimes()) {
    std::any found = runtime->detect != nullptr ? runtime->detect(*image, exports) : std::any();
    if (found.has_value()) facts.found.push_back({runtime, std::move(found)});
  }
  if (!facts.found.empty()) facts.segments = image->segments();
  return facts;
}

void add_runtimes(const AddressSpace& space, const Mapping& mapping, const FileFacts& facts,
                  FoundRuntimes& found) {
  const auto bias = load_bias(space, mapping, facts.segments);
  if (!bias) return;
  // An optimiser of the binary may have moved its hot code to a segment of its own.
  Range code = mapping.range;
  for (const Mapping& other : space.mappings) {
    if (other.executable && same_file(other, mapping) &&
        load_bias(space, other, facts.segments) == bias) {
      code = {std::min(code.start, other.range.start), std::max(code.end, other.range.end)};
    }
  }
  for (RuntimeFile file : facts.found) {
    std::tie(file.bias, file.code) = std::tie(*bias, code);
    if (std::ranges::count(found, file) == 0) found.push_back(std::move(file));
  }
}

}  // namespace

std::optional<FoundRuntimes> find_runtimes(const AddressSpace& space, Address entry, Pace pace) {
  constexpr size_t kMostKnown = 4096;
  // Never destroyed: a background job may outlive main().
  static KnownFiles& known = *new KnownFiles;

  FoundRuntimes found;
  for (const Mapping& mapping : space.mappings) {
    if (!mapping.executable || mapping.inode == 0) continue;
    const auto may_be_in_it = [&](const Runtime* runtime) {
      return matches_any(file_name(mapping.path), runtime->libraries);
    };
    if (!mapping.range.contains(entry) && std::ranges::none_of(runtimes(), may_be_in_it)) continue;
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
