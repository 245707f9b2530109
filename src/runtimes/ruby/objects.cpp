#include "runtimes/ruby/objects.h"

#include <algorithm>

#include "symbols/bytes.h"

namespace stacksnap::ruby {
namespace {

// clang-format off
constexpr Layout kLayouts[] = {
  {.version = 31, .frame_size = 64, .line_entries = 120, .context = 40, .pthread = 80,
   .awaited_mutex = 264, .name = 352, .queue_node = 104,
   .threads = 304, .gvl_holder = 32, .gvl_queue = 80},
  {.version = 32, .frame_size = 64, .line_entries = 112, .context = 48, .pthread = 8,
   .awaited_mutex = 216, .name = 304, .queue_node = 56,
   .threads = 304, .gvl_holder = 32, .gvl_queue = 80},
  {.version = 33, .frame_size = 56, .line_entries = 112, .context = 48, .pthread = 16,
   .awaited_mutex = 344, .name = 432, .queue_node = 72,
   .threads = 256, .gvl_holder = 72, .gvl_queue = 88},
  {.version = 34, .frame_size = 56, .line_entries = 112, .context = 48, .pthread = 16,
   .awaited_mutex = 344, .name = 448, .queue_node = 72,
   .threads = 256, .gvl_holder = 72, .gvl_queue = 88},
  {.version = 40, .frame_size = 56, .line_entries = 112, .context = 48, .pthread = 16,
   .awaited_mutex = 360, .name = 456, .queue_node = 72,
   .threads = 184, .gvl_holder = 72, .gvl_queue = 96},
};
// clang-format on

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
