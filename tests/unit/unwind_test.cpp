#include <doctest/doctest.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <random>

#include "os/maps.h"
#include "os/memory.h"
#include "os/procfs.h"
#include "symbols/module.h"
#include "unwind/sites.h"
#include "unwind/unwinder.h"

using namespace stacksnap;

namespace {

using Bytes = std::vector<uint8_t>;
constexpr Address kStart = 0x10000;

// The listings below are as an assembler gave them: bytes in order, or AArch64's words.
Bytes from_hex(std::string_view text) {
  Bytes bytes;
  while (!text.empty()) {
    const std::string part(text.substr(0, text.find(' ')));
    text.remove_prefix(std::min(text.size(), part.size() + 1));
    for (size_t i = 0; i < part.size(); i += 2) {
      bytes.push_back(std::stoi(part.substr(i, 2), nullptr, 16));
    }
  }
  return bytes;
}

Bytes from_words(std::initializer_list<uint32_t> words) {
  Bytes bytes;
  for (const uint32_t word : words) {
    for (int shift = 0; shift < 32; shift += 8) bytes.push_back(word >> shift);
  }
  return bytes;
}

struct Function {
  Bytes bytes;
  const arch::InstructionSet& set = arch::kX86_64;

  Range extent() const { return {kStart, kStart + bytes.size()}; }
  CodeReader code() const {
    const auto source = [this](Address address, std::span<uint8_t> into) {
      std::ranges::copy(std::span(bytes).subspan(address - kStart, into.size()), into.begin());
      return into.size();
    };
    return {source, extent(), set};
  }

  // At its last call.
  StackLevel level() const {
    CodeReader reader = code();
    const FunctionFlow flow = follow_function(reader, kStart, extent());
    REQUIRE(!flow.calls.empty());
    return flow.shape_at(flow.calls.back().second - 1)->sp;
  }

  // From the register named by `base` to the CFA, or -1.
  int64_t way_out(unsigned base, bool after_call = true) const {
    CodeReader reader = code();
    const std::optional<WayOut> way = follow_to_return(reader, {kStart, after_call}, std::nullopt);
    return way && way->rule.base == base ? way->rule.offset : -1;
  }
};

Distance exactly(int64_t bytes) { return {bytes, bytes}; }

std::shared_ptr<const AddressSpace> own_space() {
  const Pid pid = getpid();
  return make_address_space(pid, pid, parse_maps(read_file(proc_path(pid, "maps")).value_or("")),
                            std::make_shared<ProcessMemory>(pid));
}

// The first `count` or so places that calls return to in the C library.
std::vector<Place> libc_returns(const AddressSpace& space, Sites& sites, size_t count) {
  const Place anchor = sites.find(space, {reinterpret_cast<Address>(&getppid)});
  REQUIRE(anchor.module != nullptr);
  CodeReader code = read_code(space, anchor.module);
  const Range range = anchor.module->info().code;
  std::vector<Place> places;
  for (Address at = range.start; at < range.end && places.size() < count; at += 4) {
    const std::optional<Range> function = anchor.module->function_at(FileAddress{at});
    if (!function) continue;
    for (const auto& [target, next] : follow_function(code, function->start, function).calls) {
      places.push_back(sites.find(space, {next + anchor.bias, true}));
    }
    at = std::max(at, function->end);
  }
  return places;
}

}  // namespace

TEST_CASE("x86-64 instructions have their lengths, and none is read from too few bytes") {
  for (const char* hex : {"90",
                          "f30f1efa",
                          "662e0f1f840000000000",
                          "48b80102030405060708",
                          "66b80102",
                          "f6400801",
                          "f7d8",
                          "66f7c10102",
                          "48c78424000100002a000000",
                          "64488b042528000000",
                          "c5f877",
                          "c5fd6f4c2420",
                          "c4e37d39c101",
                          "c4e2f9f7c1",
                          "62f17c4829442401",
                          "62f37d203fc100",
                          "660f3a63c11a",
                          "660f3800c1",
                          "0fbae005",
                          "0f8400010000",
                          "c20800",
                          "a10102030405060708",
                          "f0480fb10d01020304",
                          "6bc00a",
                          "db2c24"}) {
    CAPTURE(hex);
    const Bytes bytes = from_hex(hex);
    Bytes longer = bytes;
    longer.resize(arch::kLongestInstruction, 0x90);
    CHECK(arch::kX86_64.decode(longer, kStart).value_or(arch::Instruction{}).length ==
          bytes.size());
    CHECK(!arch::kX86_64.decode(std::span(bytes).first(bytes.size() - 1), kStart));
  }
}

