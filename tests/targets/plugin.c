// A library that sleeps in ENTRY > INNER until the test sends a line. Builds that differ only in
// those names have the same layout, so a mix-up gives a plausible name.
#include "target.h"

static int spin;

FRAME static void INNER(void) {
  ready();
  while (spin) burn(1000);
  await_line();
}

FRAME void ENTRY(void) {
  INNER();
  KEEP_FRAME();
}

void plugin_run(int busy) {
  spin = busy;
  ENTRY();
  KEEP_FRAME();
}
