// transfers CALL FD [SOURCE]: for each line, makes one large blocking call on FD and never retries.
// It answers with the result, whether its registers and stack came back whole, and a checksum of
// what it received. SIGUSR1 has a handler.
#include <errno.h>
#include <linux/aio_abi.h>
#include <linux/io_uring.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "target.h"

enum { SIZE = 3000000, MESSAGES = 4 };
static unsigned char data[SIZE];
static int intact;

// The C library would hide a changed register, which inlined calls rely on.
FRAME static long call(long number, long a, long b, long c, long d) {
#ifdef __x86_64__
  long result = number, a1 = a, b1 = b, c1 = c;
  register long d1 __asm__("r10") = d, e1 __asm__("r8") = 0, f1 __asm__("r9") = 0;
  __asm__ volatile("syscall"
                   : "+a"(result), "+D"(a1), "+S"(b1), "+d"(c1), "+r"(d1), "+r"(e1), "+r"(f1)
                   :
                   : "rcx", "r11", "memory");
#else
  const long a1 = a;
  register long x8 __asm__("x8") = number, result __asm__("x0") = a, b1 __asm__("x1") = b;
  register long c1 __asm__("x2") = c, d1 __asm__("x3") = d, e1 __asm__("x4") = 0;
  register long f1 __asm__("x5") = 0;
  __asm__ volatile("svc 0"
                   : "+r"(result), "+r"(b1), "+r"(c1), "+r"(d1), "+r"(e1), "+r"(f1)
                   : "r"(x8)
                   : "memory");
#endif
  intact = a1 == a && b1 == b && c1 == c && d1 == d && e1 == 0 && f1 == 0;
  return result;
}

// Submits a read of FD and waits for it. Returns how many completions there then are.
static long submit_and_wait(int fd) {
  struct io_uring_params params = {0};
  const int ring = (int)syscall(SYS_io_uring_setup, 1, &params);
  if (ring < 0) return -errno;
  char* queues = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQ_RING);
  struct io_uring_sqe* entry =
      mmap(NULL, sizeof *entry, PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQES);
  *entry = (struct io_uring_sqe){.opcode = IORING_OP_READ, .fd = fd, .addr = (long)data, .len = 1};
  *(volatile unsigned*)(queues + params.sq_off.tail) = 1;
  if (call(SYS_io_uring_enter, ring, 1, 1, IORING_ENTER_GETEVENTS) != 1) return -EIO;
  return *(volatile unsigned*)(queues + params.cq_off.tail);
}

// Waits for two events: that FD can be written to, which it can, and that it can be read.
static long await_two_events(int fd) {
  aio_context_t context = 0;
  struct iocb polls[] = {{.aio_lio_opcode = IOCB_CMD_POLL, .aio_fildes = fd, .aio_buf = POLLOUT},
                         {.aio_lio_opcode = IOCB_CMD_POLL, .aio_fildes = fd, .aio_buf = POLLIN}};
  struct iocb* both[] = {polls, polls + 1};
  struct io_event events[2];
  if (syscall(SYS_io_setup, 2, &context) != 0 || syscall(SYS_io_submit, context, 2, both) != 2) {
    return -errno;
  }
  const long result = call(SYS_io_getevents, (long)context, 2, 2, (long)events);
  return result == 2 && events[1].obj != (uintptr_t)both[1] ? -EIO : result;
}

FRAME static long transfer(const char* name, int fd, int source) {
  const struct iovec pieces[] = {
      {data, 1000}, {data, 0}, {data + 1000, 1999000}, {data + 2000000, SIZE - 2000000}};
  struct iovec vector[4];
  memcpy(vector, pieces, sizeof pieces);
  struct msghdr header = {.msg_iov = vector, .msg_iovlen = 4};
  char control[64];
  struct iovec bytes[MESSAGES];
  struct mmsghdr many[MESSAGES];
  for (int i = 0; i < MESSAGES; ++i) {
    bytes[i] = (struct iovec){data + i, 1};
    many[i] = (struct mmsghdr){{.msg_iov = bytes + i, .msg_iovlen = 1}};
  }
  off_t offset = 0;

  long result = 0;
#define IS(text) (strcmp(name, text) == 0)
  if (IS("write")) result = call(SYS_write, fd, (long)data, SIZE, 0);
  if (IS("writev")) result = call(SYS_writev, fd, (long)vector, 4, 0);
  if (IS("pwritev2")) result = call(SYS_pwritev2, fd, (long)vector, 4, -1);
  if (IS("sendto")) result = call(SYS_sendto, fd, (long)data, SIZE, 0);
  if (IS("sendmsg")) result = call(SYS_sendmsg, fd, (long)&header, 0, 0);
  if (IS("sendfile")) result = call(SYS_sendfile, fd, source, (long)&offset, SIZE);
  if (IS("recvfrom")) result = call(SYS_recvfrom, fd, (long)data, SIZE, MSG_WAITALL);
  if (IS("recvmsg+control")) {
    header.msg_control = control;
    header.msg_controllen = sizeof control;
  }
  if (IS("recvmsg") || IS("recvmsg+control")) {
    result = call(SYS_recvmsg, fd, (long)&header, MSG_WAITALL, 0);
  }
  if (IS("recvmmsg")) result = call(SYS_recvmmsg, fd, (long)many, MESSAGES, 0);
  if (IS("io_getevents")) result = await_two_events(fd);
  if (IS("io_uring_enter")) result = submit_and_wait(fd);
  intact = intact && memcmp(vector, pieces, sizeof pieces) == 0 && header.msg_iov == vector;
  return result;
}

static void handle(int signal) { (void)signal; }

int main(int argc, char** argv) {
  if (argc < 3) return 2;
  const int receives = strncmp(argv[1], "recv", 4) == 0;
  for (long i = 0; i < SIZE && !receives; ++i) data[i] = 'A' + (i + i / 251) % 53;
  sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handle}, NULL);
  ready();
  while (await_line()) {
    const long result = transfer(argv[1], atoi(argv[2]), argc > 3 ? atoi(argv[3]) : -1);
    uint32_t a = 1, b = 0;  // Adler-32
    for (long i = 0; i < result && receives; ++i) b = (b + (a = (a + data[i]) % 65521)) % 65521;
    say("%ld %d %u", result, intact, b << 16 | a);
  }
  return 0;
}
