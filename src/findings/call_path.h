// A stack as the program's author would tell it: without the plumbing of threads and libraries.
#pragma once

#include <vector>

#include "profile/stacks.h"

namespace stacksnap {

struct CallPath {
  // Outermost first: the program's own frames, and then the library function that they called.
  // A thread with none of its own keeps those of its runtime.
  std::vector<const Frame*> frames;
  size_t own = 0;
  Meaning wait = Meaning::None;     // what the libraries below those say of a wait
  Meaning context = Meaning::None;  // Job, Request or Callback, if a library has called the program
  bool reenters = false;  // the C library, in a handler of a signal that came while it was there
  const Frame* pause = nullptr;     // of the runtime's collection or safepoint that it is in
  const Runtime* unread = nullptr;  // whose scripts it runs, with no frames of theirs
};

CallPath call_path(const Stacks& stacks, StackId stack);

// The innermost frame of the program's own; one with no name if there is none.
Frame site_of(const Stacks& stacks, StackId stack);

// The part of std::thread into which a thread's own function may have been inlined. It is in a path
// only if no other frame is the program's.
inline bool is_thread_body(const Frame& frame) {
  return frame.traits.role == Role::ThreadStart && frame.name.starts_with("std::");
}

}  // namespace stacksnap
