#include "app/option_values.h"

#include <fmt/core.h>

#include <elf.h>
#include <sys/stat.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstring>

#include "core/error.h"
#include "core/text.h"
#include "os/fd.h"

namespace stacksnap {
namespace {

// Removes a number such as 2 or 1.5 from the front of `text`.
std::optional<double> take_decimal(std::string_view& text) {
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || !std::isfinite(value) || text.starts_with('-')) return std::nullopt;
  text.remove_prefix(end - text.data());
  return value;
}

template <typename Value, size_t kSize>
std::optional<Value> look_up(const std::pair<std::string_view, Value> (&table)[kSize],
                             std::string_view name) {
  for (const auto& [key, value] : table) {
    if (key == name) return value;
  }
  return std::nullopt;
}

bool is_core_file(const std::string& path) {
  struct stat file {};
  if (stat(path.c_str(), &file) != 0 || !S_ISREG(file.st_mode)) return false;
  Elf64_Ehdr header{};
  Fd::open(path).read_at(0, {reinterpret_cast<uint8_t*>(&header), sizeof header});
  return std::memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 && header.e_type == ET_CORE;
}

}  // namespace

void refuse_core_file(const std::string& path) {
  if (!is_core_file(path)) return;
  throw UsageError(
      fmt::format("{0} is a core file, and stacksnap reads no cores; use gdb PROGRAM {0}, or "
                  "eu-stack --core {0}",
                  path));
}

void refuse_value(std::string_view option, std::string_view text, std::string_view what,
                  std::string_view remedy) {
  throw UsageError(fmt::format("{}: '{}' is not {}; {}", option, text, what, remedy));
}

std::vector<Pid> parse_pids(std::string_view option, std::string_view text) {
  std::string spaced(text);
  std::ranges::replace(spaced, ',', ' ');
  std::vector<Pid> pids;
  for (std::string_view rest = spaced; !trim(rest).empty();) {
    const std::string_view word = take_word(rest);
    const auto pid = parse_number<Pid>(word);
    if (!pid || *pid <= 0) {
      refuse_core_file(std::string(text));
      refuse_value(option, word, "a process id",
                   "give a number, as from pgrep or pidof, or put -- before a command, --name "
                   "before a name, -o before an output, or --read before a saved profile");
    }
    pids.push_back(*pid);
  }
  if (pids.empty()) {
    throw UsageError(fmt::format(
        "{} is empty; give a process id (if it comes from pidof or pgrep, they found no process)",
        option));
  }
  return pids;
}

uint64_t parse_count(std::string_view option, std::string_view text) {
  const auto count = parse_number<int64_t>(text);
  if (!count || *count <= 0) {
    refuse_value(option, text, "a number of rounds", "give a whole number from 1, such as 100");
  }
  return *count;
}

double parse_frequency(std::string_view option, std::string_view text) {
  std::string_view rest = text;
  const auto hertz = take_decimal(rest);
  if (!hertz || !rest.empty() || *hertz < 0.0001 || *hertz > 100'000) {
    refuse_value(option, text, "a frequency", "give rounds a second, from 0.0001 to 100000");
  }
  return *hertz;
}

Duration parse_time(std::string_view option, std::string_view text) {
  constexpr std::pair<std::string_view, double> kUnits[] = {
      {"", 1e9}, {"ms", 1e6}, {"s", 1e9}, {"m", 60e9}, {"h", 3600e9}};
  constexpr double kLongestNs = 100'000 * 3600e9;
  std::string_view rest = text;
  const auto number = take_decimal(rest);
  const auto unit = look_up(kUnits, rest);
  if (!number || !unit || *number * *unit > kLongestNs) {
    refuse_value(option, text, "a time",
                 "give one such as 10, 1.5s, 500ms, 2m or 1h, up to 100000h");
  }
  return Duration(std::llround(*number * *unit));
}

void parse_between(std::string_view option, std::string_view text, WindowOptions& window) {
  const auto refuse = [&](std::string_view remedy) {
    refuse_value(option, text, "a stretch of time", remedy);
  };
  if (std::ranges::count(text, ',') != 1) refuse("give FROM,TO, such as 5,7.5 or 2m, or ,30s");
  std::string_view rest = text;
  const std::string_view from = trim(take_until(rest, ','));
  window.from = from.empty() ? Duration() : parse_time(option, from);
  window.to = trim(rest).empty() ? std::nullopt : std::optional(parse_time(option, trim(rest)));
  if (window.to && *window.to <= *window.from)
    refuse("FROM and TO both count from the start, so give a TO above FROM");
}

std::vector<Root> parse_roots(std::string_view option, std::string_view text) {
  constexpr std::pair<std::string_view, Root> kRoots[] = {
      {"process", Root::Process}, {"command", Root::Command}, {"pid", Root::ProcessId},
      {"thread", Root::Thread},   {"tid", Root::ThreadId},    {"state", Root::State},
      {"pool", Root::Pool}};
  std::vector<Root> roots;
  if (text == "none") return roots;
  do {
    const std::string_view name = trim(take_until(text, ','));
    const auto root = look_up(kRoots, name);
    if (!root) {
      refuse_value(
          option, name, "a root frame",
          "list some of process, command, pid, thread, pool, tid and state, or give none alone");
    }
    roots.push_back(*root);
  } while (!text.empty());
  return roots;
}

}  // namespace stacksnap
