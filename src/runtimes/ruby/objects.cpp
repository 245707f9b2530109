#include "runtimes/ruby/objects.h"

#include <algorithm>

#include "symbols/bytes.h"

namespace stacksnap::ruby {
namespace {

constexpr Layout kLayouts[] = {
    {31, 64, 120, 40, 80, 264, 352, 104, 304, 32, 80},
    {32, 64, 112, 48, 8, 216, 304, 56, 304, 32, 80},
    {33, 56, 112, 48, 16, 344, 432, 72, 256, 72, 88},
    {34, 56, 112, 48, 16, 344, 448, 72, 256, 72, 88},
    {40, 56, 112, 48, 16, 360, 456, 72, 184, 72, 96},
};

// A string with this flag keeps its text elsewhere, and an array with it has its elements within.
constexpr uint64_t kStorageFlag = 1 << 13;
constexpr uint64_t kLongestText = 1024;

}  // namespace

const Layout* layout_of(std::string_view version) {
  const int number =
      version.size() > 3 && version[3] == '.' ? (version[0] - '0') * 10 + version[2] - '0' : 0;
  const auto* const found = std::ranges::find(kLayouts, number, &Layout::version);
  return found != std::end(kLayouts) ? found : nullptr;
}

bool Objects::is(Address object, Type type) const {
  return object > UINT16_MAX && object % 8 == 0 && (word(object) & 0x1f) == type;
}

std::string Objects::text(Address string, const Memory& seen) const {
  if (!is(string, kString)) return {};
  const uint64_t flags = word(string);
  const bool is_within = (flags & kStorageFlag) == 0;
  if (is_within && layout.version == 31) return seen.bytes(string + 16, flags >> 14 & 0x1f);
  return seen.bytes(is_within ? string + 24 : seen.word(string + 24),
                    std::min(seen.word(string + 16), kLongestText));
}

Address Objects::element(Address array, uint64_t index) const {
  if (!is(array, kArray)) return 0;
  const uint64_t flags = word(array);
  const bool is_within = (flags & kStorageFlag) != 0;
  const uint64_t count =
      is_within ? flags >> 15 & (layout.version == 31 ? 3 : 0x7f) : word(array + 16);
  return index < count ? word((is_within ? array + 16 : word(array + 32)) + 8 * index) : 0;
}

// An array of arrays, each with 512 pairs of a string and its symbol.
Address Objects::symbol_string(Address symbols, uint64_t id) const {
  constexpr uint64_t kLastOperator = 256, kScopeBits = 4, kPairs = 512;
  const uint64_t serial = id > kLastOperator ? id >> kScopeBits : id;
  return element(element(symbols, serial / kPairs), serial % kPairs * 2);
}

std::optional<Roots> find_roots(const Objects& objects, Range variables) {
  constexpr uint64_t kMostSearched = 4 << 20;
  const std::string words =
      objects.memory.bytes(variables.start, std::min(variables.size(), kMostSearched));
  Roots roots;
  for (size_t at = 0; at < words.size(); at += 8) {
    const auto pointer = value_at<Address>(words, at);
    if (pointer <= UINT16_MAX || pointer % 8 != 0 || pointer >> 56 != 0) continue;
    const Address thread = roots.vm == 0 ? objects.word(pointer + kMainThread) : 0;
    if (thread != 0 && objects.word(thread + kVm) == pointer &&
        objects.word(objects.word(thread + objects.layout.context) + kThread) == thread)
      roots.vm = variables.start + at;
    if (roots.symbols == 0 &&
        objects.text(objects.symbol_string(pointer, '+'), objects.memory) == "+")
      roots.symbols = variables.start + at;
  }
  return roots.vm != 0 && roots.symbols != 0 ? std::optional(roots) : std::nullopt;
}

}  // namespace stacksnap::ruby
