#include "os/maps.h"

#include <sys/sysmacros.h>

#include <atomic>
#include <map>

#include "core/text.h"
#include "os/mapped_file.h"

namespace stacksnap {
namespace {

std::atomic<uint64_t> serials = 0;

// 7f12a000-7f12b000 r-xp 00026000 fe:01 1234     /usr/lib/libc.so.6
std::optional<Mapping> parse_line(std::string_view line) {
  const auto start = parse_number<Address>(take_until(line, '-'), 16);
  const auto end = parse_number<Address>(take_until(line, ' '), 16);
  const std::string_view modes = take_until(line, ' ');
  const auto offset = parse_number<uint64_t>(take_until(line, ' '), 16);
  const auto high = parse_number<unsigned>(take_until(line, ':'), 16);
  const auto low = parse_number<unsigned>(take_until(line, ' '), 16);
  const auto inode = parse_number<uint64_t>(take_until(line, ' '));
  if (!start || !end || *start >= *end || modes.size() != 4 || !offset || !high || !low || !inode) {
    return std::nullopt;
  }
  // A path may end in spaces, but starts with none.
  line.remove_prefix(std::min(line.find_first_not_of(' '), line.size()));
  return Mapping{.range = {*start, *end},
                 .offset = *offset,
                 .device = makedev(*high, *low),
                 .inode = *inode,
                 .executable = modes[2] == 'x',
                 .writable = modes[1] == 'w',
                 .path = std::string(line)};
}

// The kernel backs shared anonymous memory and huge pages with files of its own.
bool has_file(const Mapping& mapping) {
  const std::string_view path = mapping.path;
  return mapping.inode != 0 && path.starts_with('/') && path != "/dev/zero (deleted)" &&
         path != "/anon_hugepage (deleted)" && !path.starts_with("/SYSV");
}

// Whether the code of `mapping` may have been copied there from the file next to it.
bool may_be_moved_text(const Mapping& mapping) {
  if (!mapping.executable) return false;
  return has_file(mapping) ? mapping.path.ends_with(" (deleted)") : mapping.path != "[vdso]";
}

// Subvolumes of btrfs share a device and repeat inode numbers, so the path counts too.
using FileKey = std::tuple<uint64_t, uint64_t, std::string_view>;
FileKey key_of(const Mapping& mapping) { return {mapping.device, mapping.inode, mapping.path}; }

}  // namespace

std::vector<Mapping> parse_maps(std::string_view text) {
  std::vector<Mapping> mappings;
  mappings.reserve(text.size() / 80);
  while (!text.empty()) {
    auto mapping = parse_line(take_until(text, '\n'));
    if (!mapping) continue;
    // When the map changes between two reads, the later one may cover some ground again.
    while (!mappings.empty() && mappings.back().range.end > mapping->range.start) {
      mappings.pop_back();
    }
    mappings.push_back(std::move(*mapping));
  }
  return mappings;
}

std::shared_ptr<const AddressSpace> make_address_space(Pid pid, Tid live_tid,
                                                       const std::vector<Mapping>& mappings,
                                                       std::shared_ptr<const ProcessMemory> memory,
                                                       Pace pace) {
  constexpr uint64_t kHugePage = 2 << 20;
  constexpr size_t kMostQuickLookUps = 64;
  size_t look_ups = 0;
  bool needs_patience = false;

  std::map<FileKey, std::shared_ptr<const MappedFile>> files;
  const auto hold = [&](const Mapping& mapping) {
    if (!has_file(mapping) || needs_patience) return;
    const auto [entry, added] = files.try_emplace(key_of(mapping));
    if (!added) return;
    const MappedFile::Found found = MappedFile::hold(live_tid, mapping, pace);
    entry->second = found.file;
    look_ups += found.looked_up ? 1 : 0;
    needs_patience = found.needs_patience || (pace == Pace::Quick && look_ups > kMostQuickLookUps);
  };
  for (size_t i = 0; i < mappings.size(); ++i) {
    const Mapping& mapping = mappings[i];
    if (mapping.executable) hold(mapping);
    if (!may_be_moved_text(mapping)) continue;
    if (i > 0 && mapping.range.start - mappings[i - 1].range.end <= kHugePage) {
      hold(mappings[i - 1]);
    }
    if (i + 1 < mappings.size() && mappings[i + 1].range.start - mapping.range.end <= kHugePage) {
      hold(mappings[i + 1]);
    }
  }
  if (needs_patience) return nullptr;

  auto space = std::make_shared<AddressSpace>(AddressSpace{
      .serial = ++serials, .pid = pid, .live_tid = live_tid, .memory = std::move(memory)});
  for (const Mapping& mapping : mappings) {
    const auto file = files.find(key_of(mapping));
    if (file == files.end() && !mapping.executable) continue;
    Mapping& kept = space->mappings.emplace_back(mapping);
    if (file != files.end()) {
      kept.file = file->second;
    } else {
      kept.inode = 0;
    }
  }
  return space;
}

std::shared_ptr<const AddressSpace> amend_address_space(const AddressSpace& base,
                                                        std::vector<Range> holes,
                                                        const std::vector<Mapping>& added) {
  auto space = std::make_shared<AddressSpace>(AddressSpace{
      .serial = ++serials, .pid = base.pid, .live_tid = base.live_tid, .memory = base.memory});
  for (const Mapping& mapping : added) holes.push_back(mapping.range);
  std::vector<Mapping>& all = space->mappings;
  all.reserve(base.mappings.size() + added.size());
  std::ranges::copy_if(base.mappings, std::back_inserter(all), [&](const Mapping& mapping) {
    return std::ranges::none_of(holes, [&](const Range& hole) {
      return hole.start < mapping.range.end && mapping.range.start < hole.end;
    });
  });
  const auto first_added = all.insert(all.end(), added.begin(), added.end());
  std::ranges::inplace_merge(all, first_added, {}, [](const Mapping& m) { return m.range.start; });
  return space;
}

std::vector<Range> remote_ranges(Tid tid, const std::vector<Mapping>& mappings, Pace pace) {
  std::map<uint64_t, bool> remote;  // by device
  std::vector<Range> ranges;
  for (const Mapping& mapping : mappings) {
    if (!has_file(mapping)) continue;
    const auto [entry, added] = remote.try_emplace(mapping.device);
    if (added) entry->second = remote_mount_of(tid, mapping, pace).has_value();
    if (entry->second) ranges.push_back(mapping.range);
  }
  return ranges;
}

}  // namespace stacksnap
