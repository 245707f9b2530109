// Makes the tracer wait, serving events, until a copy can be made without harm: until the queue has
// room for it, and no other large copy is under way.
#pragma once

#include "sampler/dispatcher.h"

namespace stacksnap {

class Turns : Sampling {
 public:
  // Nothing is waited for once `is_ending`.
  Turns(const Sampling& parts, Dispatcher& dispatcher, std::function<bool()> is_ending)
      : Sampling(parts), dispatcher_(dispatcher), is_ending_(std::move(is_ending)) {}

  bool is_large(const Thread& thread) { return capturer.extent(thread).expected() > kSmallCopy; }

  // Returns whether it has waited, after which all that was known of the thread is old.
  bool await_room(const Thread& thread);
  bool await_large_stop();
  void note_large_stop(const Thread& thread);

  bool is_ending() const { return is_ending_(); }
  // Whether it has waited for room since the last call.
  bool was_held_up() { return std::exchange(held_up_, false); }

 private:
  Dispatcher& dispatcher_;
  std::function<bool()> is_ending_;
  Tid large_stop_of_ = 0;
  Time large_stop_until_;
  bool held_up_ = false;
};

}  // namespace stacksnap