TEST_CASE("the call before a return address is found") {
  using Kind = arch::Target::Kind;
  const auto call = [](const char* hex) {
    return arch::kX86_64.call_before(from_hex(hex), kStart, {0, 2 * kStart});
  };
  CHECK(call("9090 e810000000") == arch::Target{Kind::Direct, kStart + 16});
  CHECK(call("90 ff1520000000") == arch::Target{Kind::Slot, kStart + 32});
  CHECK(call("9090 41ff542408") == arch::Target{});
  CHECK(call("4889e8 31ff ffd0") == arch::Target{});  // not the e8 of the mov
  CHECK(!call("9090 e910000000"));
  CHECK(arch::kAarch64.call_before(from_words({0x94000005}), kStart, {0, 2 * kStart}) ==
        arch::Target{Kind::Direct, kStart + 16});
  CHECK(!arch::kAarch64.call_before(from_words({0x14000005}), kStart, {0, 2 * kStart}));
}

TEST_CASE("an x86-64 frame's size is read from its code") {
  const auto below_fp = [](const char* hex) { return Function{from_hex(hex)}.level().below_fp; };
  SUBCASE("a prologue that is interleaved, and off the fast path") {
    // test; jne; ret; push rbp; xor; mov rbp, rsp; push rbx; mov; sub rsp, 24; call
    CHECK(below_fp("85ff 7501 c3 55 31c0 4889e5 53 89fb 4883ec18 e800100000") == exactly(32));
  }
  SUBCASE("arguments on the stack") {
    CHECK(below_fp("55 4889e5 6a01 50 e800100000") == exactly(16));
  }
  SUBCASE("alloca") {
    CHECK(below_fp("55 4889e5 4883ec10 4829fc e800100000") == Distance{16, Distance::kUnbounded});
  }
  SUBCASE("alloca on one path only") {
    CHECK(below_fp("55 4889e5 7403 4829fc e800100000") == Distance{0, Distance::kUnbounded});
  }
  SUBCASE("alloca that only a switch table leads to") {
    // ...; je call; jmp *rax; sub rsp, rdi; call
    CHECK(below_fp("55 4889e5 7405 ffe0 4829fc e800100000") == Distance{0, Distance::kUnbounded});
  }
  SUBCASE("alignment") {
    CHECK(below_fp("55 4889e5 4883e4e0 4883ec40 e800100000") == Distance{64, 95});
  }
  SUBCASE("a loop that touches each page of a large frame") {
    CHECK(below_fp("55 4889e5 4c8d9c240000ffff 4881ec00100000 48830c2400 4c39dc 75ef e800100000") ==
          exactly(65536));
  }
  SUBCASE("rbp as an ordinary register") { CHECK(!below_fp("55 4889fd e800100000")); }
}

TEST_CASE("x86-64 code is followed to its return") {
  const auto function = [](const char* hex) { return Function{from_hex(hex)}; };
  CHECK(function("4883c418 5b 5d c3").way_out(arch::kSp) == 48);
  CHECK(function("488d65f8 5b 5d c3").way_out(arch::kFp) == 16);
  CHECK(function("7402 0f0b 5b ff2500100000").way_out(arch::kSp) == 16);  // a tail call
  CHECK(function("55 4889e5 e800100000 c9 c3").way_out(arch::kSp, false) == 8);
  // After a call that never returns lies another function, whose return is not this one's.
  CHECK(function("90 53 e800100000 5b c3").way_out(arch::kSp) == -1);
  CHECK(function("ebfe").way_out(arch::kSp) == -1);
}

