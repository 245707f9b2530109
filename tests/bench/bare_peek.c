// bare_peek PID ROUNDS: the least that seeing sleepers can cost, 100 times a second: each thread's
// schedstat, and for one that has run, its call, 1 KB of its stack and its schedstat again.
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { kMost = 256, kLine = 256 };

static struct {
  int schedstat, syscall;
  char last[kLine];
} threads[kMost];

static int open_file(const char* pid, const char* tid, const char* name) {
  char path[512];
  snprintf(path, sizeof path, "/proc/%s/task/%s/%s", pid, tid, name);
  return open(path, O_RDONLY);
}

static void read_line(int file, char* line) {
  const ssize_t length = pread(file, line, kLine - 1, 0);
  if (length <= 0) exit(1);
  line[length] = 0;
}

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  DIR* folder = fdopendir(open_file(argv[1], ".", "."));
  int count = 0;
  for (struct dirent* entry; folder && count < kMost && (entry = readdir(folder));) {
    if (entry->d_name[0] == '.') continue;
    threads[count].schedstat = open_file(argv[1], entry->d_name, "schedstat");
    threads[count++].syscall = open_file(argv[1], entry->d_name, "syscall");
  }
  const int memory = open_file(argv[1], argv[1], "mem");
  for (int round = atoi(argv[2]); round > 0; --round) {
    usleep(10000);
    for (int i = 0; i < count; ++i) {
      char line[kLine];
      char stack[1024];
      unsigned long sp = 0;
      read_line(threads[i].schedstat, line);
      if (strcmp(line, threads[i].last) == 0) continue;
      read_line(threads[i].syscall, line);
      if (sscanf(line, "%*s %*s %*s %*s %*s %*s %*s %lx", &sp) != 1) continue;
      if (pread(memory, stack, sizeof stack, (off_t)sp) <= 0) return 1;
      read_line(threads[i].schedstat, threads[i].last);
    }
  }
  return count == 0;
}
