#include "runtimes/python/frames.h"

#include <algorithm>

#include "symbols/bytes.h"

namespace stacksnap::python {
namespace {

// Far past the usual limit on recursion, and about 2 ms to read.
constexpr size_t kMostFrames = 20'000;
constexpr int kMostReads = 2000;

// Serves reads from the copy of the stack, or else from the last one's page: from 3.11 a frame's
// callers lie just below it.
class FrameBytes {
 public:
  FrameBytes(const Objects& objects, const Snapshot& copy) : objects_(objects), copy_(copy) {}

  // Empty unless all of it can be read.
  std::string_view at(Address address, size_t size) {
    for (const StackCopy& stack : copy_.stacks) {
      const std::string_view bytes(reinterpret_cast<const char*>(stack.bytes.data()),
                                   stack.bytes.size());
      const std::string_view found = bytes_from(bytes, address - stack.start).substr(0, size);
      if (found.size() == size) return found;
    }
    if (bytes_from(page_, address - start_).size() < size && reads_++ < kMostReads) {
      start_ = objects_.layout.minor < 11 ? address : address & ~Address{4095};
      page_ = objects_.bytes(start_, address - start_ + size);
    }
    const std::string_view found = bytes_from(page_, address - start_).substr(0, size);
    return found.size() == size ? found : std::string_view();
  }
  Address word(Address address) { return value_at<Address>(at(address, 8), 0); }

 private:
  const Objects& objects_;
  const Snapshot& copy_;
  Address start_ = 0;
  std::string page_;
  int reads_ = 0;
};

}  // namespace

std::optional<std::vector<RawFrame>> read_frames(const Objects& objects, std::string_view state,
                                                 const Snapshot& copy) {
  const Layout& layout = objects.layout;
  FrameBytes stack_bytes(objects, copy);
  Address cframe = layout.cframe != 0 ? value_at<Address>(state, layout.cframe) : 0;
  Address next = layout.minor == 11 || layout.minor == 12
                     ? stack_bytes.word(cframe + layout.current_frame)
                     : value_at<Address>(state, layout.current_frame);
  std::vector<RawFrame> frames;
  size_t placed = 0;
  // The frames since the last such call are all run by one call of the evaluator.
  const auto place = [&](Address record) {
    if (placed > 0) record = std::max(record, frames[placed - 1].record);
    for (; placed < frames.size(); ++placed) frames[placed].record = record;
  };

  for (size_t count = 0; next != 0; ++count) {
    const std::string_view bytes = stack_bytes.at(next, frame_size(layout));
    if (bytes.empty() || count == kMostFrames) return std::nullopt;
    RawFrame frame = parse_frame(layout, bytes);
    frame.address = std::exchange(next, frame.previous);
    if (frame.is_evaluator) {
      place(frame.address);
      continue;
    }
    frames.push_back(frame);
    if (layout.minor >= 12 || (layout.minor == 11 && !frame.is_first)) continue;
    // An exception that is thrown into a coroutine links those that await it, with no evaluator.
    // In 3.11 each evaluator notes its frame, which shows that, and also a link not yet written.
    const Address outer = cframe != 0 ? stack_bytes.word(cframe + layout.previous_cframe) : 0;
    const bool only_linked =
        layout.minor < 11 ? frame.is_suspended && placed > 0
                          : next != 0 && stack_bytes.word(outer + layout.current_frame) != next;
    if (only_linked && layout.minor == 11 && !frame.is_generator) return std::nullopt;
    place(only_linked && placed > 0 ? 0 : cframe);
    if (!only_linked) cframe = outer;
  }
  return placed == frames.size() ? std::optional(std::move(frames)) : std::nullopt;
}

}  // namespace stacksnap::python
