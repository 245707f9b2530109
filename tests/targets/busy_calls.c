// busy_calls epoll|tcdrain|getrandom|waitall|control|ignored: makes one call over and over. At each
// word from the test it says how many calls were made, and how many of them failed or came up
// short.
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <termios.h>

#include "target.h"

enum { kLarge = 1 << 20 };

static char large[kLarge];
static int pair[2], poller, terminal;
static long calls, faults;

// A call with a timeout of 0 could not fail, so a partner keeps this one's waits short.
static int poll_once(void) {
  struct epoll_event event;
  char byte = 0;
  if (write(pair[0], &byte, 1) != 1) return 0;
  const int whole = epoll_wait(poller, &event, 1, 3600 * 1000) == 1;
  return read(pair[0], &byte, 1) == 1 && whole;
}

static void* echo(void* unused) {
  for (char byte; read(pair[1], &byte, 1) == 1 && write(pair[1], &byte, 1) == 1;) continue;
  return unused;
}

static int drain_once(void) { return tcdrain(terminal) == 0; }

static int random_once(void) { return getrandom(large, kLarge, 0) == kLarge; }

static int receive_once(void) { return recv(pair[0], large, kLarge, MSG_WAITALL) == kLarge; }

// With room for control data, a receive that is cut cannot be finished.
static int receive_with_control(void) {
  char control[64];
  struct msghdr header = {.msg_iov = &(struct iovec){large, kLarge},
                          .msg_iovlen = 1,
                          .msg_control = control,
                          .msg_controllen = sizeof control};
  return recvmsg(pair[0], &header, MSG_WAITALL) == kLarge;
}

static void* stream(void* unused) {
  static const char block[1 << 16];
  while (write(pair[1], block, sizeof block) > 0) continue;
  return unused;
}

static int wait_for_ever(void) {
  struct epoll_event event;
  return epoll_wait(poller, &event, 1, -1) == 1;
}

static void* repeat(void* once) {
  for (;;) {
    if (!((int (*)(void))once)()) __atomic_add_fetch(&faults, 1, __ATOMIC_SEQ_CST);
    __atomic_add_fetch(&calls, 1, __ATOMIC_SEQ_CST);
  }
  return NULL;
}

int main(int argc, char** argv) {
  (void)argc;
  socketpair(AF_UNIX, SOCK_STREAM, 0, pair);
  poller = epoll_create1(0);
  epoll_ctl(poller, EPOLL_CTL_ADD, pair[0], &(struct epoll_event){.events = EPOLLIN});
  pthread_t caller, partner;
  const int ignored = strcmp(argv[1], "ignored") == 0;
  if (strcmp(argv[1], "epoll") == 0) {
    pthread_create(&partner, NULL, echo, NULL);
    pthread_create(&caller, NULL, repeat, (void*)poll_once);
  } else if (strcmp(argv[1], "tcdrain") == 0) {
    terminal = posix_openpt(O_RDWR | O_NOCTTY);
    pthread_create(&caller, NULL, repeat, (void*)drain_once);
  } else if (strcmp(argv[1], "waitall") == 0 || strcmp(argv[1], "control") == 0) {
    pthread_create(&partner, NULL, stream, NULL);
    pthread_create(&caller, NULL, repeat,
                   (void*)(*argv[1] == 'w' ? receive_once : receive_with_control));
  } else {
    pthread_create(&caller, NULL, repeat, (void*)(ignored ? wait_for_ever : random_once));
  }
  ready();
  while (await_line()) {
    if (ignored) pthread_kill(caller, SIGWINCH);
    say("%ld %ld", __atomic_load_n(&calls, __ATOMIC_SEQ_CST),
        __atomic_load_n(&faults, __ATOMIC_SEQ_CST));
  }
  return 0;
}
