#include "runtimes/node/reader.h"

#include <map>

#include "arch/instruction.h"
#include "arch/machine.h"
#include "os/background.h"
#include "runtimes/node/frames.h"
#include "runtimes/read_ahead.h"
#include "runtimes/scripts.h"
#include "symbols/bytes.h"
#include "symbols/origin.h"

namespace stacksnap::node {
namespace {

// Bytecodes::kBytecodeSizes, which is no longer exported, by the starts of its first two rows.
std::string find_bytecode_sizes(ByteSource source) {
  constexpr std::string_view kFirst = "\1\1\1\1\1\2\3\4\5\5\6", kSecond = "\1\1\1\1\1\3\5\7";
  constexpr uint64_t kPiece = 1 << 20, kOverlap = 1024;
  const auto image = ElfImage::parse(std::move(source));
  const Section* constants = image ? image->section(".rodata") : nullptr;
  for (uint64_t at = 0; constants != nullptr && at < constants->header.sh_size; at += kPiece) {
    const std::string piece = image->loaded(constants->header.sh_addr + at, kPiece + kOverlap);
    const size_t first = piece.find(kFirst);
    const size_t row = piece.find(kSecond, first) - first;
    if (first < kPiece && row < 256) return piece.substr(first, 3 * row);
  }
  return {};
}

// The heap may lie as near as new code does. A call is relative, or through a register or a table.
bool follows_call(const Memory& memory, Address pc) {
  const std::string before = memory.bytes(pc - 6, 6);
  return before.size() == 6 &&
         (before[1] == '\xe8' || before[0] == '\xff' || before[3] == '\xff' || before[4] == '\xff');
}

class Reader final : public RuntimeReader {
 public:
  Reader(const ReaderSetup& setup, const Layout& layout, Range builtins)
      : memory_(setup.memory),
        space_(setup.space),
        options_(setup.options),
        heap_(layout, options_.lines),
        builtins_(builtins) {
    if (!options_.lines) return;
    sizes_ = run_in_background([space = space_, code = builtins.start] {
      return find_bytecode_sizes(open_module(*space, *space->find(code)));
    });
  }

  bool is_preparing() override { return sizes_.valid() && !is_done(sizes_); }
  void read_still(Tid /*id*/, Snapshot& /*copy*/) override {}

  bool read_rest(Snapshot& copy, bool /*held*/) override {
    if (sizes_.valid() && is_done(sizes_)) {
      heap_.bytecode_sizes = std::exchange(sizes_, {}).get();
      codes_.clear();
    }
    if (copy.space) space_ = copy.space;
    const auto code = std::make_shared<Code>();
    copy.generated = code;
    code->bytecodes_at = heap_.layout.bytecodes;
    code->space = space_;
    code->builtins = {builtins_};
    const Mapping* own = space_->find(builtins_.start);
    for (const Mapping& other : space_->mappings) {
      const bool is_copy = own != nullptr && other.executable && other.inode == own->inode &&
                           other.range.start - other.offset != own->range.start - own->offset &&
                           other.range.size() < 2 * builtins_.size() &&
                           other.range.size() > builtins_.size() / 2;
      if (is_copy) code->builtins.push_back(other.range);
    }

    const std::vector<Address> frames = note_frames(copy, *code);
    const Time deadline = reading_deadline(options_);
    const ReadAhead ahead(*memory_);
    read_closures(*code);
    std::unordered_map<Address, std::pair<Address, Address>> pairs;
    for (const Address fp : frames) {
      const Address shared = code->functions[copy.word_at(fp + kClosureAt).value_or(0)];
      const Address array = copy.word_at(fp + kBytecodeAt).value_or(0);
      if (array % 2 == 0 || shared % 2 == 0) continue;
      pairs[Code::key_of(shared, array)] = {shared, array};
      code->bytecodes[Code::key_of(shared, array)];
    }
    recall(*memory_, bytecodes_, code->bytecodes);
    learn(ahead, bytecodes_, code->bytecodes, deadline, [&](const Memory& seen, Address key) {
      return heap_.read_bytecode(ahead, seen, pairs[key].first, pairs[key].second);
    });
    read_sites(ahead, deadline, copy.registers.pc, *code);
    return Clock::now() < deadline;
  }

