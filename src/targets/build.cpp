#include "targets/build.h"

#include <algorithm>
#include <map>

#include "os/procfs.h"
#include "os/target_file.h"
#include "symbols/bytes.h"
#include "symbols/exports.h"

namespace stacksnap {
namespace {

void read_imports(const ElfImage& image, Build& build) {
  const Exports dynamic(image);
  // Sanitizers start from .preinit_array, and next to nothing else does.
  const bool starts_early = dynamic.value(DT_PREINIT_ARRAYSZ) != 0;
  const uint64_t most = starts_early ? 4 << 20 : 256 << 10;
  const std::string names =
      image.loaded(dynamic.value(DT_STRTAB), std::min(dynamic.value(DT_STRSZ), most));
  const auto has = [&](const char* name) { return names.find(name) != std::string::npos; };
  // A runtime that is linked in may export nothing but what it intercepts.
  constexpr std::array kSigns{"__asan_", "__lsan_", "liblsan.", "__hwasan_", "__libc_memalign"};
  build.checks_for_leaks = starts_early && std::ranges::any_of(kSigns, has);
  if (!has("ptrace")) return;

  // Linkers put the undefined symbols first.
  const std::string symbols = image.loaded(dynamic.value(DT_SYMTAB), 4096 * sizeof(Elf64_Sym));
  for (size_t at = 0; at < symbols.size(); at += sizeof(Elf64_Sym)) {
    const auto symbol = value_at<Elf64_Sym>(symbols, at);
    if (symbol.st_shndx == SHN_UNDEF && string_at(names, symbol.st_name) == "ptrace") {
      build.uses_ptrace = true;
    }
  }
}

void read_executable(const Fd& handle, Build& build) {
  const auto image = ElfImage::parse(bytes_in_file(Fd::open(handle.path(), O_RDONLY | O_NONBLOCK)));
  if (image) read_imports(*image, build);
}

}  // namespace

std::shared_ptr<const Build> read_build(Tid tid) {
  constexpr size_t kMostKept = 1024;
  thread_local std::map<FileVersion, std::shared_ptr<Build>> known;
  const auto handle = std::make_shared<const Fd>(Fd::open(proc_path(tid, "exe"), O_PATH));
  const auto version = version_of(*handle);
  if (!version) return std::make_shared<Build>();
  if (known.size() > kMostKept) known.clear();
  std::shared_ptr<Build>& build = known[*version];
  if (build) return build;

  build = std::make_shared<Build>();
  const auto read = [handle, build] { read_executable(*handle, *build); };
  const auto mount = remote_mount(tid, version->device, Unlisted::Local, Pace::Quick);
  if (!mount) {
    read();
  } else if (!is_silent(mount->device)) {
    run_on_mount(*mount, read, std::chrono::milliseconds(2));
  }
  return build;
}

}  // namespace stacksnap
