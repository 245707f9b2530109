// One thread in each call that a stop would disturb. At the test's word it completes the calls that
// wait for it, and says how each ended. Two more threads time out again and again.
#include <errno.h>
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/sem.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <termios.h>

#include "target.h"

enum { kLarge = 1 << 20, kHour = 3600 };

static char large[kLarge];
static int release[2], timed[2], halves[2], full[2], semaphore;
static int timeouts[2];

static int in_epoll_wait(void) {
  const int poller = epoll_create1(0);
  struct epoll_event event = {.events = EPOLLIN};
  epoll_ctl(poller, EPOLL_CTL_ADD, release[0], &event);
  return epoll_wait(poller, &event, 1, kHour * 1000) == 1;
}

static int in_sigtimedwait(void) {
  sigset_t one;
  sigemptyset(&one);
  sigaddset(&one, SIGUSR1);
  return sigtimedwait(&one, NULL, &(struct timespec){kHour, 0}) == SIGUSR1;
}

static int in_semop(void) { return semop(semaphore, &(struct sembuf){0, -1, 0}, 1) == 0; }

static int in_io_getevents(void) {
  aio_context_t context = 0;
  struct iocb request = {.aio_lio_opcode = IOCB_CMD_POLL, .aio_buf = POLLIN};
  request.aio_fildes = release[0];
  struct iocb* requests = &request;
  struct io_event event;
  if (syscall(SYS_io_setup, 1, &context) != 0) return errno == ENOSYS;
  syscall(SYS_io_submit, context, 1, &requests);
  return syscall(SYS_io_getevents, context, 1, 1, &event, NULL) == 1;
}

static int in_timed_recv(void) {
  char byte;
  setsockopt(timed[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){kHour, 0},
             sizeof(struct timeval));
  return recv(timed[0], &byte, 1, 0) == 1;
}

static int in_waitall(void) {
  char both[2];
  return write(halves[1], "a", 1) == 1 && recv(halves[0], both, 2, MSG_WAITALL) == 2;
}

static int in_large_write(void) { return write(full[1], large, kLarge) == kLarge; }

static int in_select(void) {
  fd_set readable;
  FD_ZERO(&readable);
  FD_SET(release[0], &readable);
  return select(release[0] + 1, &readable, NULL, NULL, &(struct timeval){kHour, 0}) == 1;
}

static struct {
  const char* name;
  int (*wait)(void);
  pthread_t thread;
} waits[] = {{"epoll_wait", in_epoll_wait, 0},
             {"sigtimedwait", in_sigtimedwait, 0},
             {"semop", in_semop, 0},
             {"io_getevents", in_io_getevents, 0},
             {"timed_recv", in_timed_recv, 0},
             {"waitall", in_waitall, 0},
             {"large_write", in_large_write, 0},
             {"select", in_select, 0}};
enum { kWaits = sizeof waits / sizeof *waits };

static void* run_wait(void* index) { return waits[(long)index].wait() ? "ok" : "disturbed"; }

// If each round restarted these timeouts, they would never expire.
static void* time_out(void* index) {
  const int poller = epoll_create1(0);
  const int terminal = posix_openpt(O_RDWR | O_NOCTTY);
  unlockpt(terminal);
  const int line = open(ptsname(terminal), O_RDWR | O_NOCTTY);
  struct termios modes = {.c_cc = {[VTIME] = 1}};
  tcsetattr(line, TCSANOW, &modes);
  for (;;) {
    struct epoll_event event;
    if ((index ? read(line, &event, 1) : epoll_wait(poller, &event, 1, 100)) != 0) exit(1);
    __atomic_add_fetch(&timeouts[(long)index], 1, __ATOMIC_SEQ_CST);
  }
}

static void await_two_timeouts(void) {
  for (int i = 0; i < 2; ++i) {
    const int goal = __atomic_load_n(&timeouts[i], __ATOMIC_SEQ_CST) + 2;
    while (__atomic_load_n(&timeouts[i], __ATOMIC_SEQ_CST) < goal) poll(NULL, 0, 10);
  }
}

int main(void) {
  sigset_t one;
  sigemptyset(&one);
  sigaddset(&one, SIGUSR1);
  pthread_sigmask(SIG_BLOCK, &one, NULL);
  if (pipe(release) != 0 || pipe(full) != 0) return 1;
  socketpair(AF_UNIX, SOCK_STREAM, 0, timed);
  socketpair(AF_UNIX, SOCK_STREAM, 0, halves);
  semaphore = semget(IPC_PRIVATE, 1, 0600);
  for (long i = 0; i < kWaits; ++i) pthread_create(&waits[i].thread, NULL, run_wait, (void*)i);
  pthread_t timer;
  for (long i = 0; i < 2; ++i) pthread_create(&timer, NULL, time_out, (void*)i);
  ready();

  await_line();
  await_two_timeouts();
  if (write(release[1], "x", 1) + write(timed[1], "x", 1) + write(halves[1], "b", 1) != 3) return 1;
  pthread_kill(waits[1].thread, SIGUSR1);
  semop(semaphore, &(struct sembuf){0, 1, 0}, 1);
  // All at once: a write that is under way, and finds the pipe full again, is a stated limit.
  if (fcntl(full[0], F_SETPIPE_SZ, kLarge) < kLarge) return 1;
  for (int i = 0; i < kWaits; ++i) {
    void* result = NULL;
    pthread_join(waits[i].thread, &result);
    say("%s %s", waits[i].name, (char*)result);
  }
  semctl(semaphore, 0, IPC_RMID);
  return 0;
}
