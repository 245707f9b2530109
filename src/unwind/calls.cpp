#include "unwind/calls.h"

#include <algorithm>
#include <cstring>

#include "os/memory.h"
#include "symbols/module.h"
#include "unwind/from_entry.h"

namespace stacksnap {
namespace {

using arch::Target;

// None if only the running code could tell.
std::optional<Address> resolve(const AddressSpace& space, const Target& target, uint64_t bias) {
  if (target.kind == Target::Kind::Direct) return target.address + bias;
  if (target.kind == Target::Kind::Computed || !space.memory) return std::nullopt;
  return space.memory->read<Address>(target.address + bias);
}

bool holds_word(std::span<const uint8_t> bytes, Address start, uint64_t wanted) {
  for (size_t i = -start % sizeof wanted; i + sizeof wanted <= bytes.size(); i += sizeof wanted) {
    if (std::memcmp(&bytes[i], &wanted, sizeof wanted) == 0) return true;
  }
  return false;
}

// It is jumped into, anywhere. Its table has a frame made already at its first byte.
bool is_cold_part(Module& module, Address start) {
  std::optional<FrameRule> rule = rule_from_cfi(module.eh_frame(), FileAddress{start});
  if (!rule) rule = rule_from_cfi(module.debug_frame(), FileAddress{start});
  return !rule || rule->base != arch::kSp || rule->offset != arch::kInstructionSet.pushed_by_call;
}

// A pointer, a relocation and an exported symbol all hold the address as it is in the file. So may
// an instruction, in a program that is not loaded at random.
bool is_mentioned(Module& module, Address function) {
  constexpr uint64_t kLargestWorthReading = uint64_t{16} << 20;  // more would hold up the worker
  constexpr size_t kChunk = size_t{64} << 10;
  constexpr size_t kOverlap = 256;
  const auto low_half = static_cast<uint32_t>(function);
  const bool fixed = !module.segments().empty() && module.segments().front().p_vaddr != 0;
  const auto too_large = [](const Elf64_Phdr& s) { return s.p_filesz > kLargestWorthReading; };
  if (std::ranges::any_of(module.segments(), too_large)) return true;
  std::vector<uint8_t> buffer(kChunk + kOverlap);
  for (const Elf64_Phdr& segment : module.segments()) {
    for (uint64_t offset = 0; offset < segment.p_filesz; offset += kChunk) {
      const Address start = segment.p_vaddr + offset;
      const std::span bytes(buffer.data(), std::min(buffer.size(), segment.p_filesz - offset));
      if (module.read(FileAddress{start}, bytes) != bytes.size()) return true;
      if (holds_word(bytes, start, function)) return true;
      if ((segment.p_flags & PF_X) == 0) continue;
      if (fixed && memmem(bytes.data(), bytes.size(), &low_half, sizeof low_half)) return true;
      if (arch::kInstructionSet.refers_to(bytes, start, function)) return true;
    }
  }
  return false;
}

}  // namespace

const Calls::Reach& Calls::reach_of(const AddressSpace& space, const Location& start) {
  const auto address = static_cast<Address>(start.address);
  auto [entry, is_new] = modules_seen_[start.module->serial()].reaches.try_emplace(address);
  Reach& reach = entry->second;
  if (!is_new) return reach;

  const std::optional<Range> extent = start.module->function_at(start.address);
  CodeReader code = read_code(space, start.module);
  FunctionFlow flow = follow_function(code, address, extent);
  reach.exits = std::move(flow.exits);
  // Only a return address that is in a register has to be found this way.
  if (code.set().pushed_by_call == 0) reach.calls = std::move(flow.calls);
  if (extent) {
    reach.code = {*extent};
    return reach;
  }
  for (const auto& [at, visit] : flow.visits) {
    if (reach.code.empty() || reach.code.back().end != at) reach.code.push_back({at, at});
    reach.code.back().end = at + visit.length;
  }
  return reach;
}

Calls::Entered Calls::entered_by(const AddressSpace& space, const Target& target, uint64_t bias,
                                 std::optional<Address> sought) {
  constexpr size_t kMostHops = 24;
  // A slot may have pointed elsewhere when the call was made, if it is a program's own variable.
  const Mapping* slot =
      target.kind == Target::Kind::Slot ? space.find(target.address + bias) : nullptr;
  Entered entered{.open_ended =
                      target.kind == Target::Kind::Slot && (slot == nullptr || slot->writable)};
  std::vector<Address> starts;
  const auto add = [&](std::optional<Address> start) {
    if (!start || starts.size() == kMostHops) {
      entered.open_ended = true;
    } else if (std::ranges::find(starts, *start) == starts.end()) {
      starts.push_back(*start);
    }
  };
  add(resolve(space, target, bias));
  for (size_t hop = 0; hop < starts.size(); ++hop) {
    const std::optional<Location> start = modules_.locate(space, starts[hop]);
    entered.open_ended |= !start;
    if (!start) continue;
    const uint64_t own_bias = starts[hop] - static_cast<Address>(start->address);
    const Reach& reach = reach_of(space, *start);
    entered.functions.emplace_back(&reach, own_bias);
    entered.found = sought && std::ranges::any_of(reach.code, [&](Range range) {
                      return range.contains(*sought - own_bias);
                    });
    if (entered.found) break;
    for (const Target& exit : reach.exits) add(resolve(space, exit, own_bias));
  }
  return entered;
}

CallLink Calls::between(const AddressSpace& space, const Place& caller, const Place& callee) {
  const Site& site = *caller.site;
  // A JIT patches its calls, and leads them through stubs of its own.
  if (caller.module == nullptr || site.planted || site.runtime != nullptr)
    return CallLink::Possible;
  if (!site.call) return CallLink::None;
  const Entered entered = entered_by(space, *site.call, caller.bias, callee.address.inside());
  return entered.found        ? CallLink::Direct
         : entered.open_ended ? CallLink::Possible
                              : CallLink::None;
}

std::vector<Address> Calls::calls_between(const AddressSpace& space, const Place& outer,
                                          const Place& inner) {
  std::vector<Address> returns;
  if (!outer.site->call) return returns;
  const Entered middle = entered_by(space, *outer.site->call, outer.bias, std::nullopt);
  for (const auto& [reach, bias] : middle.functions) {
    for (const auto& [target, next] : reach->calls) {
      if (entered_by(space, target, bias, inner.address.inside()).found)
        returns.push_back(next + bias);
    }
  }
  return returns;
}

bool Calls::has_other_ways_in(const Place& place) {
  if (place.module == nullptr) return true;
  const std::optional<Range> function = place.module->function_at(place.location().address);
  if (!function) return true;
  auto [entry, is_new] =
      modules_seen_[place.module->serial()].other_ways_in.try_emplace(function->start);
  if (is_new) {
    entry->second = is_cold_part(*place.module, function->start) ||
                    is_mentioned(*place.module, function->start);
  }
  return entry->second;
}

}  // namespace stacksnap
