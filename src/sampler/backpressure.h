// Makes the tracer wait, serving events, until a copy can be made without harm: until the queue has
// room for it, and no other large copy is under way.
#pragma once

#include "sampler/dispatcher.h"

namespace stacksnap {

class Backpressure : Sampling {
 public:
  // Nothing is waited for once `is_ending`.
  Backpressure(const Sampling& parts, Dispatcher& dispatcher, std::function<bool()> is_ending)
      : Sampling(parts), dispatcher_(dispatcher), is_ending_(std::move(is_ending)) {}

  bool is_large(const Thread& thread) { return capturer.extent(thread).expected() > kSmallCopy; }

  // Returns whether it has waited, after which all that was known of the thread is old.
  bool await_room(const Thread& thread);
  bool await_large_stop();
  void note_large_stop(const Thread& thread);

  // A thread that queues for a CPU stops only when it gets one. To wait for many such in any set
  // order would take seconds, so they are put in line, and taken as they come on to a CPU.
  struct InLine {
    Thread* thread = nullptr;
    Round round;
    uint64_t turns = 0;
  };
  void put_in_line(Thread& thread, Round round) { line_.push_back({&thread, round}); }
  std::optional<InLine> next_in_line();

  bool is_ending() const { return is_ending_(); }
  // Whether it has waited for room since the last call.
  bool was_held_up() { return std::exchange(held_up_, false); }

 private:
  Dispatcher& dispatcher_;
  std::function<bool()> is_ending_;
  std::vector<InLine> line_;
  Tid large_stop_of_ = 0;
  Time large_stop_until_;
  bool held_up_ = false;
};

}  // namespace stacksnap
