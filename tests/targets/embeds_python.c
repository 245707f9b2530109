// embeds_python LIBRARY ARGUMENT...: at a line, loads libpython and runs it as python would.
#include <dlfcn.h>

#include "target.h"

FRAME static int host_runs_script(int argc, char** argv) {
  int (*run)(int, char**) = dlsym(dlopen(argv[0], RTLD_NOW | RTLD_GLOBAL), "Py_BytesMain");
  const int status = run(argc, argv);
  KEEP_FRAME();
  return status;
}

int main(int argc, char** argv) {
  ready();
  await_line();
  return host_runs_script(argc - 1, argv + 1);
}
