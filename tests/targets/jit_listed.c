// Spins in code that it wrote itself, and says where that is. The test writes the perf map.
#include <string.h>
#include <sys/mman.h>

#include "target.h"

#if defined(__x86_64__)
// push %rbp; mov %rsp, %rbp; jmp .
static const unsigned char kSpin[] = {0x55, 0x48, 0x89, 0xe5, 0xeb, 0xfe};
#else
// stp x29, x30, [sp, -16]!; mov x29, sp; b .
static const uint32_t kSpin[] = {0xa9bf7bfd, 0x910003fd, 0x14000000};
#endif

int main(void) {
  char* code =
      mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  memcpy(code, kSpin, sizeof kSpin);
  __builtin___clear_cache(code, code + sizeof kSpin);
  ready();
  say("%lx", (unsigned long)code);
  ((void (*)(void))code)();
  return 0;
}
