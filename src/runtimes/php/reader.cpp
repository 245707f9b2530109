#include "runtimes/php/reader.h"

#include "core/text.h"
#include "runtimes/php/jit.h"
#include "runtimes/proof.h"
#include "runtimes/read_ahead.h"
#include "runtimes/scripts.h"
#include "runtimes/table.h"
#include "symbols/bytes.h"

namespace stacksnap::php {
namespace {

// From each release's Zend/zend_globals.h and Zend/zend_compile.h.
struct Layout {
  uint32_t api = 0;            // ZEND_MODULE_API_NO
  uint32_t current_frame = 0;  // in zend_executor_globals
  uint32_t file = 0;           // in zend_op_array; the first line follows
  uint32_t opcodes = 0;
  uint32_t opcode_count = 0;
};
// clang-format off
constexpr Layout kLayouts[] = {
  {.api = 20190902, .current_frame = 488, .file = 136, .opcodes = 64, .opcode_count = 60},  // 7.4
  {.api = 20200930, .current_frame = 488, .file = 144, .opcodes = 72, .opcode_count = 68},  // 8.0
  {.api = 20210902, .current_frame = 488, .file = 144, .opcodes = 72, .opcode_count = 68},  // 8.1
  {.api = 20220829, .current_frame = 488, .file = 152, .opcodes = 88, .opcode_count = 80},  // 8.2
  {.api = 20230831, .current_frame = 488, .file = 144, .opcodes = 80, .opcode_count = 76},  // 8.3
  {.api = 20240924, .current_frame = 488, .file = 168, .opcodes = 104, .opcode_count = 96},  // 8.4
  {.api = 20250925, .current_frame = 512, .file = 168, .opcodes = 104, .opcode_count = 96},  // 8.5
};
// clang-format on

// These are the same in all. zend_execute_data:
constexpr uint32_t kOpline = 0, kFunction = 24, kCallInfo = 40, kPrevious = 48, kFrameSize = 56;
constexpr uint32_t kCalledFromC = 1 << 17;
// zend_function, zend_class_entry, zend_string and zend_op:
constexpr uint32_t kName = 8, kScope = 16, kClassName = 8, kLength = 16, kText = 24;
constexpr uint32_t kOpcodeSize = 32, kOpcodeLine = 24;
enum FunctionType : uint8_t { kInternal = 1, kUser = 2, kEval = 4 };

constexpr size_t kMostFrames = 20'000;
constexpr size_t kLongestText = 1024;
constexpr uint32_t kMostOpcodes = 16384;

struct Function {
  std::shared_ptr<const ScriptFunction> named;  // null for a frame that only keeps a place
  Range opcodes;
  std::vector<int> lines;
};

std::string text_of(const Memory& memory, Address string) {
  if (string == 0) return {};
  // The name of an anonymous class goes on after a zero byte.
  return c_string(memory, string + kText, std::min(memory.word(string + kLength), kLongestText));
}

// Behind a front controller SAPI.h's URI is always the script's name, so FastCGI's own parameters
// come first. Their list is private to fastcgi.c.
std::string read_request(const Memory& memory, Address server) {
  constexpr uint32_t kMethod = 8, kUri = 48, kParameters = 9320, kKey = 8, kValue = 24, kNext = 40;
  constexpr int kMostParameters = 200;
  const std::string method = c_string(memory, memory.word(server + kMethod), 16);
  if (method.empty()) return {};
  Address uri = memory.word(server + kUri);
  Address entry = memory.word(memory.word(server) + kParameters);
  for (int i = 0; i < kMostParameters && entry != 0; ++i, entry = memory.word(entry + kNext)) {
    if (c_string(memory, memory.word(entry + kKey), 12) != "REQUEST_URI") continue;
    uri = memory.word(entry + kValue);
    break;
  }
  // The query may hold secrets.
  const std::string path = c_string(memory, uri, 200);
  return method + ' ' + path.substr(0, path.find_first_of("?#;"));
}

class Reader final : public RuntimeReader {
 public:
  Reader(std::shared_ptr<const Memory> memory, const Anchors& anchors, RuntimeOptions options)
      : memory_(std::move(memory)), anchors_(anchors), options_(options) {}

  std::string trouble() const override { return trouble_; }

  void read_still(Tid /*id*/, Snapshot& copy) override {
    if (!is_ready()) return;
    copy.script = read_script(copy.registers);
    copy.script->runtime = &kPhp;
  }

  bool read_rest(Snapshot& copy, bool /*held*/) override {
    for (const Mapping& mapping :
         copy.space ? std::span(copy.space->mappings) : std::span<Mapping>()) {
      // It is the only code in shared memory.
      if (mapping.executable && matches_any(mapping.path, "/dev/zero* /anon_hugepage* /SYSV*"))
        copy.generated = std::make_shared<Jit>(mapping.range, anchors_.evaluator);
    }
    if (copy.script) return !copy.script->unread;
    if (!is_ready()) return !trouble_.empty();
    copy.script = {.runtime = &kPhp};
    return false;
  }

