#include "formats/foreign.h"

#include <span>

#include "core/text.h"

namespace stacksnap {
namespace {

using namespace std::string_view_literals;

struct Sign {
  std::string_view start;
  std::string_view within;
  std::string_view description;
};

constexpr std::string_view kGoroutines =
    "this is a dump of goroutines; fetch /debug/pprof/goroutine without ?debug, or sample the "
    "process with stacksnap PID";
constexpr std::string_view kChromeTrace =
    "this is a Chrome trace; open it in speedscope, export it, and read that file";
constexpr std::string_view kCpuProfile =
    "this is a .cpuprofile of V8's; open it in speedscope, export it, and read that file";
constexpr std::string_view kPerfScript =
    "this is perf script's output; fold it with stackcollapse-perf.pl";

constexpr Sign kBinarySigns[] = {
    {"PERFILE2", "\0"sv, "this is perf.data; fold it with perf script | stackcollapse-perf.pl"},
    {"FLR\0"sv, "", "this is a JFR recording; fold it with jfrconv -o collapsed"},
    {"\177ELF", "\0"sv, "this is an ELF file; to sample a program, put -- first"},
    {"PK\3\4", "", "this is a zip archive; unpack it first"},
    {"\3757zXZ", "", "this is compressed with xz; pipe it through xzcat to --read -"},
    {"\x28\xb5\x2f\xfd", "", "this is compressed with zstd; pipe it through zstdcat to --read -"},
    {"BZh", "1AY&SY", "this is compressed with bzip2; pipe it through bzcat to --read -"},
    {"", "\0ustar"sv, "this is a tar archive; unpack it first"},
    {"\0"sv, "\0\n\0"sv, "this is UTF-32 text; save it as UTF-8"},
};

constexpr Sign kTextSigns[] = {
    {"{", "\"callFrame\"", kCpuProfile},
    {"{", "\"traceEvents\"", kChromeTrace},
    {"[", "\"ph\"", kChromeTrace},
    {"goroutine profile: total ", "", kGoroutines},
    {"", "\ngoroutine ", kGoroutines},
    {"goroutine ", "]:", kGoroutines},
    {"{", "\"round\"",
     "this is not jsonl as stacksnap writes it; put each object on one line (jq -c)"},
    {"[", "\"round\"",
     "this is a JSON array, not jsonl; put each object on one line (jq -c '.[]')"},
    {"{", "",
     "this JSON is no profile that stacksnap reads; save it as folded stacks, pprof or speedscope"},
    {"[{", "",
     "this JSON is no profile that stacksnap reads; save it as folded stacks, pprof or speedscope"},
    {"<", "<svg", "this is an SVG picture; read the profile that it was made of"},
    {"<", "<html", "this is an HTML page; save the profile as collapsed stacks"},
    {"Process ", " thread", "this is a dump; sample again with --format folded"},
    {"", "\n#0  ", "this is a backtrace; fold it with stackcollapse-gdb.pl"},
    {"", "Full thread dump", "this is a Java thread dump; fold it with stackcollapse-jstack.pl"},
    {"", ": \n\t", kPerfScript},
    {"", ":\n\t", kPerfScript},
    {"", " cpu-clock:", kPerfScript},
    {"", " cycles:", kPerfScript},
    {"", "@[\n", "this is bpftrace's output; fold it with stackcollapse-bpftrace.pl"},
    {"", "  SELF   TOTAL", "this is a top table; sample with --format folded"},
};

std::optional<std::string_view> describe(std::string_view head, std::span<const Sign> signs) {
  for (const Sign& sign : signs) {
    if (head.starts_with(sign.start) && head.find(sign.within) != head.npos) {
      return sign.description;
    }
  }
  return std::nullopt;
}

}  // namespace

// By a sample type or a period type, which are two small indices, or by the first string, which is
// empty.
bool is_pprof(std::string_view head) {
  constexpr Sign kSigns[] = {{"", "\x0a\x04\x08"}, {"", "\x5a\x04\x08"}, {"\x32\0\x32"sv}};
  return !describe(head, kBinarySigns) && describe(head, kSigns);
}

bool is_speedscope(std::string_view head) {
  constexpr Sign kSigns[] = {{"{", "speedscope.app"}, {"{", "\"shared\""}, {"{", "\"profiles\""}};
  return describe(trim(head), kSigns).has_value();
}

std::optional<std::string_view> describe_binary(std::string_view head) {
  // The type of an ELF file, in either byte order.
  if (head.starts_with("\177ELF") && head.size() > 18 &&
      (head.substr(16, 2) == "\4\0"sv || head.substr(16, 2) == "\0\4"sv)) {
    return "this is a core file, and stacksnap reads no cores; use gdb PROGRAM FILE, or "
           "eu-stack --core FILE";
  }
  if (auto description = describe(head, kBinarySigns)) return description;
  // A name may have a stray zero in it, but no line starts with one or has a run of them.
  if (head.starts_with('\0') || head.find("\0\0\0"sv) < head.find('\n')) {
    return "this is binary data; --read takes lines such as 'main;work 12'";
  }
  return std::nullopt;
}

std::optional<std::string_view> describe_text(std::string_view head) {
  return describe(trim(head), kTextSigns);
}

}  // namespace stacksnap
