// Sleeps in the calls that its arguments name. "NAME=CALL:ARGUMENT" gets a thread of that name.
// A bare "CALL:ARGUMENT" is made by the main thread, in order, and "ready" and "line" are the
// handshake. An argument is an inherited descriptor or a path.
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "target.h"

enum { kDay = 86400 };

// "PATH" or "PATH@BYTE".
static void lock_byte(int command, char* argument) {
  const char* path = strsep(&argument, "@");
  struct flock range = {.l_type = F_WRLCK, .l_start = argument ? atoi(argument) : 0, .l_len = 1};
  if (fcntl(open(path, O_RDWR | O_CREAT, 0666), command, &range) != 0) abort();
}

static pid_t start_child(void) {
  const pid_t child = fork();
  while (child == 0) pause();
  return child;
}

FRAME static void compute(void) {
  for (;;) burn(1000000);
}

FRAME static void descend(int depth) {
  if (depth > 0) {
    descend(depth - 1);
  } else {
    pause();
  }
  KEEP_FRAME();
}

FRAME static void* make_call(void* text) {
  char* argument = text;
  const char* call = strsep(&argument, ":");
  const int fd = argument ? atoi(argument) : -1;
  static char buffer[1 << 20];
#define IS(name) (strcmp(call, name) == 0)
  if (IS("ready")) ready();
  if (IS("line")) await_line();
  if (IS("compute")) compute();
  if (IS("descend")) descend(fd);
  if (IS("sleep")) sleep(kDay);
  if (IS("read") && read(fd, buffer, 8) < 0) abort();
  if (IS("write") && write(fd, buffer, sizeof buffer) < 0) abort();
  if (IS("recv")) recv(fd, buffer, 1, 0);
  if (IS("accept")) accept(fd, NULL, NULL);
  if (IS("poll")) poll(&(struct pollfd){fd, POLLIN}, 1, kDay * 1000);
  if (IS("open")) open(argument, O_RDONLY);
  if (IS("flock")) flock(open(argument, O_RDWR | O_CREAT, 0666), LOCK_EX);
  if (IS("posix")) lock_byte(F_SETLKW, argument);
  if (IS("ofd")) lock_byte(F_OFD_SETLKW, argument);
  if (IS("waitpid")) waitpid(start_child(), NULL, 0);
  if (IS("wait") && start_child() > 0) wait(NULL);
  if (IS("vfork") && vfork() == 0) {
    for (;;) pause();
  }
  if (IS("select")) {
    fd_set set;
    FD_ZERO(&set);
    FD_SET(fd, &set);
    select(fd + 1, &set, NULL, NULL, NULL);
  }
  if (IS("epoll")) {
    const int set = epoll_create1(0);
    struct epoll_event event = {EPOLLIN};
    epoll_ctl(set, EPOLL_CTL_ADD, STDIN_FILENO, &event);
    epoll_ctl(set, EPOLL_CTL_ADD, fd, &event);
    epoll_wait(set, &event, 1, -1);
  }
  if (IS("connect")) {
    struct sockaddr_un address = {AF_UNIX};
    strncpy(address.sun_path, argument, sizeof address.sun_path - 1);
    while (connect(socket(AF_UNIX, SOCK_STREAM, 0), (void*)&address, sizeof address) == 0) continue;
  }
  return NULL;
}

int main(int argc, char** argv) {
  for (int i = 1; i < argc; ++i) {
    char* call = strdup(argv[i]);
    const char* name = strchr(call, '=') ? strsep(&call, "=") : NULL;
    if (name) {
      pthread_t thread;
      pthread_create(&thread, NULL, make_call, call);
      pthread_setname_np(thread, name);
    } else {
      make_call(call);
    }
  }
}
