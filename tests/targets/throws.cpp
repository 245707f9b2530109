// Throws and catches without end, through frames that have something to clean up.
#include "target.h"

namespace {

volatile int for_ever = 1;

struct Cleanup {
  ~Cleanup() { for_ever = 1; }
};

}  // namespace

FRAME void throws() {
  const Cleanup cleanup;
  if (for_ever != 0) throw 1;
}

FRAME void cleans() {
  const Cleanup cleanup;
  throws();
}

FRAME void catches() {
  try {
    cleans();
  } catch (int number) {
    for_ever = number;
  }
}

int main() {
  ready();
  while (for_ever != 0) catches();
}
