#include "symbols/perf_map.h"

#include "core/text.h"

namespace stacksnap {
namespace {

constexpr size_t kLongestLine = 2048;

size_t cost_of(const PerfMap::Function& function) { return 96 + function.name.size(); }

}  // namespace

void PerfMap::append(std::string_view text) {
  while (!text.empty()) {
    const bool ends = text.find('\n') != std::string_view::npos;
    unfinished_ += take_until(text, '\n').substr(0, kLongestLine - unfinished_.size());
    if (!ends) return;
    add(unfinished_);
    unfinished_.clear();
  }
}

// START SIZE NAME, in hex with or without 0x. The name may hold spaces.
void PerfMap::add(std::string_view line) {
  const auto start = parse_number<Address>(take_word(line), 16);
  const auto size = parse_number<uint64_t>(take_word(line), 16);
  line = trim(line);
  if (!start || !size || *start + *size <= *start || line.empty()) return;
  Function function{{*start, *start + *size}, clean_text(line)};

  auto old = by_end_.upper_bound(function.range.start);
  while (old != by_end_.end() && old->second.range.start < function.range.end) {
    bytes_ -= cost_of(old->second);
    old = by_end_.erase(old);
  }
  if (bytes_ + cost_of(function) > most_bytes_) {
    by_end_.clear();
    bytes_ = 0;
    overflowed_ = true;
  }
  bytes_ += cost_of(function);
  const Address end = function.range.end;
  by_end_.emplace(end, std::move(function));
}

const PerfMap::Function* PerfMap::find(Address address) const {
  const auto next = by_end_.upper_bound(address);
  return next != by_end_.end() && next->second.range.contains(address) ? &next->second : nullptr;
}

}  // namespace stacksnap
