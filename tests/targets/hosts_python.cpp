// hosts_python fork|guard: a program with Python linked in.
// With "fork" its child runs a function without Python's after-fork call, as uWSGI's workers do.
// With "guard" the GIL and the guard of a static are taken in both orders.
#include <semaphore.h>
#include <sys/wait.h>

#include <thread>

#include "target.h"

extern "C" {
void Py_Initialize();
int PyGILState_Ensure();
int PyRun_SimpleString(const char*);
void* PyImport_AddModule(const char*);
void* PyObject_GetAttrString(void*, const char*);
void* PyObject_CallObject(void*, void*);
}

static sem_t inside, has_gil;

FRAME static int load_settings() {
  sem_post(&inside);
  sem_wait(&has_gil);
  return PyGILState_Ensure();
}

FRAME static void use_settings() {
  static volatile int settings = load_settings();
  (void)settings;
  KEEP_FRAME();
}

int main(int, char** argv) {
  Py_Initialize();
  if (argv[1][0] == 'g') {
    sem_init(&inside, 0, 0);
    sem_init(&has_gil, 0, 0);
    std::thread(use_settings).detach();
    sem_wait(&inside);
    sem_post(&has_gil);
    ready();
    use_settings();
  }
  PyRun_SimpleString("import os\ndef handler(): os.write(1, b'ready\\n'); os.read(0, 1)");
  void* handler = PyObject_GetAttrString(PyImport_AddModule("__main__"), "handler");
  if (fork() == 0) PyObject_CallObject(handler, nullptr);
  wait(nullptr);
}
