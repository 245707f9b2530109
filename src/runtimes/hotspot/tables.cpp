#include "runtimes/hotspot/tables.h"

#include <algorithm>

#include "runtimes/read_ahead.h"

namespace stacksnap::hotspot {
namespace {

constexpr size_t kMostEntries = 8192;
constexpr uint64_t kFieldEntrySize = 48;
constexpr uint64_t kTypeEntrySize = 40;

std::string common_name(const std::string& type) {
  constexpr std::pair<std::string_view, std::string_view> kRenamed[] = {
      {"CompiledMethod", "nmethod"},
      {"Thread", "JavaThread"},
      {"Flag", "JVMFlag"},
      {"GenericGrowableArray", "GrowableArrayBase"}};
  for (const auto& [other, common] : kRenamed) {
    if (type == other) return std::string(common);
  }
  return type;
}

std::string_view unqualified(std::string_view type) {
  for (const std::string_view qualifier : {"const ", "volatile "}) {
    if (type.starts_with(qualifier)) type.remove_prefix(qualifier.size());
  }
  return type;
}

}  // namespace

std::optional<VmTables> VmTables::read(const Memory& memory, const ExportAddresses& exports) {
  VmTables tables;
  const ReadAhead ahead(memory);
  const Vm vm{tables, ahead};
  if (ahead.word(exports[1]) == 0 || ahead.word(exports[3]) == 0) return std::nullopt;
  if (ahead.word(exports[1]) != kFieldEntrySize || ahead.word(exports[3]) != kTypeEntrySize) {
    return tables;
  }

  // A type has a name, a parent, three flags of which the last is for unsigned, and a size.
  Address at = ahead.word(exports[2]);
  for (size_t i = 0; i < kMostEntries && ahead.word(at) != 0; ++i, at += kTypeEntrySize) {
    const uint64_t size = ahead.word(at + 32);
    tables.entries_[common_name(vm.c_string(ahead.word(at)))] = {
        size, static_cast<uint8_t>(std::min<uint64_t>(size, 8)),
        ahead.read<uint32_t>(at + 24) == 0U};
  }
  // A field has its owner, its name, its type, whether it is static, an offset and an address.
  at = ahead.word(exports[0]);
  for (size_t i = 0; i < kMostEntries && ahead.word(at) != 0; ++i, at += kFieldEntrySize) {
    const auto type = tables.entries_.find(unqualified(vm.c_string(ahead.word(at + 16))));
    Entry entry = type != tables.entries_.end() ? type->second : Entry();
    entry.place = ahead.word(at + (ahead.read<uint32_t>(at + 24) == 0U ? 32 : 40));
    tables.entries_[common_name(vm.c_string(ahead.word(at))) +
                    "::" + vm.c_string(ahead.word(at + 8))] = entry;
  }
  if (vm("Threads::_number_of_threads") == 0) return std::nullopt;

  // JDK 8 gives HotSpot's own version.
  const auto stated = static_cast<int>(vm("Abstract_VM_Version::_vm_major_version"));
  tables.version_ = tables.has("CodeCache::_heap") ? stated - 17 : stated;
  tables.read_flags(ahead);
  return tables;
}

void VmTables::read_flags(const Memory& memory) {
  const Vm vm{*this, memory};
  const uint64_t count = std::min<uint64_t>(vm("JVMFlag::numFlags"), kMostEntries);
  for (Address i = 0, flag = vm("JVMFlag::flags"); i < count; ++i, flag += place("JVMFlag")) {
    const std::string name = vm.c_string(vm(flag, "JVMFlag::_name"));
    if (name.starts_with("UseComp") || name == "UseZGC" || name == "ZGenerational") {
      entries_[name] = {vm(flag, "JVMFlag::_addr"), 1};
    }
  }
}

std::string VmTables::fault() const {
  constexpr int kOldest = 8;
  if (version_ < kOldest) return "it is older than JDK 8, or its tables are of an unknown kind";
  for (const char* name :
       {"AbstractInterpreter::_code", "StubQueue::_stub_buffer", "CodeHeap::_segmap",
        "HeapBlock::Header::_used", "CodeBlob::_name", "CodeBlob::_frame_size", "nmethod::_method",
        "nmethod::_compile_id", "nmethod::_scopes_pcs_offset", "PcDesc::_scope_decode_offset",
        "Method::_constMethod", "ConstMethod::_name_index", "ConstantPool::_pool_holder",
        "Klass::_name", "Symbol::_body"}) {
    if (!has(name)) return "JDK " + std::to_string(version_) + " does not describe " + name;
  }
  return {};
}

uint64_t VmTables::place(std::string_view name) const {
  const auto found = entries_.find(name);
  return found == entries_.end() ? 0 : found->second.place;
}

uint64_t VmTables::get(const Memory& memory, Address object, std::string_view name) const {
  const auto found = entries_.find(name);
  if (found == entries_.end() || found->second.size == 0) return 0;
  const Entry& entry = found->second;
  uint64_t value = 0;
  const std::span into(reinterpret_cast<uint8_t*>(&value), entry.size);
  if (memory.read(object + entry.place, into) != entry.size) return 0;
  const int unused = 64 - 8 * entry.size;
  return entry.is_signed ? static_cast<int64_t>(value << unused) >> unused : value;
}

std::string Vm::symbol(Address address) const {
  constexpr uint64_t kLongest = 4096;
  return memory.bytes(address + tables.place("Symbol::_body"),
                      std::min((*this)(address, "Symbol::_length"), kLongest));
}

std::string Vm::pool_symbol(Address pool, uint64_t index) const {
  return index == 0 ? "" : symbol(memory.word(pool + tables.place("ConstantPool") + 8 * index));
}

std::string Vm::class_name(Address klass) const {
  std::string name = symbol((*this)(klass, "Klass::_name"));
  // A lambda's class has its address in its name, which would differ from run to run.
  name.resize(std::min(name.find("+0x"), name.size()));
  std::ranges::replace(name, '/', '.');
  return name;
}

uint32_t take_packed(std::string_view& bytes, int version) {
  constexpr uint32_t kLastByteBelow = 192;
  const uint32_t excluded = version >= 20 ? 1 : 0;
  uint32_t value = 0;
  for (int shift = 0; shift < 30 && !bytes.empty(); shift += 6) {
    const uint32_t byte = static_cast<uint8_t>(bytes.front());
    bytes.remove_prefix(1);
    value += (byte - excluded) << shift;
    if (byte < kLastByteBelow) break;
  }
  return value;
}

}  // namespace stacksnap::hotspot
