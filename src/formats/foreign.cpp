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

constexpr std::string_view kPprofRemedy =
    "this is a pprof profile, not folded text; open it with go tool pprof";
constexpr std::string_view kPerfScript =
    "this is perf script's output; fold it with stackcollapse-perf.pl";

constexpr Sign kBinarySigns[] = {
    {"PERFILE2", "\0"sv,
     "this is perf.data, not folded text; fold it with perf script | stackcollapse-perf.pl"},
    {"FLR\0"sv, "", "this is a JFR recording, not folded text; fold it with jfrconv -o collapsed"},
    {"\177ELF", "\0"sv, "this is an ELF file, not folded text; to sample a program, put -- first"},
    {"PK\3\4", "", "this is a zip archive, not folded text; unpack it first"},
    {"\3757zXZ", "", "this is compressed with xz; pipe it through xzcat to --read -"},
    {"\x28\xb5\x2f\xfd", "", "this is compressed with zstd; pipe it through zstdcat to --read -"},
    {"BZh", "1AY&SY", "this is compressed with bzip2; pipe it through bzcat to --read -"},
    {"", "\0ustar"sv, "this is a tar archive, not folded text; unpack it first"},
    {"\0"sv, "\0\n\0"sv, "this is UTF-32 text; save it as UTF-8"},
    // A sample type of two small indices. Go's runtime puts the time, or a period type, first.
    {"\x0a\x04\x08", "", kPprofRemedy},
    {"\x5a\x04\x08", "", kPprofRemedy},
    {"\x48", "\x0a\x04\x08\x01\x10\x02", kPprofRemedy},
};

constexpr Sign kTextSigns[] = {
    {"{", "speedscope.app", "this is a speedscope profile, not folded text; open it in speedscope"},
    {"{", "\"round\"",
     "this is not jsonl as stacksnap writes it; put each object on one line (jq -c)"},
    {"[", "\"round\"",
     "this is a JSON array, not jsonl; put each object on one line (jq -c '.[]')"},
    {"{", "", "this is JSON, not folded text; save the profile as folded (collapsed) stacks"},
    {"[{", "", "this is JSON, not folded text; save the profile as folded (collapsed) stacks"},
    {"<", "<svg", "this is an SVG picture, not folded text; read the profile that it was made of"},
    {"<", "<html", "this is an HTML page, not folded text; save the profile as collapsed stacks"},
    {"Process ", " thread", "this is a dump, not folded text; sample again with --format folded"},
    {"", "\n#0  ", "this is a backtrace, not folded text; fold it with stackcollapse-gdb.pl"},
    {"", "Full thread dump",
     "this is a Java thread dump, not folded text; fold it with stackcollapse-jstack.pl"},
    {"", ": \n\t", kPerfScript},
    {"", ":\n\t", kPerfScript},
    {"", " cpu-clock:", kPerfScript},
    {"", " cycles:", kPerfScript},
    {"", "@[\n", "this is bpftrace's output; fold it with stackcollapse-bpftrace.pl"},
    {"", "  SELF   TOTAL", "this is a top table, not folded text; sample with --format folded"},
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
    return "this is binary data, not folded text; --read takes lines such as 'main;work 12'";
  }
  return std::nullopt;
}

std::optional<std::string_view> describe_text(std::string_view head) {
  return describe(trim(head), kTextSigns);
}

}  // namespace stacksnap
