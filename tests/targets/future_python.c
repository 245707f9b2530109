// It exports what a CPython does, with a version that does not exist yet.
#include "target.h"

const unsigned long Py_Version = 0x036300f0;
char _PyRuntime[4096];  // NOLINT

FRAME void _PyEval_EvalFrameDefault(void) {  // NOLINT
  ready();
  await_line();
  KEEP_FRAME();
}

FRAME void PyEval_EvalCode(void) {
  _PyEval_EvalFrameDefault();
  KEEP_FRAME();
}

int main(void) {
  PyEval_EvalCode();
  return 0;
}
