#include <doctest/doctest.h>
#include <fmt/core.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <array>
#include <random>

#include "os/mapped_file.h"
#include "os/maps.h"
#include "os/memory.h"
#include "symbols/module.h"
#include "symbols/modules.h"
#include "symbols/names.h"
#include "symbols/perf_map.h"

namespace bank {
int ledger = 1;
std::array<char, 1 << 16> accounts;
int audit(int value) { return value + ledger; }
}  // namespace bank

using namespace stacksnap;

namespace {

std::shared_ptr<const AddressSpace> own_space(bool with_memory = true) {
  return make_address_space(getpid(), getpid(),
                            parse_maps(read_file("/proc/self/maps").value_or("")),
                            with_memory ? std::make_shared<ProcessMemory>(getpid()) : nullptr);
}

template <typename Thing>
Address address_of(Thing& thing) {
  return reinterpret_cast<Address>(&thing);
}

struct TableBuilder {
  void add(std::string_view name, uint64_t start, uint64_t size, int binding = STB_GLOBAL) {
    const Elf64_Sym symbol{.st_name = static_cast<uint32_t>(table.names.size()),
                           .st_info = static_cast<uint8_t>(ELF64_ST_INFO(binding, STT_FUNC)),
                           .st_shndx = 1,
                           .st_value = start,
                           .st_size = size};
    table.entries.append(reinterpret_cast<const char*>(&symbol), sizeof symbol);
    table.names.append(name).push_back('\0');
  }

  SymbolTable table{.names = std::string(1, '\0')};
};

// A copy of a small file of ours, mapped whole as code.
class MappedCopy {
 public:
  explicit MappedCopy(const std::string& bytes) : size_(bytes.size()) {
    REQUIRE(write(file_.get(), bytes.data(), size_) == static_cast<ssize_t>(size_));
    start_ = mmap(nullptr, size_, PROT_READ | PROT_EXEC, MAP_PRIVATE, file_.get(), 0);
  }
  MappedCopy(const MappedCopy&) = delete;
  ~MappedCopy() { munmap(start_, size_); }

  Address start() const { return reinterpret_cast<Address>(start_); }
  void truncate() const { REQUIRE(ftruncate(file_.get(), 100) == 0); }

 private:
  Fd file_{memfd_create("copy", 0)};
  size_t size_;
  void* start_;
};

std::string vdso_bytes() {
  const auto space = own_space();
  const Range range = space->find(getauxval(AT_SYSINFO_EHDR))->range;
  return {reinterpret_cast<const char*>(range.start), range.size()};
}

uint64_t serial_at(Modules& modules, const AddressSpace& space, Address address) {
  const Module* module = modules.locate(space, address).value_or(Location{}).module;
  return module ? module->serial() : 0;
}

}  // namespace

TEST_CASE("maps: fields, odd paths, and lines that a second read repeats") {
  const auto mappings = parse_maps(
      "1000-3000 r-xp 00002000 103:0a 77      /a b\\012c  (deleted)\n"
      "nonsense\n"
      "4000-5000 rw-p 00000000 00:00 0 \n"
      "4000-6000 rw-p 00000000 00:00 0   [heap]");
  REQUIRE(mappings.size() == 2);
  CHECK(mappings[0].range == Range{0x1000, 0x3000});
  CHECK(mappings[0].offset == 0x2000);
  CHECK(mappings[0].device == makedev(0x103, 10));
  CHECK(mappings[0].inode == 77);
  CHECK(mappings[0].executable);
  CHECK(plain_path(mappings[0]) == "/a b\nc ");
  CHECK(mappings[1].writable);
  CHECK(mappings[1].path == "[heap]");
}

