#include "trace/stack_copier.h"

#include <algorithm>
#include <cstring>

#include "arch/machine.h"

namespace stacksnap {
namespace {

// Within this of its anchor, a stack is copied without asking where its mapping ends.
constexpr uint64_t kNear = 64 << 10;
constexpr uint64_t kLargestOverflow = 1 << 20;
constexpr uint64_t kFewBytes = 4 << 10;
constexpr uint64_t kLargestCopy = 128 << 20;
// The main thread's anchor is the sp that it started with.
constexpr uint64_t kAboveAnchor = 64;
// A walk may end a frame or two below the true top, as Go's do at a switch of stacks.
constexpr uint64_t kAboveTop = 512;

}  // namespace

void StackExtent::learn(const Hint& hint) {
  if (hint.cut && top != 0) {
    top = 0;
    top_misled = true;
  } else if (hint.cut) {
    modest = std::min(modest * 8, kLargestCopy);
  } else if (!top_misled && hint.top < anchor && anchor - hint.top < kLargestCopy) {
    top = std::min(std::max(top, hint.top + kAboveTop), anchor);
  }
}

bool StackExtent::can_grow() const { return top != 0 || modest < kLargestCopy; }

StackCopier::StackCopier() : buffer_(2 * kNear) {}

StackCopier::Piece StackCopier::copy_one(Program& program, Tid tid, StackExtent& extent, Address sp,
                                         size_t offset) {
  Address start = (sp - arch::kRedZone) & ~Address{7};
  Address end = extent.anchor + kAboveAnchor;
  bool partial = false;

  bool at_home = sp < end && end - sp <= kNear;
  if (!at_home) {
    auto region = program.region_at(tid, sp);
    // After an overflow, sp lies just below the stack.
    if (const auto home = region ? std::nullopt : program.region_at(tid, extent.anchor);
        home && home->start - sp <= kLargestOverflow) {
      region = home;
      sp = start = home->start;
    }
    at_home = region && region->contains(extent.anchor) && sp < end && end - sp <= kLargestCopy;
    partial = !at_home && (!region || region->end - sp > extent.modest);
    if (!at_home) end = partial ? sp + extent.modest : region->end;
  }
  if (at_home && sp < extent.top) {
    end = extent.top;
    partial = true;
  }
  if (start > sp || end < sp) return {};

  if (buffer_.size() < offset + (end - start)) buffer_.resize(offset + (end - start));
  const auto read = [&] {
    const auto into = std::span(buffer_).subspan(offset, end - start);
    const bool known = watched_ && extent.present.contains(start) && end <= extent.present.end;
    if (known && into.size() > kFewBytes && read_present_pages(tid, start, into))
      return into.size();
    const size_t size = program.memory().read(start, into);
    if (at_home && !known) extent.present = {start, start + size};
    return size;
  };
  size_t size = read();
  if (size == 0) {
    // The red zone may hang over the end of the mapping.
    start = sp & ~Address{7};
    size = read();
  }
  partial_ = partial_ || (partial && size == end - start);
  return {start, offset, size, at_home};
}

bool StackCopier::copy(Program& program, Pid pid, Tid tid, StackExtent& extent, Address sp,
                       bool watched) {
  watched_ = watched;
  if (extent.anchor == 0) {
    extent.anchor = tid == pid ? program.main_stack_top() : thread_data_address(tid);
  }
  partial_ = false;
  pieces_ = {copy_one(program, tid, extent, sp, 0), Piece{}, Piece{}};
  const Piece& first = pieces_[0];

  // A signal stack is seldom a part of the home stack, and then it is a small one.
  const std::span searched(buffer_.data(),
                           std::min<size_t>(first.size, first.at_home ? kNear / 4 : 4 * kNear));
  const auto interrupted = arch::interrupted_sp(first.start, searched);
  if (interrupted && *interrupted - first.start >= first.size) {
    pieces_[1] = copy_one(program, tid, extent, *interrupted, first.size);
  }
  return first.size > 0;
}

void StackCopier::follow_switch(Program& program, Tid tid, StackExtent& extent, Address fp) {
  constexpr int kMostLinks = 4;
  const Piece& first = pieces_[0];
  for (int links = 0; links <= kMostLinks && fp != 0; ++links) {
    if (fp - first.start >= first.size) {
      pieces_[2] = copy_one(program, tid, extent, fp, first.size + pieces_[1].size);
      return;
    }
    if (fp - first.start + sizeof fp > first.size) return;
    std::memcpy(&fp, &buffer_[fp - first.start], sizeof fp);
  }
}

void StackCopier::fill(Snapshot& snapshot) const {
  for (const Piece& piece : pieces_) {
    const uint8_t* bytes = buffer_.data() + piece.offset;
    if (piece.size > 0) snapshot.stacks.push_back({piece.start, {bytes, bytes + piece.size}});
  }
  snapshot.partial = partial_;
}

}  // namespace stacksnap
