#include "runtimes/go/layout.h"

#include <algorithm>
#include <map>

#include "runtimes/go/table.h"
#include "runtimes/read_ahead.h"
#include "symbols/bytes.h"

namespace stacksnap::go {
namespace {

constexpr uint64_t kLargestPart = 256 << 20;

// In the description of a type (runtime/type.go, and from Go 1.21 internal/abi/type.go): its kind
// and the offset of its name; what a pointer points to; a struct's slice of fields.
constexpr size_t kKind = 23;
constexpr size_t kName = 40;
constexpr size_t kElement = 48;
constexpr size_t kFields = 56;
constexpr uint8_t kStruct = 25;

struct Field {
  uint32_t offset = 0;
  Address type = 0;
};

class Struct {
 public:
  Struct(const Memory& memory, Address type) {
    constexpr uint64_t kMostFields = 256;
    const uint64_t count = std::min(memory.word(type + kFields + 8), kMostFields);
    for (Address i = 0, at = memory.word(type + kFields); i < count; ++i, at += 24) {
      // A name has a byte of flags, and one of length.
      const Address name = memory.word(at);
      fields_[memory.bytes(name + 2, memory.read<uint8_t>(name + 1).value_or(0))] = {
          static_cast<uint32_t>(memory.word(at + 16)), memory.word(at + 8)};
    }
  }

  Field operator[](const std::string& name) {
    constexpr uint32_t kFurthest = 4096;
    const auto found = fields_.find(name);
    const bool sound = found != fields_.end() && found->second.offset < kFurthest;
    size_ = sound && size_ != 0 ? std::max(size_, found->second.offset + 16) : 0;
    return sound ? found->second : Field();
  }
  // Enough for the fields that were asked for; 0 if one is missing.
  uint32_t size() const { return size_; }

 private:
  std::map<std::string, Field> fields_;
  uint32_t size_ = 1;
};

std::optional<GoFields> read_fields(const Memory& memory, Address type) {
  Struct g(memory, type);
  Struct saved(memory, g["sched"].type);
  Struct m(memory, memory.word(g["m"].type + kElement));
  const uint32_t sched = g["sched"].offset;
  const uint32_t runs = g["trackingSeq"].offset;
  // In order, so each size comes after its fields.
  const GoFields fields{.stack = g["stack"].offset,
                        .m = g["m"].offset,
                        .sp = sched + saved["sp"].offset,
                        .pc = sched + saved["pc"].offset,
                        .link = sched + saved["lr"].offset,
                        .self = sched + saved["g"].offset,
                        .syscall_sp = g["syscallsp"].offset,
                        .syscall_pc = g["syscallpc"].offset,
                        .status = g["atomicstatus"].offset,
                        .id = g["goid"].offset,
                        .wait_since = g["waitsince"].offset,
                        .wait_reason = g["waitreason"].offset,
                        .creator = g["gopc"].offset,
                        .g_size = g.size(),
                        .system_g = m["g0"].offset,
                        .thread_id = m["procid"].offset,
                        .current_g = m["curg"].offset,
                        .next_m = m["alllink"].offset,
                        .calls_into_c = m["ncgo"].offset,
                        .m_size = m.size(),
                        .runs = runs};
  // Go 1.18 doubles its offsets.
  const bool sound = g.size() != 0 && saved.size() != 0 && m.size() != 0 && saved["pc"].offset == 8;
  return sound ? std::optional(fields) : std::nullopt;
}

// Their numbers change with each release, but their table is known by its second entry.
std::vector<std::string> find_wait_reasons(const Memory& memory, Range data) {
  constexpr std::string_view kSecond = "GC assist marking";
  constexpr uint64_t kLongest = 64;
  const std::string words = memory.bytes(data.start, std::min(data.size(), kLargestPart));
  const auto text_at = [&](size_t at) {
    const auto size = value_at<uint64_t>(words, at + 8);
    return memory.bytes(value_at<Address>(words, at), size < kLongest ? size : 0);
  };
  for (size_t at = 16; at < words.size(); at += 8) {
    if (value_at<uint64_t>(words, at + 8) != kSecond.size() || text_at(at) != kSecond) continue;
    std::vector<std::string> reasons{"waiting"};
    for (; reasons.size() < 256 && !text_at(at).empty(); at += 16) reasons.push_back(text_at(at));
    return reasons;
  }
  return {};
}

}  // namespace

std::optional<GoFields> find_fields(const Memory& memory, std::string_view types, Address address) {
  const size_t length_at = types.find("\x0a*runtime.g");
  for (size_t at = 0; length_at != types.npos && at < types.size(); at += 8) {
    if (value_at<uint32_t>(types, at + kName) == length_at - 1 &&
        (value_at<uint8_t>(types, at + kKind) & 31) == kStruct) {
      return read_fields(ReadAhead(memory), address + at);
    }
  }
  return std::nullopt;
}

std::optional<GoLayout> read_layout(const Memory& memory, const ElfImage& image, uint64_t bias) {
  const GoModule module(image);
  const auto loaded = [&](Range range) { return Range{range.start + bias, range.end + bias}; };
  for (const Range& types : module.possible_types()) {
    if (types.size() > kLargestPart) continue;
    // From the file, so that the process does not have to map them all.
    const auto fields =
        find_fields(memory, image.loaded(types.start, types.size()), types.start + bias);
    if (!fields) continue;
    return GoLayout{*fields, find_wait_reasons(memory, loaded(module.data())), loaded(module.bss()),
                    loaded(module.plain_bss())};
  }
  return std::nullopt;
}

bool find_variables(const Memory& memory, GoLayout& layout) {
  constexpr uint64_t kLongestList = 1 << 28;
  const GoFields& fields = layout.fields;
  const ReadAhead ahead(memory);
  const auto is_g = [&](Address g) { return g != 0 && ahead.word(g + fields.self) == g; };
  const std::string words =
      memory.bytes(layout.variables.start, std::min(layout.variables.size(), kLargestPart));
  layout.m_holders.clear();
  uint64_t longest = 0;
  for (size_t at = 0; at < words.size(); at += 8) {
    const auto [pointer, length, room] = value_at<std::array<uint64_t, 3>>(words, at);
    if (pointer <= UINT16_MAX || pointer % 8 != 0 || pointer >> 56 != 0) continue;
    const Address first = ahead.word(pointer + fields.system_g);
    if (first != 0 && ahead.word(first + fields.m) == pointer) {
      layout.m_holders.push_back(layout.variables.start + at);
    }
    // The longest list of goroutines. A thread's own g, which others begin with, has no id.
    if (length > longest && length <= room && room < kLongestList && is_g(ahead.word(pointer)) &&
        ahead.word(ahead.word(pointer) + fields.id) != 0 &&
        is_g(ahead.word(pointer + 8 * (length - 1)))) {
      layout.goroutines = layout.variables.start + at;
      longest = length;
    }
  }
  return layout.goroutines != 0;
}

}  // namespace stacksnap::go