TEST_CASE("names are spelled as their authors wrote them") {
  const std::pair<std::string, std::string> cases[] = {
      {"f", "f"},
      {"parse.isra.0.cold", "parse"},
      {"work.constprop.3", "work"},
      {"work.part.0", "work"},
      {"Thread.clone", "Thread.clone"},
      {"helper.llvm.1234567", "helper"},
      {"main._omp_fn.0", "main._omp_fn"},
      {"pthread_cond_wait@@GLIBC_2.3.2", "pthread_cond_wait"},
      {"__GI___nanosleep", "__nanosleep"},
      {"_ZN4bank8transferEii.cold", "bank::transfer"},
      {"_Z3maxIiET_S0_S0_", "max<int>"},
      {"_ZNK4bank4nameB5cxx11Ev", "bank::name"},
      {"_ZThn8_N1A1fEPFviE", "non-virtual thunk to A::f"},
      {"_ZN4shop5close17h0123456789abcdefE.llvm.42", "shop::close"},
      {"_ZN32_$LT$a..part..B$u20$as$u20$C$GT$1f17h0123456789abcdefE", "<a::part::B as C>::f"},
      {"_ZN2rn13gr$uf6$$udf$e17he67255a1dafe6c96E", "rn::größe"},
      {"_ZN30_$LT$$ue4$..B$u20$as$u20$C$GT$1f17h0123456789abcdefE", "<ä::B as C>::f"},
      {"_ZN27fn$LP$$RP$$u20$.$GT$$u20$u81w17h0123456789abcdefE", "fn() -> u8::w"},
      {"_RNvNtCs1234_4shop4till5close", "shop::till::close"},
      {"_D4shop__T4CartTiZQi8checkoutMFNbNiiZv", "shop.Cart!(int).Cart.checkout"},
      {"_DYNAMIC", "_DYNAMIC"},
      {"camlShop__Cart__total_417", "Shop.Cart.total"},
      {"camlStdlib__List.fold_left_521", "Stdlib.List.fold_left"},
      {"camlShop$entry", "Shop.entry"},
      {"camlShop$add_12", "Shop.add"},
      {"camlShop__$2b$21_86", "Shop.+!"},
      {"_DThn16_4shop4Cart8checkoutMFZv", "shop.Cart.checkout"},
      {"caml_start_program", "caml_start_program"},
      {"_Znonsense", "_Znonsense"},
      {"a\nb", "a\\x0ab"},
  };
  for (const auto& [symbol, name] : cases) CHECK(source_name(symbol) == name);
}

TEST_CASE("names: a long symbol is demangled, and one that doubles at each step is cut") {
  std::string deep = "_ZN";
  std::string wanted;
  for (int i = 0; i < 400; ++i) {
    deep += "3abc";
    wanted += "abc::";
  }
  CHECK(source_name(deep + "1fEv") == wanted + "f");

  // f<p<int, int>, p<previous, previous>, ...>
  std::string bomb = "_Z1fI1pIiiE";
  for (const char previous : std::string_view("123456789ABCDEFGHIJKLMNOPQRSTUVWXY")) {
    bomb += fmt::format("S0_IS{0}_S{0}_E", previous);
  }
  const std::string name = source_name(bomb + "Evv");
  CHECK(name.starts_with("f<p<int, int>, p<p<int, int>"));
  CHECK(name.size() < 20000);
}

TEST_CASE("symbols: of several aliases, the public one") {
  TableBuilder builder;
  builder.add("__GI___nanosleep", 0x100, 16, STB_LOCAL);
  builder.add("nap", 0x100, 16, STB_LOCAL);
  builder.add("__nanosleep", 0x100, 16);
  builder.add("nanosleep@@GLIBC_2.2.5", 0x100, 16, STB_WEAK);
  builder.add("nanosleep64", 0x100, 16);
  SymbolIndex index;
  index.add(builder.table);
  CHECK(source_name(index.function_at(0x108).value_or(Symbol{}).name) == "nanosleep");
}

TEST_CASE("symbols: one with no size reaches to the next, unless locals were stripped") {
  TableBuilder builder;
  builder.add("start", 0x100, 0);
  builder.add("marker", 0x200, 0);
  builder.add("sized", 0x200, 16);
  SymbolIndex stripped;
  stripped.add(builder.table);
  CHECK_FALSE(stripped.unsized_before(0x108));
  builder.add("helper", 0x300, 16, STB_LOCAL);
  SymbolIndex whole;
  whole.add(builder.table);
  CHECK(whole.unsized_before(0x1ff).value_or(Symbol{}).name == "start");
  CHECK_FALSE(whole.unsized_before(0x210));
  CHECK_FALSE(whole.unsized_before(0xff));
}

TEST_CASE("symbols: the index agrees with a search of every extent") {
  std::mt19937_64 random(4);
  for (const uint64_t base : {uint64_t{0x1000}, (uint64_t{1} << 44) - 0x4000}) {
    std::vector<Range> ranges;
    TableBuilder builder;
    for (int i = 0; i < 200; ++i) {
      const uint64_t start = base + random() % 0x8000;
      ranges.push_back({start, start + random() % 0x100});
      builder.add("f", start, ranges.back().size());
    }
    SymbolIndex index;
    index.add(builder.table);
    int wrong = 0;
    for (uint64_t address = base - 8; address < base + 0x8200; address += 7) {
      uint64_t innermost = 0;
      for (const Range& range : ranges) {
        if (range.contains(address)) innermost = std::max(innermost, range.start);
      }
      wrong += index.function_at(address).value_or(Symbol{}).range.start != innermost;
    }
    CHECK(wrong == 0);
  }
}

