#include "runtimes/python/objects.h"

#include <algorithm>

#include "core/text.h"
#include "runtimes/scripts.h"
#include "symbols/bytes.h"

namespace stacksnap::python {
namespace {

constexpr size_t kLongestString = 1024;
constexpr size_t kMostAttributes = 256;

// In a type, past the header. From cpython/object.h of 3.8 to 3.15.
constexpr uint32_t kTypeName = 8, kBasicSize = 16, kTypeFlags = 152, kDictOffset = 272;
constexpr uint64_t kInlineValues = 1 << 2, kManagedDict = 1 << 4, kHeapType = 1 << 9;

}  // namespace

std::string_view Objects::name_of_type(Address type) {
  if (const auto known = type_names_.find(type); known != type_names_.end()) return known->second;
  // Only these are never freed.
  const uint64_t flags = type != 0 ? word(type + layout.header + kTypeFlags) : 0;
  if (flags == 0 || (flags & kHeapType) != 0 || type_names_.size() > 1024) return {};
  return type_names_[type] = c_string(memory, word(type + layout.header + kTypeName), 32);
}

std::optional<Objects::Text> Objects::string(Address object) {
  const std::string head = bytes(object, ascii_size());
  if (name_of_type(value_at<Address>(head, layout.header - 8)) != "str") return std::nullopt;
  const size_t length = std::min(value_at<uint64_t>(head, layout.header), kLongestString);
  const bool wide_flag = layout.free_threaded() && layout.minor >= 14;
  const uint32_t state = value_at<uint32_t>(head, layout.header + 16) >> (wide_flag ? 8 : 2);
  const size_t width = state & 7;
  const bool compact = (state & 8) != 0, ascii = (state & 16) != 0;
  if (!compact || (width != 1 && width != 2 && width != 4)) return std::nullopt;

  const Address start = object + ascii_size() + (ascii ? 0 : layout.minor < 12 ? 24 : 16);
  const std::string units = bytes(start, length * width);
  if (units.size() != length * width) return std::nullopt;
  Text found{ascii ? units : "", {object + layout.header, start + units.size()}};
  for (size_t at = 0; !ascii && at < units.size(); at += width) {
    uint32_t point = 0;
    std::memcpy(&point, &units[at], width);
    // A byte of a path that was not UTF-8.
    point >> 7 == 0xdc80 >> 7 ? found.text.push_back(static_cast<char>(point))
                              : append_utf8(found.text, std::min(point, 0x10ffffU));
  }
  return found;
}

std::optional<Objects::Text> Objects::byte_string(Address object, size_t most) {
  const std::string head = bytes(object, layout.header + 8);
  const auto size = value_at<uint64_t>(head, layout.header);
  if (name_of_type(value_at<Address>(head, layout.header - 8)) != "bytes") return std::nullopt;
  const Address start = object + layout.header + 16;
  std::string found = bytes(start, std::min(size, most));
  const Range source{object + layout.header, start + found.size()};
  return Text{std::move(found), source};
}

// `values` is given if the keys are shared.
std::vector<Objects::Item> Objects::items(Address keys, Address values, size_t most) const {
  const std::string head = bytes(keys, 40);
  const bool old = layout.minor < 11;
  const auto slots = value_at<uint64_t>(head, 8);
  const uint64_t indices = old ? slots * (slots <= 0xff     ? 1
                                          : slots <= 0xffff ? 2
                                                            : 4)
                               : uint64_t{1} << (value_at<uint8_t>(head, 9) & 63);
  const size_t count = std::min(value_at<uint64_t>(head, old ? 32 : 24), most);
  const size_t size = old || value_at<uint8_t>(head, 10) == 0 ? 24 : 16;
  const std::string entries = bytes(keys + (old ? 40 : 32) + indices, count * size);
  const std::string apart =
      values != 0 ? bytes(values + (layout.minor < 13 ? 0 : 8), count * 8) : "";

  std::vector<Item> found;
  for (size_t end = size, i = 0; end <= entries.size(); end += size, ++i) {
    const Item item{
        size == 24 ? value_at<uint64_t>(entries, end - 24) : 0,
        value_at<Address>(entries, end - 16),
        values != 0 ? value_at<Address>(apart, i * 8) : value_at<Address>(entries, end - 8)};
    if (item.value != 0) found.push_back(item);
  }
  return found;
}

std::vector<Objects::Item> Objects::items(Address dict, size_t most) {
  const std::string head = bytes(dict, layout.header + 32);
  if (name_of_type(value_at<Address>(head, layout.header - 8)) != "dict") return {};
  return items(value_at<Address>(head, layout.header + 16),
               value_at<Address>(head, layout.header + 24), most);
}

Address Objects::find(std::span<const Item> items, std::string_view key) const {
  const auto found = std::ranges::find_if(items, [&](const Item& item) {
    const std::string object = bytes(item.key, ascii_size() + key.size());
    return value_at<uint64_t>(object, layout.header) == key.size() && object.ends_with(key);
  });
  return found == items.end() ? 0 : found->value;
}

Address Objects::attribute(Address object, std::string_view name) {
  const Address type = type_of(object) + layout.header;
  const uint64_t flags = word(type + kTypeFlags);
  Address dict = 0;
  Address values = 0;
  if (layout.minor < 11 || (flags & kManagedDict) == 0) {
    const uint64_t offset = word(type + kDictOffset);
    dict = offset != 0 ? word(object + offset) : 0;
  } else {
    // Until its dict is asked for, an instance has only the values, and its class has the keys.
    dict = word(object - (layout.free_threaded() ? 8 : 24));
    if (layout.minor == 11) values = word(object - 32);
    if (layout.minor == 12 && (dict & 1) != 0) values = std::exchange(dict, 0) + 1;
    if (layout.minor > 12 && (flags & kInlineValues) != 0)
      values = object + word(type + kBasicSize);
  }
  if (dict != 0) return find(items(dict, kMostAttributes), name);
  if (values == 0) return 0;
  return find(items(word(type + layout.shared_keys), values, kMostAttributes), name);
}

}  // namespace stacksnap::python