 private:
  // Whatever looks like a frame, since only the walk shows which are. Returns those of JavaScript.
  std::vector<Address> note_frames(const Snapshot& copy, Code& code) const {
    const auto word = [&](Address address) { return copy.word_at(address).value_or(0); };
    std::vector<Address> frames;
    const auto note = [&](Address pc, Address fp) {
      const uint64_t kind = word(fp + kKindAt);
      const bool is_builtin = code.is_builtin(pc);
      if (!is_builtin && (kind == uint64_t{2} * heap_.layout.wasm_frame || !code.is_compiled(pc)))
        return;
      if (!is_builtin) code.sites[pc];
      if (kind % 2 == 0 || word(fp + kClosureAt) % 2 == 0) return;
      code.functions[word(fp + kClosureAt)];
      frames.push_back(fp);
    };
    const Address sp = copy.registers.get(arch::kSp).value_or(0);
    const Address first = copy.registers.get(arch::kFp).value_or(0);
    note(copy.registers.pc, first);
    for (const StackCopy& stack : copy.stacks) {
      const std::string_view bytes(reinterpret_cast<const char*>(stack.bytes.data()),
                                   stack.bytes.size());
      for (size_t at = 0; at + 16 <= bytes.size(); at += 8) {
        const auto saved = value_at<Address>(bytes, at);
        if (saved > stack.start + at && stack.range().contains(saved))
          note(value_at<Address>(bytes, at + 8), saved);
        // Code with no frame of its own has left fp as it was.
        if (stack.start + at >= sp && stack.start + at < std::min(first, sp + 512) &&
            saved >> 32 != 0 && (saved & UINT32_MAX) != 0)
          note(saved, first);
      }
    }
    return frames;
  }

  // Closures are young and soon move, so this comes first, and is one system call if it can be.
  void read_closures(Code& code) const {
    std::vector<Range> places;
    for (const auto& [closure, shared] : code.functions)
      places.push_back({closure - 1 + heap_.layout.shared, closure + 7 + heap_.layout.shared});
    std::vector<Address> found(places.size());
    const bool is_whole =
        places.empty() ||
        memory_->read_again(places, {reinterpret_cast<uint8_t*>(found.data()), 8 * found.size()});
    for (size_t i = 0; auto& [closure, shared] : code.functions) {
      shared = is_whole ? found[i] : memory_->word(places[i].start);
      ++i;
    }
  }

  // Code is taken from the pc, since a function's frames may run other code than it has now.
  void read_sites(const Memory& ahead, Time deadline, Address innermost, Code& code) {
    const auto known_holder = [&](Address pc) {
      const auto found = holders_.lower_bound(pc);
      return found != holders_.end() && found->second < pc ? found->second : 0;
    };
    Wanted<Unit> units;
    for (const auto& [pc, unit] : code.sites) {
      if (const Address holder = known_holder(pc)) units[holder];
    }
    recall(*memory_, codes_, units);
    if (holders_.size() > 2 * codes_.size() + 1000) holders_.clear();
    if (barren_.size() > 4096) barren_.clear();
    for (auto& [pc, unit] : code.sites) {
      Address holder = known_holder(pc);
      if (!units[holder] && Clock::now() < deadline &&
          (pc == innermost || follows_call(ahead, pc)) && Clock::now() > barren_[pc >> 12]) {
        Wanted<Unit> one{{holder = heap_.holder_of(ahead, pc), nullptr}};
        if (holder != 0)
          learn(ahead, codes_, one, Time::max(),
                [&](const Memory& seen, Address at) { return heap_.read_code(ahead, seen, at); });
        if (holder == 0) barren_[pc >> 12] = Clock::now() + std::chrono::seconds(1);
        if (!(units[holder] = one[holder])) continue;
        const Address end = units[holder]->code.end;
        holders_.erase(holders_.upper_bound(holder), holders_.lower_bound(end));
        holders_[end] = holder;
      }
      if (units[holder] && pc >= units[holder]->code.start && pc <= units[holder]->code.end)
        unit = units[holder];
    }
  }

  std::shared_ptr<const Memory> memory_;
  std::shared_ptr<const AddressSpace> space_;
  RuntimeOptions options_;
  Heap heap_;
  Range builtins_;
  std::shared_future<std::string> sizes_;
  std::map<Address, Address> holders_;  // by the end of their code
  ProvenCache<Unit> codes_;             // by holder
  ProvenCache<Unit> bytecodes_;
  std::unordered_map<Address, Time> barren_;  // pages with no code of JavaScript's, until then
};

}  // namespace

std::unique_ptr<RuntimeReader> make_reader(const ReaderSetup& setup) {
  const RuntimeFile& file = setup.files.front();
  const auto anchors = std::any_cast<Anchors>(file.facts);
  if (!anchors.layout || arch::kInstructionSet.pushed_by_call == 0) {
    return std::make_unique<Unreadable>(
        "JavaScript's functions are not shown: node 18 to 26 can be read, on x86-64; others name "
        "them when started with --perf-basic-prof");
  }
  return std::make_unique<Reader>(
      setup, *anchors.layout,
      Range{anchors.builtins.start + file.bias, anchors.builtins.end + file.bias});
}

}  // namespace stacksnap::node
