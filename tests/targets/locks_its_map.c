// locks_its_map FILE: at a line, one thread waits for a page of FILE on a mirror_mount, and another
// maps that file again and again. It then waits for the same page, with the memory map locked.
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>

#include "target.h"

static void* map_again(void* uncached) {
  for (;;) {
    munmap(mmap(NULL, 4096, PROT_READ, MAP_PRIVATE, *(int*)uncached, 0), 4096);
    usleep(1000);
  }
  return NULL;
}

int main(int argc, char** argv) {
  if (argc < 2) return 2;
  const volatile char* page = mmap(NULL, 4096, PROT_READ, MAP_PRIVATE, open(argv[1], O_RDONLY), 0);
  int uncached = open(argv[1], O_RDONLY | O_SYNC);
  pthread_create(&(pthread_t){0}, NULL, map_again, &uncached);
  ready();
  await_line();
  return *page;
}
