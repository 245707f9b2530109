// The layout is that of pcHeader, moduledata, _func and inlinedCall in runtime/symtab.go,
// runtime2.go and symtabinl.go, of Go 1.18 to 1.27.
#include "runtimes/go/table.h"

#include "core/text.h"
#include "symbols/bytes.h"

namespace stacksnap {
namespace {

constexpr uint32_t kMagic118 = 0xfffffff0;
constexpr uint32_t kMagic120 = 0xfffffff1;
constexpr size_t kHeaderSize = 72;

// Offsets in a function's record.
constexpr size_t kName = 4;
constexpr size_t kFrameSizes = 16;
constexpr size_t kFiles = 20;
constexpr size_t kLines = 24;
constexpr size_t kValueTableCount = 28;
constexpr size_t kUnit = 32;
// Among the tables, and among the data, that follow the record.
constexpr size_t kInlineIndexes = 2;
constexpr size_t kInlineTree = 3;

constexpr uint8_t kTopFrame = 1;
constexpr uint8_t kWritesSp = 2;

uint64_t word(std::string_view bytes, size_t index) { return value_at<uint64_t>(bytes, 8 * index); }

bool has_magic(std::string_view bytes) {
  const auto magic = value_at<uint32_t>(bytes, 0);
  return magic == kMagic118 || magic == kMagic120;
}

bool starts_with_header(std::string_view bytes) {
  const auto quantum = value_at<uint8_t>(bytes, 6);
  return has_magic(bytes) && value_at<uint16_t>(bytes, 4) == 0 && (quantum == 1 || quantum == 4) &&
         value_at<uint8_t>(bytes, 7) == 8 && word(bytes, 4) >= kHeaderSize &&
         word(bytes, 4) <= word(bytes, 8) && word(bytes, 8) < bytes.size() &&
         word(bytes, 1) < (bytes.size() - word(bytes, 8)) / 8;
}

// An outside linker merges the table into .data.rel.ro in a PIE.
std::string find_table(const ElfImage& image) {
  for (const char* name : {".gopclntab", ".data.rel.ro.gopclntab", ".data.rel.ro"}) {
    std::string bytes = image.contents(image.section(name));
    for (size_t at = 0; at < bytes.size(); at += 8) {
      if (!starts_with_header(bytes_from(bytes, at))) continue;
      bytes.erase(0, at);
      return bytes;
    }
  }
  return {};
}

// With the pointers that lld leaves for the loader to write.
std::string relocated(const ElfImage& image, const Section& section) {
  std::string bytes = image.contents(&section);
  const std::string relocations = image.contents(image.section(".rela.dyn"));
  for (size_t at = 0; at < relocations.size(); at += sizeof(Elf64_Rela)) {
    const auto relocation = value_at<Elf64_Rela>(relocations, at);
    const uint64_t place = relocation.r_offset - section.header.sh_addr;
    if (ELF64_R_SYM(relocation.r_info) == 0 && place < bytes.size() && bytes.size() - place >= 8) {
      std::memcpy(&bytes[place], &relocation.r_addend, 8);
    }
  }
  return bytes;
}

GoKind kind_named(std::string_view name) {
  constexpr std::pair<std::string_view, GoKind> kRoles[] = {
      {"runtime.systemstack", kSystemStack},   {"runtime.morestack", kMoreStack},
      {"runtime.asmcgocall", kCallC},          {"runtime.cgocallback", kCallback},
      {"runtime.asyncPreempt", kInterruption}, {"runtime.sigpanic", kInterruption},
      {"runtime.semacquire1", kSemaphore},     {"internal/poll.runtime_pollWait", kPollWait}};
  for (const auto& [function, role] : kRoles) {
    if (name == function) return role;
  }
  return kOrdinary;
}

// Where the fields that move can lie in moduledata, in words.
constexpr size_t kFirstMoving = 35;
constexpr size_t kLastMoving = 56;

}  // namespace

// It opens with pointers to the table, and to the names that follow the table's header.
GoModule::GoModule(const ElfImage& image) {
  for (const char* name : {".go.module", ".noptrdata"}) {
    const Section* section = image.section(name);
    const std::string bytes = section ? relocated(image, *section) : "";
    for (size_t i = 0; i < bytes.size() / 8 && bytes_.empty(); ++i) {
      const uint64_t table = stacksnap::word(bytes, i);
      const uint64_t names = stacksnap::word(bytes, i + 1) - table;
      if (names < kHeaderSize || names > 4 * kHeaderSize) continue;
      const std::string header = image.loaded(table, kHeaderSize);
      if (has_magic(header) && stacksnap::word(header, 4) == names) {
        bytes_ = bytes.substr(8 * i, 8 * (kLastMoving + 2));
      }
    }
  }
}

uint64_t GoModule::word(size_t index) const { return stacksnap::word(bytes_, index); }

std::vector<Range> GoModule::possible_types() const {
  std::vector<Range> found;
  for (size_t i = kFirstMoving; i < kLastMoving; ++i) {
    const uint64_t end = word(i + 1) > word(i) ? word(i + 1) : word(i + 2);
    if (word(i) != 0 && end > word(i)) found.push_back({word(i), end});
  }
  return found;
}

std::unique_ptr<CodeTable> GoTable::load(const ElfImage& image) {
  std::string bytes = find_table(image);
  if (bytes.empty()) return nullptr;
  const GoModule module(image);
  // The header has held no address of the text since Go 1.26.
  const uint64_t text = module.text() ? module.text() : word(bytes, 3);
  std::unique_ptr<GoTable> table = parse(std::move(bytes), text, 0);
  if (!table) return nullptr;
  const ByteSource loaded = [&](uint64_t address, std::span<uint8_t> into) {
    return image.loaded(address, into.size())
        .copy(reinterpret_cast<char*>(into.data()), into.size());
  };
  for (size_t i = kFirstMoving; i < kLastMoving; ++i) {
    table->function_data_ = module.word(i);
    if (table->has_sound_inline_trees(loaded)) return table;
  }
  table->function_data_ = 0;
  return table;
}

// The runtime comes first, and has many inlined calls. A wrong address makes nonsense of them.
bool GoTable::has_sound_inline_trees(const ByteSource& loaded) const {
  constexpr uint64_t kSearched = 256 << 10;
  constexpr int kEnough = 16;
  int inlined = 0;
  for (uint64_t address = text_; address < text_ + kSearched && inlined < kEnough; address += 251) {
    const auto function = function_at(address);
    const size_t frames = function ? calls_at(*function, address, loaded).size() : 1;
    if (frames == 0) return false;
    inlined += frames > 1 ? 1 : 0;
  }
  return true;
}

std::unique_ptr<GoTable> GoTable::parse(std::string bytes, uint64_t text, uint64_t function_data) {
  if (!starts_with_header(bytes) || text == 0) return nullptr;
  auto table = std::make_unique<GoTable>();
  table->bytes_ = std::move(bytes);
  table->text_ = text;
  table->function_data_ = function_data;
  return table;
}

std::string_view GoTable::part(Part which) const {
  return bytes_from(bytes_, word(bytes_, static_cast<size_t>(which)));
}

bool GoTable::has_start_lines() const { return value_at<uint32_t>(bytes_, 0) == kMagic120; }

std::optional<GoTable::Function> GoTable::function_at(uint64_t address) const {
  // Pairs of a start and a record's offset, and then the end of the last function.
  const std::string_view index = part(Part::Functions);
  const auto start = [&](uint64_t i) { return text_ + value_at<uint32_t>(index, 8 * i); };
  uint64_t low = 0;
  uint64_t high = word(bytes_, 1);
  if (address < start(low) || address >= start(high)) return std::nullopt;
  while (high - low > 1) {
    const uint64_t middle = low + (high - low) / 2;
    (start(middle) <= address ? low : high) = middle;
  }
  const std::string_view record = bytes_from(index, value_at<uint32_t>(index, 8 * low + 4));
  if (record.size() < record_size()) return std::nullopt;
  const Function function{{start(low), start(high)},
                          string_at(part(Part::Names), value_at<uint32_t>(record, kName)),
                          record};
  // The index has no gaps, but padding and C code lie between functions: they have no sizes.
  if (function.name.empty() || !value(function, kFrameSizes, address)) return std::nullopt;
  return function;
}

// Each step of a value table is a zigzag change in the value, then for how long it holds.
std::optional<int32_t> GoTable::value(const Function& function, size_t field,
                                      uint64_t address) const {
  const auto offset = value_at<uint32_t>(function.record, field);
  std::string_view steps = offset ? bytes_from(part(Part::Values), offset) : "";
  uint32_t current = UINT32_MAX;
  for (uint64_t end = function.range.start; !steps.empty();) {
    const auto change = static_cast<uint32_t>(take_varint(steps));
    if (change == 0 && end != function.range.start) break;
    current += (change >> 1) ^ -(change & 1);
    end += take_varint(steps) * value_at<uint8_t>(bytes_, 6);
    if (address < end) return static_cast<int32_t>(current);
  }
  return std::nullopt;
}

std::optional<TableFrame> GoTable::frame_at(uint64_t address) const {
  const auto function = function_at(address);
  const int32_t size = function ? value(*function, kFrameSizes, address).value_or(-1) : -1;
  if (!function || size < 0) return std::nullopt;
  const auto flags = value_at<uint8_t>(function->record, record_size() - 3);
  return TableFrame{.size = static_cast<uint64_t>(size),
                    .outermost = (flags & (kTopFrame | kWritesSp)) != 0,
                    .switches_stack = (flags & kWritesSp) != 0,
                    .at_entry = address == function->range.start,
                    .offset = static_cast<uint32_t>(address - function->range.start),
                    .kind = kind_named(function->name)};
}

SourceFrame GoTable::position(const Function& function, std::string_view name,
                              uint64_t address) const {
  SourceFrame frame{.function = clean_text(name)};
  const int32_t file = value(function, kFiles, address).value_or(-1);
  const int32_t line = value(function, kLines, address).value_or(0);
  if (file < 0 || line <= 0) return frame;
  const uint64_t slot = uint64_t{value_at<uint32_t>(function.record, kUnit)} + file;
  const auto offset = value_at<uint32_t>(part(Part::UnitFiles), 4 * slot);
  frame.file = clean_text(string_at(part(Part::FileNames), offset));
  frame.line = line;
  return frame;
}

std::vector<SourceFrame> GoTable::source_at(uint64_t address, const ByteSource& loaded) const {
  const auto function = function_at(address);
  if (!function) return {};
  std::vector<SourceFrame> frames = calls_at(*function, address, loaded);
  if (frames.empty()) frames.push_back({.function = clean_text(function->name)});
  return frames;
}

// Empty if its tree of inlined calls makes no sense.
std::vector<SourceFrame> GoTable::calls_at(const Function& function, uint64_t address,
                                           const ByteSource& loaded) const {
  const std::string_view record = function.record;
  const uint64_t tables = value_at<uint32_t>(record, kValueTableCount);
  const auto tree = value_at<uint32_t>(record, record_size() + 4 * (tables + kInlineTree));
  const bool inlines = tables > kInlineIndexes && tree != UINT32_MAX &&
                       value_at<uint8_t>(record, record_size() - 1) > kInlineTree;
  const auto call_at = [&](uint64_t at) {
    return inlines ? value(function, record_size() + 4 * kInlineIndexes, at).value_or(-1) : -1;
  };

  constexpr size_t kMostInlined = 256;
  const size_t call_words = has_start_lines() ? 4 : 5;
  const size_t name_word = has_start_lines() ? 1 : 3;
  const std::string_view names = part(Part::Names);
  std::vector<SourceFrame> frames;
  for (int32_t call = call_at(address); call >= 0;) {
    uint32_t words[5] = {};
    const std::span into(reinterpret_cast<uint8_t*>(words), 4 * call_words);
    const bool read = loaded(function_data_ + tree + call * into.size(), into) == into.size();
    const uint32_t name = words[name_word];
    const uint64_t caller = function.range.start + words[name_word + 1];
    // A caller comes earlier in the tree.
    if (!read || !function_data_ || string_at(names, name).empty() ||
        (name > 0 && names[name - 1] != '\0') || !function.range.contains(caller) ||
        call_at(caller) >= call || frames.size() == kMostInlined) {
      return {};
    }
    frames.push_back(position(function, string_at(names, name), address));
    address = caller;
    call = call_at(address);
  }
  frames.push_back(position(function, function.name, address));
  return frames;
}

}  // namespace stacksnap
