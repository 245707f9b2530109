// A plug-in whose one frame is named by -DNAME.
#include "target.h"

FRAME static void NAME(void (*callback)(void)) {
  callback();
  KEEP_FRAME();
}

void enter(void (*callback)(void)) { NAME(callback); }
