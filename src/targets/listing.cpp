#include "targets/listing.h"

#include <algorithm>
#include <cerrno>

#include "core/text.h"
#include "os/kernel.h"
#include "os/maps.h"
#include "os/procfs.h"

namespace stacksnap {
namespace {

// The executable, the loader and the C library.
bool is_permanent(const Mapping& mapping, Address entry) {
  return mapping.range.contains(entry) || file_name(mapping.path).starts_with("libc.so.") ||
         file_name(mapping.path).starts_with("ld-linux");
}

bool is_leak_checker(const Mapping& mapping) {
  const std::string_view name = file_name(mapping.path);
  return name.starts_with("libasan.") || name.starts_with("liblsan.") ||
         name.starts_with("libclang_rt.asan");
}

// gVisor names only the page before it.
void name_vdso(std::vector<Mapping>& mappings) {
  const auto data = std::ranges::find(mappings, "[vvar]", &Mapping::path);
  if (mappings.end() - data < 2) return;
  Mapping& code = data[1];
  if (code.executable && code.path.empty()) code.path = "[vdso]";
}

}  // namespace

bool agrees(const AddressSpace& space, const Mapping& mapping) {
  const Mapping* other = space.find(mapping.range.start);
  return other != nullptr && other->inode == mapping.inode &&
         other->range.start - other->offset == mapping.range.start - mapping.offset;
}

Listed read_listing(const ListingOrder& order, Pace pace) {
  const Time started = Clock::now();
  const Tid tid = order.live_tid;
  auto text = read_file(proc_path(tid, "maps"), pace == Pace::Quick ? kQuickRead : SIZE_MAX);
  if (!text) return {.too_long = errno == EFBIG};
  std::vector<Mapping> mappings = parse_maps(*text);
  text.reset();
  if (mappings.empty()) return {};
  if (is_gvisor()) name_vdso(mappings);
  order.memory->avoid_faults_in(remote_ranges(tid, mappings, pace));
  const auto listing = std::make_shared<Listing>();
  listing->space = make_address_space(order.pid, tid, mappings, order.memory, pace);
  if (!listing->space) return {.too_slow = true};
  const auto runtimes = find_runtimes(*listing->space, order.entry, pace);
  if (!runtimes) return {.too_slow = true};
  listing->runtimes = *runtimes;
  // After an exec, those were the maps of another program.
  if (!order.memory->current()) return {};

  for (const Mapping& mapping : listing->space->mappings) {
    if (!mapping.executable || mapping.inode == 0) continue;
    listing->code.push_back({mapping.range, &mapping, is_permanent(mapping, order.entry)});
    listing->has_leak_checker |= is_leak_checker(mapping);
  }
  for (const Mapping& mapping : mappings) {
    if (mapping.writable && order.wants_writable) listing->writable.push_back(mapping.range);
  }
  const auto gone = [&](const Listing::Code& code) {
    return !agrees(*listing->space, *code.mapping);
  };
  listing->lost_code = order.earlier && std::ranges::any_of(order.earlier->code, gone);
  listing->code_size = order.code_size;
  listing->read_at = Clock::now();
  listing->cost = listing->read_at - started;
  return {listing};
}

}  // namespace stacksnap
