#include "runtimes/ruby/frames.h"

#include <bit>
#include <map>

#include "runtimes/read_ahead.h"
#include "runtimes/scripts.h"
#include "runtimes/table.h"
#include "symbols/bytes.h"

namespace stacksnap::ruby {
namespace {

// From vm_core.h, method.h and internal/class.h of Ruby 3.1 to 4.0.
// A control frame, and the flags that its ep points at.
constexpr uint32_t kPc = 0, kIseq = 16, kSelf = 24, kEp = 32;
constexpr uint64_t kKindMask = 0x7fff0001, kOfC = 0x55550001, kOfIterator = 0x66660001,
                   kDummy = 0x79990001;
constexpr uint64_t kFinish = 0x20;
// An iseq and its body; a method's entry and its definition; a class.
constexpr uint32_t kBody = 16, kCodeSize = 4, kCode = 8, kPath = 64, kLabel = 80;
constexpr uint32_t kCalledId = 24, kOwner = 32, kClassPath = 152;
constexpr uint64_t kMostFrames = 20'000;

// The table is the entries, each a line and two more words, and then a succinct index of where each
// begins: 54 ranks of 7 bits, and blocks of 512 bits with their ranks. `count` is of the entries.
int line_at(std::string_view table, int count, int offset) {
  constexpr size_t kEntrySize = 12, kDirect = 54, kBlockSize = 80;
  const std::string_view index = bytes_from(table, kEntrySize * count);
  const auto at = static_cast<size_t>(std::max(offset, 0));
  size_t rank = value_at<uint64_t>(index, at / 9 * 8) >> (at % 9 * 7) & 0x7f;
  if (at >= kDirect) {
    const std::string_view block =
        bytes_from(index, kDirect / 9 * 8 + (at - kDirect) / 512 * kBlockSize);
    const size_t bit = (at - kDirect) % 512, part = bit / 64;
    rank = value_at<uint32_t>(block, 0) +
           (part == 0 ? 0 : value_at<uint64_t>(block, 8) >> (part - 1) * 9 & 0x1ff) +
           std::popcount(value_at<uint64_t>(block, 16 + 8 * part) << (63 - bit % 64));
  }
  return value_at<int>(
      table, kEntrySize * (count > 1 && rank - 1 < static_cast<size_t>(count) ? rank - 1 : 0));
}

// Its own library is told apart by a prefix.
std::string source_of(const std::string& path) {
  const size_t library = path.rfind("/lib/ruby/");
  if (library == path.npos || path.find("/gems/") != path.npos)
    return path.starts_with('<') ? path : short_source(path);
  return "ruby/" + path.substr(path.find('/', library + 10) + 1);
}

}  // namespace

// "Cart#", or "Cart." for a method of the class itself. Before 3.3 a class keeps its name in a
// table.
std::string Frames::owner_of(const Objects& objects, const Memory& seen, Address entry) const {
  if (objects.layout.version < 33 || entry == 0) return {};
  const auto name_of = [&](Address owner) {
    return objects.is(owner, kClass) || objects.is(owner, kModule)
               ? objects.text(objects.word(owner + kClassPath), seen)
               : "";
  };
  const Address owner = seen.word(entry + kOwner);
  if (const std::string name = name_of(owner); !name.empty())
    return name.starts_with('#') ? "" : name + '#';
  // A singleton class points at the one object whose class it is.
  for (Address at = owner + 16; at < owner + kClassPath; at += 8) {
    const Address object = objects.word(at);
    const std::string name =
        object > UINT16_MAX && objects.word(object + 8) == owner ? name_of(object) : "";
    if (!name.empty() && !name.starts_with('#')) return name + '.';
  }
  return {};
}

std::optional<Frames::Method> Frames::read_method(const Objects& objects, const Memory& seen,
                                                  const Record& record) const {
  // A frame that has matched a pattern keeps its entry behind the match.
  constexpr uint64_t kKindOfInternal = 0xf01f, kSpecialVariables = 0x2000 | kInternal,
                     kEntry = 0x6000 | kInternal;
  Address entry = record.entry;
  if (entry != 0 && (objects.word(entry) & kKindOfInternal) == kSpecialVariables)
    entry = seen.word(entry + 8);
  if (entry != 0 && (objects.word(entry) & kKindOfInternal) != kEntry) entry = 0;
  if (record.iseq == 0) {
    const std::string name = entry == 0
                                 ? ""
                                 : objects.text(objects.symbol_string(objects.word(symbols_),
                                                                      seen.word(entry + kCalledId)),
                                                objects.memory);
    if (name.empty()) return std::nullopt;
    return Method{function_by_lines(kRuby, owner_of(objects, seen, entry) + name)};
  }

  if (!objects.is(record.iseq, kInternal)) return std::nullopt;
  const Address body = seen.word(record.iseq + kBody);
  const std::string label = objects.text(seen.word(body + kLabel), seen);
  const Address path = seen.word(body + kPath);
  const std::string file =
      objects.text(objects.is(path, kArray) ? objects.element(path, 0) : path, seen);
  if (label.empty() || file.empty()) return std::nullopt;
  const Address code = seen.word(body + kCode);
  const uint64_t size = std::min(seen.read<uint32_t>(body + kCodeSize).value_or(0), 1U << 20);
  const bool is_method = label.find_first_of(" <") == label.npos || label.size() <= 3;
  ScriptFunction function{.serial = new_function_serial(),
                          .name = (is_method ? owner_of(objects, seen, entry) : "") + label,
                          .file = source_of(file),
                          .line_at = line_at,
                          .language = &kRuby};
  if (options_.lines) {
    const Address entries = body + objects.layout.line_entries;
    function.first_line =
        static_cast<int>(std::min<uint64_t>(objects.word(entries + 16) & UINT32_MAX, size));
    function.line_table =
        objects.memory.bytes(objects.word(entries), uint64_t{12} * function.first_line) +
        objects.memory.bytes(objects.word(entries + 24), 48 + (size + 511) / 512 * 80);
  }
  return Method{std::make_shared<const ScriptFunction>(std::move(function)),
                {code, code + 8 * size + 1}};
}

// Each call of the evaluator leaves a tag on the native stack, but so do `ensure` and others. The
// evaluator's all resume at one address.
std::vector<Address> Frames::evaluators(const Snapshot& copy, Address tag, size_t count) {
  constexpr uint32_t kResume = 24, kPreviousTag = 56;
  std::map<Address, std::vector<Address>> by_resume;
  for (Address last = 0; tag > last && copy.word_at(tag);
       tag = copy.word_at(tag + kPreviousTag).value_or(0)) {
    by_resume[copy.word_at(tag + kResume).value_or(0)].push_back(last = tag);
  }
  const auto fits = [&](const auto& entry) { return entry.second.size() == count; };
  if (resumes_at_ == 0 && count > 1 && std::ranges::count_if(by_resume, fits) == 1)
    resumes_at_ = std::ranges::find_if(by_resume, fits)->first;
  if (resumes_at_ != 0) {
    // One that is just being entered has its frame before its tag.
    std::vector<Address>& tags = by_resume[resumes_at_];
    if (!tags.empty() && tags.size() < count)
      tags.insert(tags.begin(), count - tags.size(), tags.front());
    if (tags.size() > count) tags.erase(tags.begin(), tags.end() - static_cast<long>(count));
    if (!tags.empty()) return tags;
  }
  std::vector<Address> innermost;
  for (auto& entry : by_resume) {
    if (fits(entry) && (innermost.empty() || entry.second[0] < innermost[0]))
      innermost = entry.second;
  }
  return innermost;
}

Script Frames::read(Address context, const Snapshot& copy, Receiver& innermost) {
  const Layout& layout = objects_.layout;
  const std::string fields = objects_.memory.bytes(context, kTag + 8);
  const auto stack = value_at<Address>(fields, kStack);
  const auto first = value_at<Address>(fields, kCurrentFrame);
  const Address end = stack + 8 * value_at<uint64_t>(fields, kStackSize);
  if (stack == 0) return {};
  if (end - first > kMostFrames * layout.frame_size) return {.unread = true};
  const std::string frames = objects_.memory.bytes(first, end - first);

  const ReadAhead ahead(objects_.memory);
  std::vector<Record> records;
  Wanted<Method> methods;
  size_t calls = 0;
  // The outermost only keeps a place.
  for (size_t at = 0; at + 2 * layout.frame_size <= frames.size(); at += layout.frame_size) {
    // Below the flags: the outer scope or the block, the method's entry, and the last argument.
    const auto scope =
        ahead.read<std::array<uint64_t, 4>>(value_at<Address>(frames, at + kEp) - 24);
    if (!scope) return {.unread = true};
    const uint64_t kind = (*scope)[3] & kKindMask;
    const auto self = value_at<Address>(frames, at + kSelf);
    if (at == 0) innermost = {self, (*scope)[0] == self};
    if (kind == kOfIterator || kind == kDummy) continue;
    const Record record{value_at<Address>(frames, at + kPc),
                        kind == kOfC ? 0 : value_at<Address>(frames, at + kIseq), (*scope)[1],
                        kind != kOfC && ((*scope)[3] & kFinish) != 0};
    calls += record.ends_evaluator ? 1 : 0;
    methods[records.emplace_back(record).key()];
  }
  recall(objects_.memory, known_, methods);
  learn(ahead, known_, methods, reading_deadline(options_), [&](const Memory& seen, Address key) {
    return read_method({layout, ahead}, seen, *std::ranges::find(records, key, &Record::key));
  });

  const std::vector<Address> tags = evaluators(copy, value_at<Address>(fields, kTag), calls);
  Script script;
  size_t call = 0;
  for (const Record& record : records) {
    const Method* method = methods[record.key()].get();
    if (method == nullptr) return {.unread = true};
    // Compiled code does not keep the innermost pc. With no tag, a frame goes outermost.
    const int offset = options_.lines && method->code.contains(record.pc)
                           ? static_cast<int>((record.pc - method->code.start) / 8) - 1
                           : 0;
    script.frames.push_back(
        {method->named, offset, tags.empty() ? UINT64_MAX : tags[std::min(call, tags.size() - 1)]});
    call += record.ends_evaluator ? 1 : 0;
  }
  return script;
}

}  // namespace stacksnap::ruby
