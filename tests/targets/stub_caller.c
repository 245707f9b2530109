// Spins through a PLT stub: the slot that it jumps through is made to point back at the stub.
#include "target.h"

extern char __ehdr_start[];

// The arguments are the addresses of getppid's stub and slot in the file, in hex.
int main(int count, char** arguments) {
  unsigned long stub = 0;
  unsigned long slot = 0;
  if (count < 3 || !sscanf(arguments[1], "%lx", &stub) || !sscanf(arguments[2], "%lx", &slot)) {
    return 1;
  }
  char* const base = __ehdr_start;
  *(char* volatile*)(base + slot) = base + stub;
  ready();
  return getppid() == 0;
}
