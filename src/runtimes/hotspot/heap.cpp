#include "runtimes/hotspot/heap.h"

#include <bit>

#include "runtimes/read_ahead.h"
#include "runtimes/scripts.h"
#include "symbols/bytes.h"

namespace stacksnap::hotspot {
namespace {

constexpr size_t kMostFields = 256;

// The base and the shift of a compressed pointer have had three homes, of which a release has one.
Address widen(const Vm& vm, uint64_t narrow, const std::string& type, const std::string& member) {
  const auto part = [&](const std::string& name) {
    return vm("Universe::" + member + '.' + name) + vm(type + "::" + member + '.' + name) +
           vm(type + "::" + name);
  };
  return narrow == 0 ? 0 : part("_base") + (narrow << part("_shift") % 32);
}

// Where an array's elements start, the size of all, and that of one.
std::array<uint64_t, 3> extent_of(const Vm& vm, Address array, Address klass) {
  // From the top: a tag, the size of the header, the elements' type, and the log of their size.
  const auto shape = static_cast<uint32_t>(vm(klass, "Klass::_layout_helper"));
  if (array == 0 || shape >> 31 == 0) return {0, 0, 1};
  const uint32_t header = shape >> 16 & 0xff;
  const uint64_t length =
      vm.memory
          .read<uint32_t>(array +
                          (vm("UseCompactObjectHeaders") != 0 ? 8 : std::min(header - 4, 16U)))
          .value_or(0);
  return {array + header, length << (shape & 3), uint64_t{1} << (shape & 3)};
}

}  // namespace

JavaHeap::JavaHeap(const Vm& vm) : vm_(vm) {
  if (vm("UseZGC") != 0) zgc_.emplace(vm);
}

Address JavaHeap::object_at(uint64_t reference) const {
  if (zgc_) return zgc_->resolve(reference);
  return vm_("UseCompressedOops") == 0
             ? reference
             : widen(vm_, reference & UINT32_MAX, "CompressedOops", "_narrow_oop");
}

Address JavaHeap::read_reference(Address place) const {
  return place != 0 ? object_at(vm_.memory.word(place)) : 0;
}

Address JavaHeap::held_by(Address field) const {
  const uint64_t word = vm_.memory.word(field);
  const uint64_t reference = vm_.tables.version() >= 16 ? vm_.memory.word(word) : word;
  return zgc_ ? zgc_->resolve(reference) : reference;
}

bool JavaHeap::is_same(Address one, Address other) const {
  constexpr uint64_t kForwarded = 3;  // markWord::marked_value
  const auto has_moved = [&](Address from, Address to) {
    return zgc_ ? zgc_->has_moved(from, to) : vm_.memory.word(from) == (to | kForwarded);
  };
  return one != 0 && other != 0 && (one == other || has_moved(one, other) || has_moved(other, one));
}

Address JavaHeap::class_of(Address object) const {
  constexpr int kShiftInHeader = 42;
  if (object == 0) return 0;
  const bool compact = vm_("UseCompactObjectHeaders") != 0;
  const uint64_t word = vm_.memory.word(compact ? object : object + 8);
  if (vm_.tables.has("UseCompressedClassPointers") && vm_("UseCompressedClassPointers") == 0) {
    return word;
  }
  return widen(vm_, compact ? word >> kShiftInHeader : word & UINT32_MAX, "CompressedKlassPointers",
               "_narrow_klass");
}

uint64_t JavaHeap::find_offset(Address klass, std::string_view name) const {
  const ReadAhead ahead(vm_.memory);
  const Vm vm{vm_.tables, ahead};
  const Address pool = vm(klass, "InstanceKlass::_constants");
  const Address array =
      vm(klass, "InstanceKlass::_fields") + vm(klass, "InstanceKlass::_fieldinfo_stream");
  const std::string bytes = ahead.bytes(array + 4, 16 * kMostFields);
  if (vm.tables.has("InstanceKlass::_fields")) {
    // Six shorts each: flags, name, type, first value, and the offset above two bits of tag.
    const uint64_t count = vm(klass, "InstanceKlass::_java_fields_count");
    for (size_t i = 0; i < std::min(count, kMostFields); ++i) {
      if (vm.pool_symbol(pool, value_at<uint16_t>(bytes, 12 * i + 2)) != name) continue;
      return value_at<uint32_t>(bytes, 12 * i + 8) >> 2;
    }
    return 0;
  }
  // Two counts; then for each its name, type, offset, two sets of flags, and what those announce.
  constexpr uint32_t kAnnouncing = 0b10101;
  std::string_view rest = bytes;
  const auto take = [&] { return take_packed(rest, vm.tables.version()); };
  const uint64_t count = take();
  take();
  for (size_t i = 0; i < std::min(count, kMostFields); ++i) {
    const std::array record{take(), take(), take(), take(), take()};
    if (vm.pool_symbol(pool, record[0]) == name) return record[2];
    for (int more = std::popcount(record[4] & kAnnouncing); more > 0; --more) take();
  }
  return 0;
}

Address JavaHeap::field(Address object, std::string_view owner, std::string_view name) {
  constexpr int kMostAncestors = 32;
  Field& known = fields_[{owner, name}];
  Address klass = class_of(object);
  for (int i = 0; i < kMostAncestors && klass != 0; ++i, klass = vm_(klass, "Klass::_super")) {
    // The JDK's own classes are never unloaded.
    if (known.owner == 0 && vm_.class_name(klass) == owner)
      known = {klass, find_offset(klass, name)};
    if (klass == known.owner) return known.offset == 0 ? 0 : object + known.offset;
  }
  return 0;
}

Address JavaHeap::follow(Address object, std::string_view owner, std::string_view name) {
  return read_reference(field(object, owner, name));
}

Address JavaHeap::static_field(Address klass, std::string_view name) const {
  const uint64_t offset = klass != 0 ? find_offset(klass, name) : 0;
  return offset != 0 ? held_by(klass + vm_.tables.place("Klass::_java_mirror")) + offset : 0;
}

Address JavaHeap::follow_static(Address klass, std::string_view name) const {
  return read_reference(static_field(klass, name));
}

std::optional<int> JavaHeap::static_number(Address klass, std::string_view name) const {
  return vm_.memory.read<int>(static_field(klass, name));
}

std::vector<Address> JavaHeap::elements(Address array, size_t most) const {
  const auto [start, size, width] = extent_of(vm_, array, class_of(array));
  const std::string bytes = vm_.memory.bytes(start, std::min(size, most * width));
  std::vector<Address> found;
  for (size_t at = 0; at < bytes.size(); at += width) {
    const uint64_t reference =
        width == 4 ? value_at<uint32_t>(bytes, at) : value_at<uint64_t>(bytes, at);
    if (reference != 0) found.push_back(object_at(reference));
  }
  return found;
}

std::string JavaHeap::text(Address string) {
  constexpr uint64_t kLongest = 512;
  const Address array = follow(string, "java.lang.String", "value");
  const auto [start, size, width] = extent_of(vm_, array, class_of(array));
  if (width > 2) return {};
  const std::string bytes = vm_.memory.bytes(start, std::min(size, kLongest));
  const Address coder = field(string, "java.lang.String", "coder");
  const bool wide = coder == 0 || vm_.memory.read<uint8_t>(coder) != 0;

  std::u16string units;
  for (size_t at = 0; at < bytes.size(); at += wide ? 2 : 1)
    units += wide ? value_at<char16_t>(bytes, at) : value_at<uint8_t>(bytes, at);
  return utf8_of(units);
}

}  // namespace stacksnap::hotspot