TEST_CASE("perf map: whole lines count, later ones win, and memory is bounded") {
  PerfMap map(1000);
  map.append("100 40 old\n140 10 next door\n0x120 0x8 ne");
  CHECK(map.find(0x120)->name == "old");
  map.append("w\nffffffffffffffff 10 wraps\n");
  CHECK(map.find(0x127)->name == "new");
  CHECK(map.find(0x100) == nullptr);
  CHECK(map.find(0x14f)->name == "next door");
  CHECK(map.find(0x150) == nullptr);
  CHECK_FALSE(map.overflowed());
  for (int i = 1; i <= 100; ++i) map.append(fmt::format("{:x} 10 f{}\n", i << 12, i));
  CHECK(map.overflowed());
  CHECK(map.find(100 << 12)->name == "f100");
}

TEST_CASE("modules: functions, variables and code of this program") {
  Modules modules({});
  const auto space = own_space();
  const Address audit = address_of(bank::audit);
  CHECK(modules.frames_at(*space, {audit}).back().name == "bank::audit");
  CHECK(modules.frames_at(*space, {audit, true}).back().name != "bank::audit");
  CHECK(modules.frames_at(*space, {8}).back().name == "[unknown]");
  CHECK(modules.variable_at(*space, address_of(bank::ledger)) == "bank::ledger");
  CHECK(modules.variable_at(*space, address_of(bank::accounts[0xff00])) == "bank::accounts+0xff00");
  CHECK_FALSE(modules.variable_at(*space, address_of(modules)));

  const Location location = modules.locate(*space, audit).value_or(Location{});
  REQUIRE(location.module);
  std::array<uint8_t, 5000> from_file{};
  std::array<uint8_t, 5000> from_memory{};
  CHECK(location.module->read(location.address, from_file) == from_file.size());
  space->memory->read(audit, from_memory);
  CHECK(from_file == from_memory);
}

TEST_CASE("modules: a process that is gone still has its files and its vdso") {
  Modules modules({});
  const std::string bytes = vdso_bytes();
  auto copy = std::make_unique<MappedCopy>(bytes);
  const Address start = copy->start();
  const auto space = own_space(false);
  copy = nullptr;
  CHECK(serial_at(modules, *space, start) != 0);
  const Address vdso = getauxval(AT_SYSINFO_EHDR);
  const uint64_t shared = serial_at(modules, *space, vdso);
  CHECK(shared != 0);
  CHECK(serial_at(modules, *own_space(), vdso) == shared);
}

TEST_CASE("modules: a file that was cut short after it was held is reported, not read") {
  Modules modules({});
  const MappedCopy copy(vdso_bytes());
  const auto space = own_space();
  copy.truncate();
  CHECK(modules.frames_at(*space, {copy.start() + 0x900}).back().name == "memfd:copy+0x900");
  CHECK(modules.warnings().size() == 1);
}

TEST_CASE("modules: a file whose segments are all empty gets offsets") {
  std::string bytes = vdso_bytes();
  const auto* header = reinterpret_cast<const Elf64_Ehdr*>(bytes.data());
  auto* segments = reinterpret_cast<Elf64_Phdr*>(&bytes[header->e_phoff]);
  for (Elf64_Phdr& segment : std::span(segments, header->e_phnum)) {
    segment.p_vaddr = segment.p_offset = 8;
    segment.p_filesz = 0;
  }
  Modules modules({});
  const MappedCopy copy(bytes);
  // As if it could not be opened, so that it is read from memory.
  AddressSpace space = *own_space();
  for (Mapping& mapping : space.mappings) mapping.file = nullptr;
  CHECK(modules.frames_at(space, {copy.start()}).back().name.starts_with("memfd:copy+0x"));
}

TEST_CASE("ELF: a vast table of section names is not read whole") {
  std::string bytes = vdso_bytes();
  const auto* header = reinterpret_cast<const Elf64_Ehdr*>(bytes.data());
  reinterpret_cast<Elf64_Shdr*>(&bytes[header->e_shoff])[header->e_shstrndx].sh_size = 1 << 29;
  size_t asked = 0;
  // A sparse file, which goes on for ever.
  const auto image = ElfImage::parse([&](uint64_t offset, std::span<uint8_t> into) {
    asked += into.size();
    bytes_of(bytes)(offset, into);
    return into.size();
  });
  CHECK((image && image->section(".text") != nullptr));
  CHECK(asked < 2 << 20);
}

TEST_CASE("modules: those that nothing maps are kept for the next process, up to a limit") {
  Modules modules({});
  const Address audit = address_of(bank::audit);
  const uint64_t ours = serial_at(modules, *own_space(), audit);
  const std::string bytes = vdso_bytes();
  std::vector<std::weak_ptr<Module>> passed;
  for (int i = 0; i < 200; ++i) {
    const MappedCopy copy(bytes);
    const auto space = own_space();
    Module* module = modules.locate(*space, copy.start()).value_or(Location{}).module;
    REQUIRE(module);
    passed.push_back(module->weak_from_this());
    if (i % 50 == 0) CHECK(serial_at(modules, *space, audit) == ours);
    modules.trim();
  }
  CHECK(passed.front().expired());
  CHECK_FALSE(passed.back().expired());
}