TEST_CASE("AArch64 code is followed both ways") {
  const auto function = [](std::initializer_list<uint32_t> words) {
    return Function{from_words(words), arch::kAarch64};
  };
  // paciasp; stp x29, x30, [sp, -32]!; mov x29, sp; sub sp, sp, 4096; bl
  CHECK(function({0xd503233f, 0xa9be7bfd, 0x910003fd, 0xd14007ff, 0x94001000}).level() ==
        StackLevel{exactly(4128), exactly(4096)});
  // sub sp, sp, 64; stp x29, x30, [sp, 48]; add x29, sp, 48; sub sp, sp, x0; bl
  CHECK(function({0xd10103ff, 0xa9037bfd, 0x9100c3fd, 0xcb2063ff, 0x94001000}).level().below_fp ==
        Distance{48, Distance::kUnbounded});
  // mov x12, 5000; sub sp, sp, x12; bl
  CHECK(function({0xd282710c, 0xcb2c63ff, 0x94001000}).level().below_entry == exactly(5000));
  // mov x12, 5000; ldr x30, [sp]; add sp, sp, x12; ret
  CHECK(function({0xd282710c, 0xf94003fe, 0x8b2c63ff, 0xd65f03c0}).way_out(arch::kSp) == 5000);
  // ldp x29, x30, [sp], 32; ret
  CHECK(function({0xa8c27bfd, 0xd65f03c0}).way_out(arch::kSp) == 32);
  // mov sp, x29; ldp x29, x30, [sp], 32; retaa
  CHECK(function({0x910003bf, 0xa8c27bfd, 0xd65f0bff}).way_out(arch::kFp) == 32);
  // A call has spoiled the link register, so this is the next function's ret.
  CHECK(function({0xd65f03c0}).way_out(arch::kSp) == -1);
  // adrp x16, +1 page; ldr x17, [x16, 24]; add x16, x16, 24; br x17
  const Bytes stub = from_words({0xb0000010, 0xf9400e11, 0x91006210, 0xd61f0220});
  CHECK(arch::kAarch64.decode(stub, kStart).value_or(arch::Instruction{}).target ==
        arch::Target{arch::Target::Kind::Slot, kStart + 4096 + 24});
}

TEST_CASE("the C library's code, read without its tables, agrees with them") {
  Modules modules({});
  Sites sites(modules);
  const auto space = own_space();
  int found = 0;
  int missed = 0;
  int wrong = 0;
  for (const Place& place : libc_returns(*space, sites, 2000)) {
    const FrameRule& table = place.site->rule;
    if (place.site->kind != Site::Kind::Cfi || table.base != arch::kSp) continue;
    CodeReader code = read_code(*space, place.module);
    const std::optional<WayOut> way = follow_to_return(code, {place.in_file(), true}, std::nullopt);
    ++(way ? found : missed);
    if (way && way->rule.base == arch::kSp && way->rule.offset != table.offset) ++wrong;
  }
  CHECK(found > 300);
  CHECK(missed < found / 2);  // calls that never return
  CHECK(wrong <= found / 200);
}

TEST_CASE("a stack of random return addresses and frame pointers never makes a walk loop") {
  constexpr Address kStack = 0x7000'0000'0000;
  constexpr size_t kWords = 256;
  Modules modules({});
  Sites sites(modules);
  Snapshot snapshot{.sight = Sight::Peeked, .space = own_space()};
  const std::vector<Place> places = libc_returns(*snapshot.space, sites, 400);
  REQUIRE(!places.empty());
  std::mt19937_64 random(1);
  const auto code = [&] { return places[random() % places.size()].address.value; };
  for (const EngineKind engine : {EngineKind::Dwfl, EngineKind::Libunwind}) {
    Unwinder unwinder(modules, engine);
    for (int trial = 0; trial < 100; ++trial) {
      Bytes bytes;
      for (size_t i = 0; i < kWords; ++i) {
        const uint64_t word = random() % 3 != 0 ? code() : kStack + random() % kWords * 8;
        for (int shift = 0; shift < 64; shift += 8) bytes.push_back(word >> shift);
      }
      snapshot.stacks = {{kStack, bytes}};
      snapshot.registers.pc = code();
      snapshot.registers.set(arch::kSp, kStack);
      const Walk walk = unwinder.walk(snapshot);
      CHECK(walk.frames.size() <= kWords + 2);
      CHECK(walk.verdict != Verdict::CopyCut);  // the copy is whole
      CHECK(walk.top <= kStack + bytes.size());
    }
  }
}
