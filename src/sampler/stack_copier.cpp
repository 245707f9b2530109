#include "sampler/stack_copier.h"

#include <algorithm>
#include <cstring>

#include "arch/machine.h"

namespace stacksnap {
namespace {

// Within this of its anchor, a stack is copied without asking where its mapping ends.
constexpr uint64_t kNear = 64 << 10;
constexpr uint64_t kSameFrame = 128;
constexpr uint64_t kLargestOverflow = 1 << 20;
// A stack that ends further above sp than this is taken for one in a heap.
constexpr uint64_t kLargestStack = 1 << 30;
constexpr uint64_t kLargestGuard = 128 << 10;
constexpr uint64_t kPage = 4 << 10;
constexpr uint64_t kFewBytes = 4 << 10;
// The main thread's anchor is the sp that it started with.
constexpr uint64_t kAboveAnchor = 64;

struct Place {
  Range range;  // from the red zone to as far as the stack can reach
  Address sp = 0;
  bool is_own = false;
};

Place locate(CodeMap& code, Tid tid, Address anchor, Address sp) {
  const Address start = (sp - arch::kRedZone) & ~Address{7};
  const Address end = anchor + kAboveAnchor;
  if (sp < end && end - sp <= kNear) return {{start, end}, sp, true};
  const auto region = code.region_at(tid, sp);
  if (region) {
    const bool is_own = region->contains(anchor) && sp < end && end - sp <= kLargestStack;
    return {{start, is_own ? end : region->end}, sp, is_own};
  }
  // After an overflow, sp lies just below the stack.
  const auto own = code.region_at(tid, anchor);
  if (!own || own->start - sp > kLargestOverflow) return {{start, sp + 2 * kLargestCopy}, sp};
  return {{own->start, end}, own->start, true};
}

}  // namespace

StackCopier::StackCopier() : buffer_(kSmallCopy) {}

void StackCopier::make_room(size_t bytes) {
  if (buffer_.size() >= bytes) return;
  // Address space costs nothing, and this way the buffer is never moved.
  buffer_.reserve(kLargestCopy);
  buffer_.resize(bytes);
}

size_t StackCopier::read(const Source& source, Range range, size_t offset, bool is_own) {
  make_room(offset + range.size());
  const auto into = std::span(buffer_).subspan(offset, range.size());
  Range& present = source.extent.present;
  const bool known = present.contains(range.start) && range.end <= present.end;
  if (known && into.size() > kFewBytes &&
      read_present_pages(source.thread.tid(), range.start, into)) {
    return into.size();
  }
  const size_t size = source.thread.process.loaded->memory().read(range.start, into);
  if (is_own && !known) present = {range.start, range.start + size};
  return size;
}

// Returns its new size, which is `most` if it seems to go on.
size_t StackCopier::read_on_in_heap(const Source& source, const Piece& piece, size_t most) {
  constexpr size_t kStep = 32 << 10;
  constexpr size_t kSearched = 8 << 10;
  const CodeMap& code = source.thread.process.loaded->code();
  size_t size = piece.size;
  while (size < most && size >= kSearched &&
         code.points_into_code({&buffer_[piece.offset + size - kSearched], kSearched})) {
    const Range step{piece.start + size, piece.start + std::min(size + kStep, most)};
    const size_t got = read(source, step, piece.offset + size, false);
    size += got;
    if (got < step.size()) break;
  }
  return size;
}

void StackCopier::copy_piece(const Source& source, Address sp) {
  const StackExtent& extent = source.extent;
  const Place place =
      locate(source.thread.process.loaded->code(), source.thread.tid(), extent.anchor, sp);
  if (place.range.start > place.sp || place.range.end < place.sp) return;
  Piece piece{place.range.start, pieces_.empty() ? 0 : pieces_.back().offset + pieces_.back().size,
              0, place.is_own};
  const Address end = place.is_own && place.sp < extent.top() ? extent.top() : place.range.end;
  const size_t limit =
      std::min(place.is_own ? SIZE_MAX : extent.heap_limit(), kLargestCopy - piece.offset);
  const size_t allowed = (source.budget - std::min(source.budget, piece.offset)) & ~size_t{7};
  const auto wanted = [&] { return std::min(end - piece.start, limit); };
  const auto first_size = [&] {
    return std::min({wanted(), allowed, place.is_own ? SIZE_MAX : extent.heap_least()});
  };
  piece.size = read(source, {piece.start, piece.start + first_size()}, piece.offset, piece.is_own);
  // The red zone may hang over the end of the mapping. After an overflow, sp itself may lie in the
  // guard pages, which glibc 2.42 keeps inside the stack's mapping.
  const Address last = std::min(place.sp + (place.is_own ? kLargestGuard : 0), end - 1);
  for (Address start = place.sp & ~Address{7}; piece.size == 0 && start <= last;
       start = (start | (kPage - 1)) + 1) {
    piece.start = start;
    piece.size =
        read(source, {piece.start, piece.start + first_size()}, piece.offset, piece.is_own);
  }
  const bool read_all = piece.size == first_size();
  if (read_all && !place.is_own) {
    piece.size = read_on_in_heap(source, piece, std::min(wanted(), allowed));
  }

  const bool over_budget = piece.size == allowed && allowed < wanted();
  wanted_ += over_budget ? wanted() : piece.size;
  over_budget_ = over_budget_ || over_budget;
  const bool partial = read_all && piece.start + piece.size < place.range.end;
  partial_ = partial_ || partial;
  in_heap_ = in_heap_ || (partial && !place.is_own);
  if (piece.size > 0) pieces_.push_back(piece);
}

// A runtime may read the clock and call C on a stack of its own. The task's is copied too, if
// a short chain of frame pointers leads there.
void StackCopier::follow_switch(const Source& source, Address fp) {
  constexpr int kMostLinks = 4;
  const Piece first = pieces_[0];
  for (int links = 0; links <= kMostLinks && fp != 0; ++links) {
    if (fp - first.start >= first.size) return copy_piece(source, fp);
    if (fp - first.start + sizeof fp > first.size) return;
    std::memcpy(&fp, &buffer_[fp - first.start], sizeof fp);
  }
}

// A call on another stack keeps the way back in a register, which may since have been saved. So a
// place is copied if a word points there, and a walk has needed one within `reach` of it.
void StackCopier::follow_links(const Source& source, const Registers& registers, uint64_t reach) {
  const std::vector<Address>& links = source.extent.links();
  const auto follow = [&](Address word) {
    const auto is_near = [&](Address link) {
      return link != kOwnStack && word + reach - link < 2 * reach;
    };
    const auto has_it = [&](const Piece& piece) { return word - piece.start < piece.size; };
    if (word % 8 != 0 || pieces_.size() > 2 * links.size() || std::ranges::any_of(pieces_, has_it))
      return;
    if (std::ranges::any_of(links, is_near)) copy_piece(source, word);
  };
  follow(registers.get(arch::kFp).value_or(0));
  for (size_t i = 0; i < pieces_.size() && !links.empty(); ++i) {
    for (size_t at = 0; !pieces_[i].is_own && at + 8 <= pieces_[i].size; at += 8) {
      Address word = 0;
      std::memcpy(&word, &buffer_[pieces_[i].offset + at], sizeof word);
      if (word > kNear) follow(word);
    }
  }
}

void StackCopier::copy_other_stacks(const Source& source, const Registers& registers) {
  // The likeliest first, or other pointers into those stacks could use up the pieces.
  follow_links(source, registers, kSameFrame);
  follow_links(source, registers, kNear);
  const std::vector<Address>& links = source.extent.links();
  if (registers.get(arch::kFp) || std::ranges::count(links, kOwnStack) == 0) return;
  const Address anchor = source.extent.anchor;
  const auto own = source.thread.process.loaded->code().region_at(source.thread.tid(), anchor);
  const size_t before = pieces_.size();
  if (own) copy_piece(source, std::max(own->start, anchor - kNear) + arch::kRedZone);
  has_own_stack_ = pieces_.size() > before;
}

StackCopier::Outcome StackCopier::copy(const Source& source, const Registers& registers) {
  const Tid tid = source.thread.tid();
  Process& process = source.thread.process;
  const Program& program = process.program(tid);
  if (source.extent.anchor == 0) {
    source.extent.anchor =
        tid == process.pid ? program.main_stack_top() : thread_data_address(tid, program.memory());
  }
  pieces_.clear();
  wanted_ = 0;
  partial_ = in_heap_ = over_budget_ = has_own_stack_ = false;
  copy_piece(source, registers.get(arch::kSp).value_or(0));
  if (pieces_.empty()) return Outcome::Unreadable;

  // A signal stack is seldom a part of the thread's own stack, and then it is a small one.
  const Piece first = pieces_[0];
  const std::span searched(buffer_.data(),
                           std::min<size_t>(first.size, first.is_own ? kNear / 4 : 4 * kNear));
  const auto interrupted = arch::interrupted_sp(first.start, searched);
  if (interrupted && *interrupted - first.start >= first.size) copy_piece(source, *interrupted);
  if (program.switches_stacks()) follow_switch(source, registers.get(arch::kFp).value_or(0));
  is_away_ = !first.is_own && !interrupted && !program.switches_stacks() &&
             source.extent.anchor != 0 && !source.extent.links_misled();
  if (is_away_) copy_other_stacks(source, registers);
  source.extent.note_wanted(wanted_);
  return over_budget_ ? Outcome::OverBudget : Outcome::Copied;
}

void StackCopier::fill(Snapshot& snapshot) const {
  for (const Piece& piece : pieces_) {
    const uint8_t* bytes = buffer_.data() + piece.offset;
    snapshot.stacks.push_back({piece.start, {bytes, bytes + piece.size}});
  }
  snapshot.partial = partial_;
  snapshot.is_away = is_away_;
  snapshot.has_own_stack = has_own_stack_;
  snapshot.in_heap = in_heap_;
}

}  // namespace stacksnap
