#include "runtimes/python/functions.h"

#include <algorithm>
#include <utility>

#include "core/text.h"
#include "runtimes/python/lines.h"
#include "runtimes/read_ahead.h"
#include "runtimes/table.h"
#include "symbols/bytes.h"

namespace stacksnap::python {
namespace {

constexpr size_t kLargestTable = 256 << 10;
constexpr size_t kMostKnown = 8192;
// Each takes about 5 µs of a stop. The next sample goes on from there.
constexpr int kMostLearnedAtOnce = 300;

std::span<uint8_t> span_of(std::string& bytes) {
  return {reinterpret_cast<uint8_t*>(bytes.data()), bytes.size()};
}

// Its names are the first of a module's globals.
std::string module_of(Objects& objects, Address globals, std::string_view path) {
  const std::vector<Objects::Item> first = objects.items(globals, 3);
  const auto text = [&](std::string_view key) {
    return objects.string(objects.find(first, key)).value_or(Objects::Text()).text;
  };
  // The second is the main script as multiprocessing's workers import it.
  if (std::string name = text("__name__"); name != "__main__" && name != "__mp_main__") return name;
  const std::string package = text("__package__");
  const std::string_view file = file_name(path);
  return package.empty() ? "__main__"
                         : package + '.' + std::string(file.substr(0, file.rfind('.')));
}

}  // namespace

size_t frame_size(const Layout& layout) {
  return layout.minor < 11 ? layout.instruction + 4 : layout.locals;
}

RawFrame parse_frame(const Layout& layout, std::string_view bytes) {
  constexpr Address kTags = 3;
  constexpr uint8_t kGenerator = 1, kEvaluator = 3;
  RawFrame frame{.previous = value_at<Address>(bytes, layout.previous_frame),
                 .code = value_at<Address>(bytes, layout.code) & ~kTags,
                 .globals = value_at<Address>(bytes, layout.globals),
                 .instruction = value_at<uint64_t>(bytes, layout.instruction)};
  if (layout.bytecode_index != 0)
    frame.bytecode_index = value_at<uint32_t>(bytes, layout.bytecode_index);
  if (layout.minor > 11) {
    frame.is_evaluator = value_at<uint8_t>(bytes, layout.owner) >= kEvaluator;
  } else if (layout.minor == 11) {
    frame.is_first = value_at<uint8_t>(bytes, layout.owner) != 0;
    frame.is_generator = value_at<uint8_t>(bytes, layout.owner + 1) == kGenerator;
  } else {
    frame.instruction = value_at<uint32_t>(bytes, layout.instruction);
    // An evaluator keeps the top of the stack to itself while it runs the frame.
    const bool has_top = layout.minor == 10 ? value_at<int32_t>(bytes, layout.stack_top) >= 0
                                            : value_at<Address>(bytes, layout.stack_top) != 0;
    frame.is_suspended = has_top && value_at<Address>(bytes, layout.owner) != 0;
  }
  return frame;
}

Address bytecode_of(const Objects& objects, const RawFrame& frame) {
  if (frame.bytecode_index == 0) return frame.code + objects.layout.bytecode;
  const Address copies = objects.word(frame.code + objects.layout.bytecode_copies);
  return objects.word(copies + 8 + uint64_t{8} * frame.bytecode_index);
}

std::string imported_path(std::string_view path, std::string_view module) {
  std::string spelled(module);
  std::ranges::replace(spelled, '.', '/');
  for (const char* ending : {".py", "/__init__.py"}) {
    if (module != "__main__" && path.ends_with('/' + spelled + ending)) return spelled + ending;
  }
  // It is the main script, or has given itself another name.
  for (const std::string_view folder : {"-packages/", "/lib/python3", "/lib64/python3"}) {
    const size_t at = path.rfind(folder);
    if (at != path.npos) return std::string(path.substr(path.find('/', at + 7) + 1));
  }
  return std::string(module == "__main__" ? file_name(path) : path);
}

// Of the code object only a few fields count, and of a string not its hash and its caches.
void Functions::blank_changing(const Known& known, char* bytes) const {
  const Layout& layout = objects_.layout;
  const size_t start = layout.header - 8;
  const auto blank = [&](size_t from, size_t to) {
    to = std::min(to - start, known.places[0].size());
    if (from - start < to) std::memset(bytes + from - start, 0, to - (from - start));
  };
  blank(layout.header + 8, layout.first_line);
  blank(layout.first_line + 4, layout.file);
  bytes += known.places[0].size();
  for (size_t i = 1; i < known.places.size(); bytes += known.places[i++].size()) {
    const size_t before_text = i == 3 ? 16 : layout.minor < 12 ? 32 : 24;
    std::memset(bytes + 8, 0, before_text - 8);
  }
}

void Functions::forget_changed(const std::vector<RawFrame>& frames) {
  std::vector<decltype(known_)::iterator> checked;
  places_.clear();
  size_t size = 0;
  ++checks_;
  for (const RawFrame& frame : frames) {
    const auto entry = known_.find(frame.code);
    if (entry == known_.end() || std::exchange(entry->second.checked_in, checks_) == checks_)
      continue;
    checked.push_back(entry);
    places_.insert(places_.end(), entry->second.places.begin(), entry->second.places.end());
    size += entry->second.bytes.size();
  }
  buffer_.resize(size);
  const bool read = objects_.memory.read_again(places_, span_of(buffer_));
  char* bytes = buffer_.data();
  for (const auto& entry : checked) {
    const Known& known = entry->second;
    blank_changing(known, bytes);
    const bool same = read && std::string_view(bytes, known.bytes.size()) == known.bytes;
    bytes += known.bytes.size();
    if (!same) known_.erase(entry);
  }
}

const Functions::Known* Functions::learn(Objects& objects, const RawFrame& frame) {
  const Layout& layout = objects.layout;
  const size_t size = std::max({layout.file, layout.name, layout.line_table}) + 8;
  const std::string code = objects.bytes(frame.code, size);
  if (code.size() != size || size < layout.header + 8 || layout.first_line < layout.header + 8 ||
      layout.file < layout.first_line + 4 ||
      objects.name_of_type(value_at<Address>(code, layout.header - 8)) != "code") {
    return nullptr;
  }
  auto name = objects.string(value_at<Address>(code, layout.name));
  auto file = objects.string(value_at<Address>(code, layout.file));
  auto table = objects.byte_string(value_at<Address>(code, layout.line_table),
                                   wants_lines_ ? kLargestTable : 0);
  if (!name || !table) return nullptr;
  // It may be of a subclass of str.
  if (!file) file = {"[unknown]", name->source};

  Known known{.size = 2 * value_at<uint64_t>(code, layout.header),
              .places = {Range{frame.code + layout.header - 8, frame.code + size}, name->source,
                         file->source, table->source}};
  for (const Range& place : known.places) known.bytes.append(place.size(), '\0');
  if (!objects.memory.read_again(known.places, span_of(known.bytes))) return nullptr;
  blank_changing(known, known.bytes.data());
  known.function = std::make_shared<const ScriptFunction>(
      ScriptFunction{new_function_serial(), std::move(name->text),
                     imported_path(file->text, module_of(objects, frame.globals, file->text)),
                     value_at<int>(code, layout.first_line), std::move(table->text),
                     layout.minor < 10    ? line_until_3_9
                     : layout.minor == 10 ? line_in_3_10
                                          : line_from_3_11,
                     &kPython});
  return &(known_[frame.code] = std::move(known));
}

// None if the frame's instruction is not in its code.
std::optional<int> Functions::offset_in(const RawFrame& frame, const Known& known) const {
  const Layout& layout = objects_.layout;
  if (layout.minor < 11) {
    const auto index = static_cast<int32_t>(frame.instruction);
    if (index < -1 || index > INT32_MAX / 2) return std::nullopt;
    return layout.minor == 10 ? 2 * index : index;
  }
  if (frame.bytecode_index != 0 && !wants_lines_) return 0;
  // One that has not begun points just before its first.
  const uint64_t past = frame.instruction + 2 - bytecode_of(objects_, frame);
  if (past > known.size + 2 || past > INT32_MAX) return std::nullopt;
  return static_cast<int>(past) - 2;
}

Script Functions::name(const std::vector<RawFrame>& frames) {
  if (known_.size() > kMostKnown) known_.clear();
  forget_changed(frames);
  Script script;
  script.frames.reserve(frames.size());
  int learned = 0;
  // The functions of a module lie close together, and share most of what is read for them.
  const ReadAhead ahead(objects_.memory);
  Objects objects(ahead, objects_.layout);
  for (const RawFrame& frame : frames) {
    const auto entry = known_.find(frame.code);
    const Known* known = entry != known_.end()             ? &entry->second
                         : ++learned <= kMostLearnedAtOnce ? learn(objects, frame)
                                                           : nullptr;
    if (known == nullptr) return {.unread = true};
    // The interpreter's own frame around a constructor, which tracebacks leave out too.
    if (known->function->file == "__init__" && known->function->name == "__init__") continue;
    const auto offset = offset_in(frame, *known);
    if (!offset) return {.unread = true};
    script.frames.push_back({known->function, wants_lines_ ? *offset : 0, frame.record});
  }
  return script;
}

}  // namespace stacksnap::python
