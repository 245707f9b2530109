// Sleeps in a catch block, which gcc moves out of its function into a .cold part.
#include <stdexcept>

#include "target.h"

FRAME void fails() { throw std::runtime_error("on purpose"); }

FRAME int recovers() {
  try {
    fails();
  } catch (const std::exception&) {
    ready();
    pause();
  }
  return getpid() + 1;
}

// Through a pointer, so that the call does not show which function it leads to.
int (*volatile task)() = recovers;

int main() { return task() + 1; }
