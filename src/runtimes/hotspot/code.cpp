#include "runtimes/hotspot/code.h"

#include <algorithm>

#include "runtimes/table.h"

namespace stacksnap::hotspot {
namespace {

// Each entry moves the offset and the line: in one byte, or after 0xff in two signed numbers. A
// line begins at its offset, and they come in any order.
template <int kVersion>
int line_at(std::string_view table, int /*first_line*/, int offset) {
  const auto take_signed = [&] {
    const uint32_t value = take_packed(table, kVersion);
    return (value >> 1) ^ -(value & 1);
  };
  if (offset == kNoOffset) return 0;
  const auto wanted = static_cast<uint32_t>(offset);
  uint32_t start = 0;
  uint32_t line = 0;
  std::pair<uint32_t, uint16_t> best;
  while (!table.empty() && table.front() != 0) {
    const auto byte = static_cast<uint8_t>(table.front());
    table.remove_prefix(1);
    start += byte == 0xff ? take_signed() : byte >> 3;
    line += byte == 0xff ? take_signed() : byte & 7;
    if (start <= wanted && start >= best.first) best = {start, line};
    if (start == wanted) break;
  }
  return best.second;
}

// For each segment of a heap, its map has how far to go back towards the start of the block.
Address find_block(const Vm& vm, const CodeHeaps& heaps, Address address) {
  constexpr uint8_t kFree = 0xff;
  constexpr int kMostHops = 4096;
  const auto found = std::ranges::find_if(
      heaps, [&](const auto& entry) { return entry.second.contains(address); });
  if (found == heaps.end()) return 0;
  const Address heap = found->first, low = found->second.start;
  const Address map = vm(heap + vm.tables.place("CodeHeap::_segmap"), "VirtualSpace::_low");
  const uint64_t shift = vm(heap, "CodeHeap::_log2_segment_size") % 32;
  uint64_t segment = (address - low) >> shift;
  for (int hops = 0; hops < kMostHops; ++hops) {
    const uint8_t back = vm.memory.read<uint8_t>(map + segment).value_or(kFree);
    if (back == 0) return low + (segment << shift);
    if (back == kFree || back > segment) break;
    segment -= back;
  }
  return 0;
}

// What a compiler has recorded of a method. It has moved out of the blob bit by bit.
struct Records {
  Range places;  // sorted by their offsets in the code, each with the offset of a scope
  Address scopes = 0;
  Address methods = 0;
};

Records records_of(const Vm& vm, Address blob) {
  const Address apart = vm(blob, "nmethod::_immutable_data");
  const Address base = vm.tables.has("nmethod::_immutable_data") ? apart : blob;
  Records records;
  records.scopes = vm.tables.has("nmethod::_scopes_data_begin")
                       ? vm(blob, "nmethod::_scopes_data_begin")
                       : base + vm(blob, "nmethod::_scopes_data_offset");
  records.places = {
      base + vm(blob, "nmethod::_scopes_pcs_offset"),
      base == blob ? blob + vm(blob, "nmethod::_dependencies_offset") : records.scopes};
  records.methods =
      vm.tables.has("CodeBlob::_mutable_data")
          ? vm(blob, "CodeBlob::_mutable_data") + vm(blob, "CodeBlob::_relocation_size")
          : blob + vm(blob, "nmethod::_metadata_offset") +
                (base == blob ? 0 : vm(blob, "CodeBlob::_data_offset"));
  return records;
}

// The first place at or after `offset`, or 0.
Address find_place(const Vm& vm, Range places, int64_t offset) {
  const uint64_t size = std::max<uint64_t>(vm.tables.place("PcDesc"), 1);
  const uint64_t count = places.end > places.start ? places.size() / size : 0;
  uint64_t low = 0;
  for (uint64_t high = count; low < high;) {
    const uint64_t middle = low + (high - low) / 2;
    if (static_cast<int64_t>(vm(places.start + middle * size, "PcDesc::_pc_offset")) < offset) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low < count ? places.start + low * size : 0;
}

// Returns false unless the scopes end in the method that was compiled.
bool read_scopes(const Vm& vm, int64_t offset, const FunctionOf& function_of, JavaSite& site) {
  constexpr size_t kDeepest = 256;
  const Address compiled = vm(site.blob, "nmethod::_method");
  const Records records = records_of(vm, site.blob);
  const Address place = find_place(vm, records.places, offset);
  uint64_t scope = place != 0 ? vm(place, "PcDesc::_scope_decode_offset") : 0;
  site.is_call = scope != 0 && static_cast<int64_t>(vm(place, "PcDesc::_pc_offset")) == offset;
  Address method = compiled;
  if (scope == 0) site.frames = {{function_of(compiled), kNoOffset}};
  while (scope != 0 && site.frames.size() < kDeepest) {
    const std::string bytes = vm.memory.bytes(records.scopes + scope, 15);
    std::string_view rest = bytes;
    const auto take = [&] { return take_packed(rest, vm.tables.version()); };
    scope = take();
    method = vm.memory.word(records.methods + 8 * (uint64_t{take()} - 1));
    site.frames.push_back({function_of(method), std::max(static_cast<int>(take() - 1), 0)});
  }
  return method == compiled && std::ranges::all_of(site.frames, [](const ScriptFrame& frame) {
           return frame.function != nullptr;
         });
}

}  // namespace

std::optional<JavaMethod> read_method(const Vm& vm, const Memory& witness, Address method,
                                      bool wants_lines) {
  const Vm seen{vm.tables, witness};
  const Address fixed = seen(method, "Method::_constMethod");
  const Address pool = vm(fixed, "ConstMethod::_constants");
  const Address klass = vm(pool, "ConstantPool::_pool_holder");
  // A class that was redefined has a new pool, while its old methods may run on.
  const Address newest_pool = vm(klass, "InstanceKlass::_constants");
  if (klass == 0 || vm(newest_pool, "ConstantPool::_pool_holder") != klass) return {};
  seen(fixed, "ConstMethod::_constants");
  const std::string owner = seen.class_name(seen(pool, "ConstantPool::_pool_holder"));
  const std::string name = seen.pool_symbol(pool, seen(fixed, "ConstMethod::_name_index"));
  if (owner.empty() || name.empty()) return {};

  const Address start = fixed + vm.tables.place("ConstMethod");
  const Range bytecode{start, start + vm(fixed, "ConstMethod::_code_size")};
  ScriptFunction function{
      .serial = new_function_serial(),
      .name = owner + '.' + name,
      .file = vm.pool_symbol(pool, vm(pool, "ConstantPool::_source_file_name_index") +
                                       vm(klass, "InstanceKlass::_source_file_name_index")),
      .line_at = vm.tables.version() < 20 ? line_at<8> : line_at<20>,
      .language = &kHotspot};
  const uint64_t flags = vm(fixed, "ConstMethod::_flags") | vm(fixed, "ConstMethod::_flags._flags");
  if (wants_lines && (flags & 1) != 0) {
    constexpr uint64_t kLargestTable = 64 << 10;
    const Address end = fixed + 8 * vm(fixed, "ConstMethod::_constMethod_size");
    function.line_table =
        vm.memory.bytes(bytecode.end, std::min(end - bytecode.end, kLargestTable));
  }
  return JavaMethod{std::make_shared<ScriptFunction>(std::move(function)), bytecode};
}

CodeHeaps list_code_heaps(const Vm& vm) {
  constexpr uint64_t kMostHeaps = 8;
  CodeHeaps heaps;
  const auto add = [&](Address heap) {
    const Address space = heap + vm.tables.place("CodeHeap::_memory");
    heaps[heap] = {vm(space, "VirtualSpace::_low_boundary"),
                   vm(space, "VirtualSpace::_high_boundary")};
  };
  // JDK 8 has one, and no list.
  if (vm.tables.has("CodeCache::_heap")) add(vm("CodeCache::_heap"));
  const Address list = vm("CodeCache::_heaps");
  const uint64_t count =
      heaps.empty() ? std::min(vm(list, "GrowableArrayBase::_len"), kMostHeaps) : 0;
  for (uint64_t i = 0; i < count; ++i)
    add(vm.memory.word(vm(list, "GrowableArray<int>::_data") + 8 * i));
  return heaps;
}

std::optional<JavaSite> read_site(const Vm& vm, const Memory& witness, const CodeHeaps& heaps,
                                  Address address, const FunctionOf& function_of) {
  const Vm seen{vm.tables, witness};
  const Address block = find_block(vm, heaps, address);
  if (block == 0 || seen(block, "HeapBlock::Header::_used") == 0) return {};
  const Address blob = block + vm.tables.place("HeapBlock");
  const Address code = vm.tables.has("CodeBlob::_code_begin")
                           ? vm(blob, "CodeBlob::_code_begin")
                           : blob + vm(blob, "CodeBlob::_code_offset");
  if (address < code || address - blob > vm(blob, "CodeBlob::_size")) return {};

  const auto offset = static_cast<int64_t>(address - code);
  const auto words = static_cast<int32_t>(vm(blob, "CodeBlob::_frame_size"));
  JavaSite site{
      .blob = blob,
      .frame_size = uint64_t{8} * std::max(words, 0),
      .in_prologue = offset < static_cast<int64_t>(vm(blob, "CodeBlob::_frame_complete_offset"))};
  const std::string kind = vm.c_string(vm(blob, "CodeBlob::_name"));
  if (kind == "nmethod" || kind == "native nmethod") {
    // No two have the same id, and the state tells of one that was read while it was being made.
    seen(blob, "nmethod::_compile_id");
    witness.bytes(blob + vm.tables.place("nmethod::_state"), 1);
    site.original_pc_at = vm(blob, "nmethod::_orig_pc_offset");
    if (!read_scopes(vm, offset, function_of, site)) return {};
  } else {
    seen(blob, "CodeBlob::_name");
    site.stub = address == vm("StubRoutines::_call_stub_return_address") ? "call_stub" : kind;
  }
  return site;
}

}  // namespace stacksnap::hotspot
