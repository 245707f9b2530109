#include "formats/folded_reader.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "core/error.h"
#include "core/text.h"
#include "formats/folded.h"
#include "profile/frame_text.h"

namespace stacksnap {
namespace {

constexpr size_t kLongestQuote = 60;
constexpr const char* kOverflow = "the sum of the counts overflows 64 bits; scale the counts down";
constexpr std::string_view kDigits = "0123456789";

std::string quote(std::string_view text) {
  if (text.size() <= kLongestQuote) return '\'' + clean_text(text) + '\'';
  return "'..." + clean_text(text.substr(text.size() - kLongestQuote)) + '\'';
}

struct Line {
  std::string_view stack;
  Amount count = 0;
  std::string fault;  // if it is not empty, the rest means nothing
};

// As flamegraph.pl takes them: "12", "12." and "12.25".
std::optional<Amount> parse_amount(std::string_view word) {
  const auto whole = parse_number<uint64_t>(take_until(word, '.'));
  if (!whole || word.find_first_not_of(kDigits) != word.npos) return std::nullopt;
  uint64_t fraction = 0;
  for (size_t i = 0; i < 10 && !word.empty(); ++i) {
    fraction = fraction * 10 + (i < word.size() ? word[i] - '0' : 0);
  }
  return Amount{*whole} * kBillion + (fraction + 5) / 10;
}

std::string count_fault(std::string_view word) {
  if (space_before_number(' ' + std::string(word)) == 0) {
    return fmt::format("the count {} does not fit in 64 bits; scale the counts down", quote(word));
  }
  return fmt::format(
      "the count {} is not a whole number or a decimal of 0 or more; write it as 12 or 12.5",
      quote(word));
}

// `line` is not blank.
Line split_line(std::string_view line) {
  const std::string_view text = trim(line);
  size_t start = text.size();
  while (start > 0 && text[start - 1] != ' ' && text[start - 1] != '\t') --start;
  const std::string_view word = text.substr(start);

  // py-spy writes " 12" for samples that have no frames.
  if (start > 0 || line.starts_with(' ')) {
    if (const auto count = parse_amount(word)) {
      return {trim(text.substr(0, start)), *count};
    }
    if (!word.empty() && word.find_first_not_of("0123456789+-.,'eE") == word.npos &&
        word.find_first_of(kDigits) != word.npos) {
      return {.fault = count_fault(word)};
    }
  }
  return {.fault = fmt::format("{} does not end in a space and a count; a line should be like "
                               "'main;work 12'",
                               quote(text))};
}

// Lines such as "main;worker 2 5". That is how a differential profile has its two counts, but a
// name may end in a number too. Only the file as a whole can tell.
struct TwoNumbers {
  uint64_t lines = 0;
  uint64_t first = 0;
  // With their numbers, for as long as there has been no other kind of line.
  std::vector<std::pair<std::string, uint64_t>> held;
};

}  // namespace

bool is_no_sample(std::string_view line) {
  line = trim(line);
  return line.empty() || line.starts_with('#') || line.starts_with(kMessagePrefix);
}

bool FoldedReader::read(TextLines& lines, bool is_base) {
  const std::string& name = lines.name();
  if (const bool is_binary = is_pprof(lines.head()); is_binary || is_speedscope(lines.head())) {
    read_packed(lines, is_binary ? read_pprof : read_speedscope, is_base);
    return false;
  }
  if (const auto description = describe_binary(lines.head())) {
    throw Error(fmt::format("{}: {}", name, *description));
  }

  uint64_t stack_lines = 0;
  TwoNumbers two_numbers;
  const auto count_held = [&](bool as_pair) {
    for (const auto& [text, number] : std::exchange(two_numbers.held, {})) {
      const Line line = split_line(text);
      const Line before = as_pair ? split_line(line.stack) : Line{line.stack};
      if (!before.fault.empty()) throw Error(fmt::format("{}:{}: {}", name, number, before.fault));
      count(before.stack, before.count, true, name, number);
      count(before.stack, line.count, is_base, name, number);
    }
  };
  while (const std::optional<std::string_view> text = lines.next()) {
    if (is_no_sample(*text)) continue;
    const Line line = split_line(*text);
    if (!lines.had_ending() && stack_lines > 0 && (!line.fault.empty() || lines.is_cut())) {
      warnings_.push_back(lines.here("the last line is cut short, and was left out"));
      break;
    }
    if (!line.fault.empty()) {
      const auto description = stack_lines < 2 ? describe_text(lines.head()) : std::nullopt;
      throw Error(lines.here(description.value_or(line.fault)));
    }
    ++stack_lines;
    if (space_before_number(line.stack) != line.stack.npos && two_numbers.lines++ == 0) {
      two_numbers.first = lines.number();
    }
    if (two_numbers.lines == stack_lines) {
      two_numbers.held.emplace_back(*text, lines.number());
      continue;
    }
    count_held(false);
    count(line.stack, line.count, is_base, name, lines.number());
  }

  const bool is_pair = two_numbers.held.size() > 1;
  count_held(is_pair);
  if (two_numbers.lines > 0 && !is_pair) {
    warnings_.push_back(fmt::format(
        "{}:{}: the line ends in two numbers ({} in all do); the first was taken as part of a name",
        name, two_numbers.first, two_numbers.lines));
  }
  if (lines.is_cut()) {
    warnings_.push_back(lines.cut_text());
  } else if (stack_lines == 0) {
    warnings_.push_back(name + ": it has no samples");
  }
  return is_pair;
}

void FoldedReader::read_packed(TextLines& file, decltype(read_pprof) reader, bool is_base) {
  const Amount before = total_;
  const auto take = [&](std::span<const FrameId> frames, Amount amount) {
    if (frames.size() > kDeepestStack)
      throw Error(fmt::format("a stack is over the limit of {} frames in depth", kDeepestStack));
    StackId stack = frames.empty() ? stacks_.push(kEmptyStack, intern_frame("")) : kEmptyStack;
    for (const FrameId frame : frames) stack = stacks_.push(stack, frame);
    if (amount != 0 && !add(stack, amount, is_base)) throw Error(kOverflow);
  };
  const std::string bytes = file.whole();
  try {
    const std::string what = reader(bytes, stacks_, take);
    if (!what.empty())
      warnings_.push_back(file.name() + ": its counts are not samples, but " + what);
  } catch (const Error& error) {
    throw Error(file.name() + ": " + error.what());
  }
  if (total_ == before) warnings_.push_back(file.name() + ": it has no samples");
}

bool FoldedReader::add(StackId stack, Amount amount, bool in_base) {
  while (amount * unit_ % kBillion != 0) unit_ *= 10;
  Sums& sums = sums_[in_base ? 1 : 0];
  const auto [place, added] = sums.places.try_emplace(stack, sums.entries.size());
  if (added) sums.entries.emplace_back(stack, 0);
  sums.entries[place->second].second += amount;
  return (total_ += amount) <= Amount{UINT64_MAX} * kBillion;
}

void FoldedReader::count(std::string_view text, Amount amount, bool in_base,
                         const std::string& file, uint64_t line) {
  if (amount == 0) return;
  const std::optional<StackId> stack = recall_stack(text);
  if (!stack) {
    throw Error(
        fmt::format("{}:{}: the stack is over the limit of {} frames in depth; leave the line out",
                    file, line, kDeepestStack));
  }
  if (!add(*stack, amount, in_base)) throw Error(fmt::format("{}:{}: {}", file, line, kOverflow));
}

uint64_t FoldedReader::unit() const {
  // The flame graph's script counts in doubles.
  constexpr Amount kExact = Amount{1} << 53;
  uint64_t unit = unit_;
  while (unit > 1 && total_ * unit / kBillion > kExact) unit /= 10;
  return unit;
}

void FoldedReader::hand_over(uint64_t unit, const std::function<void(const Sample&)>& take) const {
  for (const bool in_base : {true, false}) {
    Amount carried = kBillion / 2;
    for (const auto& [stack, amount] : sums_[in_base ? 1 : 0].entries) {
      carried += amount * unit;
      const auto whole = static_cast<uint64_t>(carried / kBillion);
      carried %= kBillion;
      if (whole > 0) take({.stack = stack, .count = whole, .in_base = in_base});
    }
  }
}

// A stream repeats its lines at each flush, and so do the profiles of many hosts.
std::optional<StackId> FoldedReader::recall_stack(std::string_view text) {
  constexpr size_t kMostLineBytes = 12 << 20;
  constexpr size_t kEntryBytes = 96;
  if (const auto found = lines_.find(text); found != lines_.end()) return found->second;
  const std::optional<StackId> stack = intern_stack(text);
  if (stack && line_bytes_ + text.size() < kMostLineBytes) {
    line_bytes_ += text.size() + kEntryBytes;
    lines_.emplace(spellings_.emplace_back(text), *stack);
  }
  return stack;
}

// Profiles are mostly sorted, so a line starts from the frames that it shares with the last one.
std::optional<StackId> FoldedReader::intern_stack(std::string_view text) {
  if (text.ends_with(';')) text.remove_suffix(1);
  const size_t shared =
      std::mismatch(text.begin(), text.end(), last_text_.begin(), last_text_.end()).first -
      text.begin();
  while (!last_steps_.empty() && last_steps_.back().end >= shared) last_steps_.pop_back();
  last_text_ = text;

  StackId stack = last_steps_.empty() ? kEmptyStack : last_steps_.back().stack;
  size_t start = last_steps_.empty() ? 0 : last_steps_.back().end + 1;
  while (start <= text.size()) {
    if (last_steps_.size() == kDeepestStack) return std::nullopt;
    const size_t end = std::min(text.find(';', start), text.size());
    stack = stacks_.push(stack, intern_frame(text.substr(start, end - start)));
    last_steps_.push_back({end, stack});
    start = end + 1;
  }
  return stack;
}

FrameId FoldedReader::intern_frame(std::string_view text) {
  if (const auto found = frames_.find(text); found != frames_.end()) return found->second;
  const FrameId id = stacks_.intern(parse_frame(text));
  frames_.emplace(spellings_.emplace_back(text), id);
  return id;
}

}  // namespace stacksnap
