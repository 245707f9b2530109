// Sleeps in a page fault, on a page that userfaultfd will never supply.
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "target.h"

FRAME static int touch(const volatile char* page) { return *page; }

int main(void) {
  const size_t size = sysconf(_SC_PAGESIZE);
  char* page = mmap(NULL, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  const int faults = syscall(SYS_userfaultfd, UFFD_USER_MODE_ONLY);
  struct uffdio_register range = {{(uintptr_t)page, size}, UFFDIO_REGISTER_MODE_MISSING};
  if (ioctl(faults, UFFDIO_API, &(struct uffdio_api){UFFD_API}) != 0 ||
      ioctl(faults, UFFDIO_REGISTER, &range) != 0) {
    say("refused");
    return 1;
  }
  ready();
  return touch(page) + 1;
}
