#include "unwind/sites.h"

#include <algorithm>

#include "os/memory.h"
#include "symbols/module.h"

namespace stacksnap {
namespace {

constexpr Range kEverywhere{0, ~Address{0}};

bool lowers_sp(const arch::Instruction& instruction) {
  return std::ranges::any_of(instruction.effects(), [](const arch::Effect& effect) {
    return effect.kind == arch::Effect::Kind::Add && effect.reg == arch::RegisterRole::Sp &&
           effect.amount < 0;
  });
}

// The code that the kernel starts a program at: straight on from the ELF entry point, through its
// calls, until another function's prologue. A library's entry point is no such code, and makes no
// call before it branches.
bool in_startup_code(CodeReader& code, Address entry, Address inside) {
  constexpr uint64_t kLongest = 256;
  if (inside - entry >= kLongest) return false;
  bool called = false;
  Address end = entry;
  while (end - entry < kLongest) {
    const std::optional<arch::Instruction> instruction = code.decode(end);
    if (!instruction || (called && lowers_sp(*instruction))) break;
    end += instruction->length;
    called |= instruction->flow == arch::Flow::Call;
    if (instruction->flow != arch::Flow::Next && instruction->flow != arch::Flow::Call) break;
  }
  return called && inside < end;
}

// A call or two and then a trap: what fiber libraries have a fiber return to.
bool is_dead_end(CodeReader& code, Address address) {
  bool called = false;
  for (int i = 0; i < 4; ++i) {
    const std::optional<arch::Instruction> instruction = code.decode(address);
    if (!instruction || !instruction->effects().empty()) return false;
    if (instruction->flow == arch::Flow::Trap) return called;
    if (instruction->flow != arch::Flow::Next && instruction->flow != arch::Flow::Call) break;
    called |= instruction->flow == arch::Flow::Call;
    address += instruction->length;
  }
  return false;
}

void consult_tables(Module& module, FileAddress address, Site& site) {
  std::optional<FrameRule> rule = rule_from_cfi(module.eh_frame(), address);
  if (!rule) {
    if (const std::optional<TableFrame> frame = module.table_frame(address)) {
      site.kind = frame->outermost ? Site::Kind::Entry : Site::Kind::Table;
      site.rule = rule_from_table(*frame);
      site.runtime = module.table_runtime();
      site.switches_stack = frame->switches_stack;
      site.table_kind = frame->kind;
      return;
    }
    rule = rule_from_cfi(module.debug_frame(), address);
  }
  if (!rule) return;
  const bool outermost = rule->return_address.kind == Saved::Kind::Lost;
  site.kind = outermost ? Site::Kind::Entry : Site::Kind::Cfi;
  site.planted = rule->is_signal_frame;
  site.throws = module.symbol_at(address).starts_with("_Unwind_R");
  site.rule = std::move(*rule);
}

bool is_fiber_exit(Module& module, CodeReader& code, const arch::Surroundings& around,
                   Address address, const Site& site) {
  if (arch::leaves_context(around)) {
    const std::optional<Range> function = module.function_at(FileAddress{address});
    if (function && function->start == address) return true;
  }
  if (site.call || site.runtime != nullptr) return false;
  const std::optional<FrameRule> rule = rule_from_cfi(module.eh_frame(), FileAddress{address});
  if (rule && rule->return_address.kind == Saved::Kind::Lost && site.kind != Site::Kind::Entry)
    return true;
  return is_dead_end(code, address);
}

Site describe(const AddressSpace& space, const Place& place) {
  Site site;
  Module* module = place.module;
  const Address address = place.in_file();
  const bool is_return = place.address.is_return;
  CodeReader code = read_code(space, module);
  const arch::Surroundings around{code.before(address, arch::Surroundings::kReach),
                                  code.after(address, arch::Surroundings::kReach)};
  if (arch::is_signal_return(around)) return {.kind = Site::Kind::SignalReturn, .planted = true};
  if (is_return) {
    const Range callees = module != nullptr ? module->info().code : kEverywhere;
    site.call = code.set().call_before(around.before, address, callees);
    // A module that was known only from the memory of a process that has gone proves nothing.
    if (module != nullptr && around.before.empty() && callees.contains(address))
      site.call.emplace();
  } else {
    site.after_clone = arch::follows_clone(around);
  }
  if (module == nullptr) return site;

  const FileAddress inside = place.location().address;
  consult_tables(*module, inside, site);
  if (is_return && is_fiber_exit(*module, code, around, address, site)) {
    return {.kind = Site::Kind::Entry, .planted = true};
  }
  // Where startup code has a table, it may say so only from the second instruction on.
  const auto entry = static_cast<Address>(module->entry());
  const bool bare = site.kind == Site::Kind::Bare;
  if (((bare || (address == entry && !is_return)) &&
       in_startup_code(code, entry, static_cast<Address>(inside))) ||
      (bare && site.call && arch::exits_thread(around))) {
    site.kind = Site::Kind::Entry;
  }
  return site;
}

}  // namespace

CodeReader read_code(const AddressSpace& space, Module* module) {
  if (module != nullptr) {
    return {[module](Address address, std::span<uint8_t> into) {
              return module->read(FileAddress{address}, into);
            },
            module->info().code};
  }
  return {[memory = space.memory.get()](Address address, std::span<uint8_t> into) {
            return memory != nullptr ? memory->read(address, into) : 0;
          },
          kEverywhere};
}

Place Sites::find(const AddressSpace& space, CodeAddress address) {
  Place place{address};
  if (const std::optional<Location> location = modules_.locate(space, address.inside())) {
    place.module = location->module;
    place.bias = address.inside() - static_cast<uint64_t>(location->address);
  }
  Known& known =
      place.module != nullptr ? in_modules_[place.module->serial()] : in_spaces_[space.serial];
  auto [entry, is_new] =
      (address.is_return ? known.returns : known.exact).try_emplace(place.in_file());
  if (is_new) {
    entry->second = describe(space, place);
    made_ += place.module != nullptr ? 1 : 0;
  }
  place.site = &entry->second;
  return place;
}

void Sites::trim() {
  // A large program is caught at ever more instructions.
  constexpr size_t kMostSites = 40'000;
  if (made_ > kMostSites) {
    in_modules_ = {};
    made_ = 0;
  }
  in_modules_.trim(30);
  // A JIT puts new code where old code was.
  if (++trims_ % 4 == 0) in_spaces_.clear();
}

}  // namespace stacksnap