 private:
  // The registry's first module is Core, which has the number of the interface.
  bool is_ready() {
    constexpr uint32_t kBuckets = 16, kUsed = 24, kApi = 4;
    if (layout_ != nullptr || !trouble_.empty()) return layout_ != nullptr;
    if (memory_->read<uint32_t>(anchors_.modules + kUsed).value_or(0) < 2) return false;
    const Address core = memory_->word(memory_->word(anchors_.modules + kBuckets));
    const uint32_t api = memory_->read<uint32_t>(core + kApi).value_or(0);
    const auto* const found = std::ranges::find(kLayouts, api, &Layout::api);
    if (found != std::end(kLayouts) && anchors_.executor != 0) {
      layout_ = found;
    } else if (api != 0) {
      trouble_ =
          "this PHP cannot be read, so only its native frames are shown; 7.4 to 8.5 can, unless "
          "built thread-safe (ZTS)";
    }
    return layout_ != nullptr;
  }

  std::optional<Function> read_function(const Memory& seen, const Memory& memory,
                                        Address at) const {
    const uint8_t type = seen.read<uint8_t>(at).value_or(0);
    if (type != kInternal && type != kUser && type != kEval) return std::nullopt;
    std::string name = text_of(seen, seen.word(at + kName));
    // From 8.4 it goes on with a path and a line, which the frame has anyway.
    if (name.find("{closure") != name.npos) name = "{closure}";
    if (const Address scope = seen.word(at + kScope); scope != 0 && !name.empty())
      name = text_of(seen, seen.word(scope + kClassName)) + "::" + name;
    if (type == kInternal) return Function{name.empty() ? nullptr : function_by_lines(kPhp, name)};

    const std::string file = text_of(seen, seen.word(at + layout_->file));
    const int first_line = seen.read<int>(at + layout_->file + 8).value_or(0);
    const Address opcodes = seen.word(at + layout_->opcodes);
    const uint32_t count =
        std::min(seen.read<uint32_t>(at + layout_->opcode_count).value_or(0), kMostOpcodes);
    Function function{
        function_by_lines(kPhp, name.empty() ? "{main}" : name, short_source(file), first_line),
        {opcodes, opcodes + uint64_t{count} * kOpcodeSize}};
    const std::string code = options_.lines ? memory.bytes(opcodes, function.opcodes.size()) : "";
    for (size_t next = 0; next < code.size(); next += kOpcodeSize)
      function.lines.push_back(value_at<int>(code, next + kOpcodeLine));
    return function;
  }

  Script read_script(const Registers& registers) {
    struct Record {
      Address opline;
      Address function;
      bool called_from_c;
    };
    std::vector<Record> records;
    Wanted<Function> functions;
    const ReadAhead ahead(*memory_);
    for (Address next = memory_->word(anchors_.executor + layout_->current_frame); next != 0;) {
      const std::string frame = ahead.bytes(next, kFrameSize);
      if (frame.size() < kFrameSize || records.size() == kMostFrames) return {.unread = true};
      records.push_back({value_at<Address>(frame, kOpline), value_at<Address>(frame, kFunction),
                         (value_at<uint32_t>(frame, kCallInfo) & kCalledFromC) != 0});
      if (records.back().function != 0) functions[records.back().function];
      next = value_at<Address>(frame, kPrevious);
    }
    recall(*memory_, known_, functions);
    learn(ahead, known_, functions, reading_deadline(options_),
          [&](const Memory& seen, Address at) { return read_function(seen, ahead, at); });

    Script script;
    for (const Record& record : records) {
      if (record.function == 0) continue;
      const Function* function = functions[record.function].get();
      if (function == nullptr) return {.unread = true};
      if (!function->named) continue;
      // The interpreter keeps the innermost frame's in r15, or in x28.
      Address opline = record.opline;
      for (const unsigned number : {15, 28}) {
        const Address live = registers.get(number).value_or(0);
        if (script.frames.empty() && function->opcodes.contains(live)) opline = live;
      }
      const size_t index = (opline - function->opcodes.start) / kOpcodeSize;
      script.frames.push_back(
          {.function = function->named,
           .offset = index < function->lines.size() ? function->lines[index] : 0,
           .shares_evaluator = !record.called_from_c});
    }
    // An idle worker still points at its last request.
    if (options_.holders && !records.empty()) script.request = read_request(ahead, anchors_.server);
    return script;
  }

  std::shared_ptr<const Memory> memory_;
  Anchors anchors_;
  RuntimeOptions options_;
  const Layout* layout_ = nullptr;
  std::string trouble_;
  ProvenCache<Function> known_;
};

}  // namespace

std::unique_ptr<RuntimeReader> make_reader(const ReaderSetup& setup) {
  const RuntimeFile& file = setup.files.front();
  auto anchors = std::any_cast<Anchors>(file.facts);
  for (Address* address :
       {&anchors.executor, &anchors.server, &anchors.modules, &anchors.evaluator})
    *address += *address != 0 ? file.bias : 0;
  return std::make_unique<Reader>(setup.memory, anchors, setup.options);
}

}  // namespace stacksnap::php
