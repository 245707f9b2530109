#include "runtimes/node/heap.h"

#include "core/text.h"
#include "runtimes/scripts.h"
#include "runtimes/table.h"
#include "symbols/bytes.h"

namespace stacksnap::node {
namespace {

constexpr size_t kLongestName = 512, kLongestSource = 16 << 20, kLargestTable = 1 << 20;
// In an array, and in a Script.
constexpr int kElements = 16, kSource = 8, kScriptName = 16, kScriptId = 64;

// A pointer has its lowest bit set, and a weak one the next too.
bool is_object(uint64_t word) { return word % 4 == 1 && word > UINT16_MAX && word >> 47 == 0; }
uint64_t field(const Memory& memory, Address object, int offset) {
  return memory.word(object - 1 + offset);
}
int small_integer(uint64_t word) { return static_cast<int>(word >> 32); }
Address element(const Memory& memory, Address array, int index) {
  return field(memory, array, kElements + 8 * index) & ~Address{2};
}

std::string bytes_in(const Memory& memory, Address array, int start = kElements) {
  const uint64_t length = field(memory, array, 8);
  return is_object(array)
             ? memory.bytes(array - 1 + start,
                            std::min(length >> 32 != 0 ? length >> 32 : length, kLargestTable))
             : "";
}

int64_t signed_of(uint64_t zigzag) { return static_cast<int64_t>(zigzag >> 1 ^ -(zigzag & 1)); }

Place place_of(int offset, uint64_t packed) {
  return {offset, static_cast<int>(packed >> 1 & 0x3fffffff) - 1,
          static_cast<int>(packed >> 31 & 0xffff) - 1};
}

}  // namespace

ScriptFrame Function::at(int position) const {
  if (!line_ends || position < 0) return {named};
  return {
      named,
      static_cast<int>(std::ranges::lower_bound(*line_ends, position) - line_ends->begin()) + 1};
}

int Unit::bytecode_offset(int offset) const {
  const auto within =
      std::ranges::upper_bound(bytecode_ends, offset, {}, &std::pair<int, int>::first);
  return within != bytecode_ends.end() ? within->second : -1;
}

std::vector<ScriptFrame> Unit::frames_at(int offset) const {
  const auto after = std::ranges::upper_bound(places, offset, {}, &Place::offset);
  Place place = after != places.begin() ? after[-1] : Place();
  std::vector<ScriptFrame> frames;
  while (static_cast<size_t>(place.inlining) < inlined.size() && frames.size() < inlined.size()) {
    frames.push_back(inlined[place.inlining].first.at(place.position));
    place = inlined[place.inlining].second;
  }
  frames.push_back(function.at(place.position));
  return frames;
}

// While it is being moved, an object has its new address in place of its map.
int Heap::type_of(const Memory& memory, Address object) {
  constexpr int kInstanceType = 12;
  Address map = is_object(object) ? field(memory, object, 0) : 0;
  if (is_object(map + 1)) map = memory.word(map);
  if (!is_object(map)) return -1;
  if (const auto known = types_.find(map); known != types_.end()) return known->second;
  const int type = memory.read<uint16_t>(map - 1 + kInstanceType).value_or(UINT16_MAX);
  // The maps of the engine's own objects are never freed. A map's map is its own.
  const Address meta = field(memory, map, 0);
  if (!is_object(meta) || field(memory, meta, 0) != meta) return -1;
  if (type < 512 && types_.size() < 4096) types_[map] = type;
  return type;
}

void Heap::append_text(const Memory& memory, Address string, size_t most, std::u16string& text) {
  enum Form { kFlat, kJoined, kExternal, kSliced, kThin = 5 };
  constexpr int kFirstOther = 128, kOneByte = 8, kUncached = 16, kMostPieces = 4096;
  struct Piece {
    Address string;
    size_t from, count;
  };
  std::vector<Piece> due{{string, 0, most}};
  for (int i = 0; i < kMostPieces && !due.empty() && text.size() < most; ++i) {
    auto [at, from, count] = due.back();
    due.pop_back();
    const int type = type_of(memory, at);
    const size_t length = field(memory, at, 8) >> 32;
    if (type < 0 || type >= kFirstOther || from > length) return;
    count = std::min({count, length - from, most - text.size()});
    const Address first = field(memory, at, 16), second = field(memory, at, 24);
    if (const int form = type & 7; form == kFlat || form == kExternal) {
      // node's own sources are resources, whose second word points to their text.
      const Address start = form == kFlat             ? at + 15
                            : (type & kUncached) == 0 ? second
                                                      : memory.word(first + 8);
      const size_t width = (type & kOneByte) != 0 ? 1 : 2;
      const std::string bytes = memory.bytes(start + from * width, count * width);
      for (size_t unit = 0; unit < bytes.size(); unit += width)
        text += width == 1 ? value_at<uint8_t>(bytes, unit) : value_at<char16_t>(bytes, unit);
    } else {
      if (form == kJoined) due.push_back({second, 0, count});
      due.push_back({first, from + (form == kSliced ? small_integer(second) : 0), count});
    }
  }
}

std::string Heap::text_of(const Memory& memory, Address string) {
  std::u16string units;
  append_text(memory, string, kLongestName, units);
  return utf8_of(units);
}

std::optional<Function> Heap::read_function(const Memory& memory, Address shared) {
  if (type_of(memory, shared) != layout.shared_type) return std::nullopt;
  Address script = field(memory, shared, layout.script);
  // Under a debugger, older releases keep it behind a DebugInfo.
  if (type_of(memory, script) != layout.script_type) script = field(memory, script, 24);
  const Address scope = field(memory, shared, layout.name);
  std::string name;
  int start = -1;
  if (type_of(memory, scope) == layout.scope_type) {
    // Its locals' names, which are one table if there are many, and their kinds; then its own name
    // and slot, the name that was inferred for it, and where it starts.
    constexpr int kLocalCount = 2, kMostListed = 75, kStart = 3;
    const auto slot = [&](int index) { return field(memory, scope, 8 + 8 * index); };
    const int locals = small_integer(slot(kLocalCount)) & 0xfffff;
    const int own = layout.first_variable + locals + (locals < kMostListed ? locals : 1);
    name = text_of(memory, slot(own));
    if (name.empty()) name = text_of(memory, slot(own + 2));
    const uint64_t position = slot(layout.first_variable > kStart ? kStart : own + 3);
    start = position % 2 == 0 ? small_integer(position) : 0;
  } else {
    name = text_of(memory, scope);
  }
  if (name.empty()) name = "(anonymous)";
  if (type_of(memory, script) != layout.script_type)
    return Function{function_by_lines(kNode, name)};

  Function function;
  if (wants_lines_) {
    constexpr size_t kMostScripts = 4096;
    if (line_ends_.size() > kMostScripts) line_ends_.clear();
    // Each worker thread numbers its scripts anew.
    auto& ends = line_ends_[script * 0x9e3779b97f4a7c15 + field(memory, script, kScriptId)];
    if (!ends) {
      std::u16string source;
      append_text(memory, field(memory, script, kSource), kLongestSource, source);
      std::vector<int> found;
      for (size_t at = source.find('\n'); at != source.npos; at = source.find('\n', at + 1))
        found.push_back(static_cast<int>(at));
      if (!source.empty()) ends = std::make_shared<const std::vector<int>>(std::move(found));
    }
    function.line_ends = ends;
  }
  const std::string file = text_of(memory, field(memory, script, kScriptName));
  function.named = function_by_lines(kNode, name, file.empty() ? "[eval]" : short_source(file),
                                     function.at(start).offset);
  return function;
}

// Pairs of deltas: of the offset, whose sign or lowest bits are flags, and of the packed position.
std::vector<Place> Heap::read_places(const Memory& memory, Address table) const {
  const std::string bytes = bytes_in(memory, table);
  std::vector<Place> places;
  uint32_t offset = -1;
  uint64_t packed = 0;
  for (std::string_view rest = bytes; !rest.empty();) {
    offset += take_varint(rest) >> (layout.major >= 14 ? 2 : 1);
    packed += signed_of(take_varint(rest));
    places.push_back(place_of(static_cast<int>(offset), packed));
  }
  return std::ranges::is_sorted(places, {}, &Place::offset) ? places : std::vector<Place>();
}

// The table has the size of the prologue, and then that of the code for each bytecode.
void Heap::read_baseline(const Memory& memory, Address table, Unit& unit) const {
  const std::string sizes = bytes_in(memory, table);
  const std::string code = bytes_in(memory, unit.bytecode, layout.bytecodes);
  const size_t kinds = bytecode_sizes.size() / 3;
  std::string_view rest = sizes;
  uint64_t end = take_varint(rest);
  unit.bytecode_ends = {{end & INT32_MAX, -1}};
  for (size_t at = 0; kinds > 0 && at < code.size() && !rest.empty() && end < unit.code.size();) {
    end += take_varint(rest) & 0xffffff;
    unit.bytecode_ends.emplace_back(end, at);
    // The first two are prefixes, which widen the operands of the next.
    const size_t first = value_at<uint8_t>(code, at), scale = first < 2 ? first + 1 : 0;
    at += scale > 0 ? 1 : 0;
    at += std::max<uint8_t>(
        value_at<uint8_t>(bytecode_sizes, scale * kinds + value_at<uint8_t>(code, at)), 1);
  }
}

std::optional<Unit> Heap::read_bytecode(const Memory& memory, const Memory& seen, Address shared,
                                        Address array) {
  // The function has it, or has baseline code that does. So a closure that was read late is safe.
  const Address data = field(seen, shared, 8);
  if (type_of(memory, array) != layout.bytecode_type ||
      (data != array && field(memory, data, layout.code_data) != array &&
       field(memory, data, 8) != array))
    return std::nullopt;
  auto function = read_function(memory, shared);
  if (!function) return std::nullopt;
  field(seen, shared, layout.name);
  field(seen, field(seen, shared, layout.script), kScriptId);
  return Unit{shared,
              array,
              {},
              std::move(*function),
              wants_lines_ ? read_places(memory, field(memory, array, layout.bytecode_positions))
                           : std::vector<Place>()};
}

Address Heap::holder_of(const Memory& memory, Address pc) {
  constexpr uint64_t kPage = 4096, kLargestCode = 256 << 10;
  for (Address end = pc & ~Address{7}; pc - end < kLargestCode; end = (end - 1) & ~(kPage - 1)) {
    const Address start = (end - 1) & ~(kPage - 1);
    const std::string words = memory.bytes(start, end - start);
    if (words.size() < end - start) break;
    for (size_t at = words.size(); at >= 8; at -= 8) {
      if (is_object(value_at<uint64_t>(words, at - 8)) &&
          type_of(memory, start + at - 7) == layout.code_type)
        return start + at - 7;
    }
  }
  return 0;
}

std::optional<Unit> Heap::read_code(const Memory& memory, const Memory& seen, Address holder) {
  constexpr int kInlineStart = 128, kStartPointer = 40, kKindMask = 15;
  constexpr size_t kInliningSize = 16, kMostInlined = 1024;
  field(seen, holder, 0);
  const Address code = layout.major < 11 ? holder : field(seen, holder, 8);
  const Address start =
      layout.major < 11 ? holder - 1 + kInlineStart : field(seen, code, kStartPointer);
  if (start - holder > 2 * kInlineStart) return std::nullopt;
  Unit unit{.code = {start, start + seen.read<uint32_t>(code - 1 + layout.code_size).value_or(0)}};
  const int kind = static_cast<int>(field(memory, code, layout.code_flags) & kKindMask);
  const Address data = field(seen, code, layout.code_data);
  const Address positions = field(memory, code, layout.code_positions);
  if (kind < layout.baseline_kind) {
    // The kinds go from handlers, for tests, builtins and patterns on to WebAssembly's glue.
    constexpr int kPattern = 3;
    if (kind == kPattern) unit.function.named = function_by_lines(kNode, "RegExp");
    return unit;
  }
  if (kind == layout.baseline_kind) {
    unit.bytecode = data;
    if (wants_lines_) read_baseline(memory, positions, unit);
    return unit;
  }

  // No two compilations have the same number, which comes just before the function.
  element(seen, data, layout.own_function - 1);
  unit.shared = element(seen, data, layout.own_function);
  if (type_of(memory, unit.shared) != layout.shared_type) unit.shared = field(seen, unit.shared, 8);
  auto own = read_function(memory, unit.shared);
  if (!own) return std::nullopt;
  unit.function = *own;
  const std::string inlinings = bytes_in(memory, element(memory, data, layout.own_function + 1));
  for (size_t at = 0; at < std::min(inlinings.size(), kMostInlined * kInliningSize);
       at += kInliningSize) {
    const int index = value_at<int>(inlinings, at + 8);
    auto function =
        index < 0 ? own
                  : read_function(memory, element(memory, element(memory, data, layout.literals),
                                                  index & 0xffff));
    if (!function) return std::nullopt;
    unit.inlined.emplace_back(std::move(*function), place_of(0, value_at<uint64_t>(inlinings, at)));
  }
  if (wants_lines_ || !unit.inlined.empty()) unit.places = read_places(memory, positions);
  return unit;
}

}  // namespace stacksnap::node
