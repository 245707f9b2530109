// canary KIND COUNT: raises a handled signal every millisecond, beside COUNT of something that is
// slow to look at. It answers a line with the signals raised, and the longest that one took in µs.
#include <arpa/inet.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "target.h"

enum { PER_CHILD = 10000 };
static char lock_path[64];

static void start(void* (*function)(void*), long argument) {
  pthread_t thread;
  if (pthread_create(&thread, NULL, function, (void*)argument) != 0) _exit(3);
}

// Returns once a child has done `work`, after which it sleeps for ever.
static void in_child(void (*work)(long), long argument) {
  int done[2];
  char byte = 0;
  if (pipe(done) != 0) _exit(3);
  if (fork() == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    allow_tracing();
    if (work != NULL) work(argument);
    close(done[1]);
    for (;;) pause();
  }
  close(done[1]);
  if (read(done[0], &byte, 1) != 0) _exit(3);
  close(done[0]);
}

static void connect_pair(int listener, int ends[2]) {
  struct sockaddr_in address;
  getsockname(listener, (struct sockaddr*)&address, &(socklen_t){sizeof address});
  ends[0] = socket(AF_INET, SOCK_STREAM, 0);
  setsockopt(ends[0], SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
  if (connect(ends[0], (struct sockaddr*)&address, sizeof address) != 0) _exit(4);
  ends[1] = accept(listener, NULL, NULL);
}

static int new_listener(void) {
  const int listener = socket(AF_INET, SOCK_STREAM, 0);
  struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  if (bind(listener, (struct sockaddr*)&address, sizeof address) != 0) _exit(4);
  listen(listener, 8);
  return listener;
}

static void open_sockets(long count) {
  int ends[2];
  for (int listener = new_listener(); count > 0; count -= 2) connect_pair(listener, ends);
}

// Each new socket is in no table that was read before.
static void* reconnect(void* unused) {
  for (int listener = new_listener();;) {
    int ends[2];
    connect_pair(listener, ends);
    poll(&(struct pollfd){ends[0], POLLIN, 0}, 1, 50);
    close(ends[0]);
    close(ends[1]);
  }
  return unused;
}

static void take_locks(long count) {
  for (int file = -1; count > 0; --count) {
    if (file < 0 || count % 100 == 0) file = memfd_create("locked", 0);
    fcntl(file, F_SETLK, &(struct flock){.l_type = F_WRLCK, .l_start = 2 * count, .l_len = 1});
  }
  fcntl(open(lock_path, O_RDWR), F_SETLK, &(struct flock){.l_type = F_WRLCK});
}

static void open_descriptors(long count) {
  while (count-- > 0 && dup(STDIN_FILENO) >= 0) continue;
}

// Its taker exits, so only a search of descriptors finds who has it.
static void inherit_lock(long unused) {
  const int file = open(lock_path, O_RDWR);
  if (fork() == 0) _exit(flock(file, LOCK_EX) + (int)unused);
  wait(NULL);
}

static void* await_file_lock(void* whole) {
  const int file = open(lock_path, O_RDWR);
  if (whole != NULL) flock(file, LOCK_EX);
  if (whole == NULL) fcntl(file, F_SETLKW, &(struct flock){.l_type = F_WRLCK});
  return NULL;
}

static pthread_mutex_t mutexes[2000];
static pthread_barrier_t all_hold_one;

static void* deadlock(void* index) {
  pthread_mutex_lock(&mutexes[(long)index]);
  pthread_barrier_wait(&all_hold_one);
  pthread_mutex_lock(&mutexes[(long)index ^ 1]);
  return NULL;
}

static void set_up(const char* kind, long count) {
  snprintf(lock_path, sizeof lock_path, "/proc/%d/fd/%d", getpid(), memfd_create("lock", 0));
#define IS(text) (strcmp(kind, text) == 0)
  for (long made = 0; made < count; made += PER_CHILD) {
    const long share = count - made < PER_CHILD ? count - made : PER_CHILD;
    if (IS("sockets")) in_child(open_sockets, share);
    if (IS("descriptors")) in_child(open_descriptors, share);
  }
  if (IS("sockets")) start(reconnect, 0);
  if (IS("descriptors")) in_child(inherit_lock, 0);
  if (IS("locks")) in_child(take_locks, count);
  if (IS("descriptors") || IS("locks")) start(await_file_lock, IS("descriptors"));
  if (IS("deadlocks")) pthread_barrier_init(&all_hold_one, NULL, 2 * count);
  for (long i = 0; i < 2 * count && IS("deadlocks"); ++i) start(deadlock, i);
  for (long i = 0; i < count && IS("children"); ++i) in_child(NULL, 0);
  const int self = open("/proc/self/exe", O_RDONLY);
  for (long i = 0; i < count && IS("mappings"); ++i) {
    if (mmap(NULL, 4096, PROT_READ, MAP_PRIVATE, self, 0) == MAP_FAILED) _exit(5);
  }
}

static void handle(int signal) { (void)signal; }
static long raised, longest_ns;

FRAME static void sing(void) {
  const int64_t before = now_ns();
  raise(SIGUSR1);
  const int64_t took = now_ns() - before;
  if (took > longest_ns) longest_ns = took;
  ++raised;
  if (poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, 1) != 1) return;
  if (!await_line()) _exit(0);
  say("%ld %ld", raised, longest_ns / 1000);
  longest_ns = 0;
}

// Further arguments are plug-ins, which it loads by turns, and sings from.
FRAME static void sing_in_first(void (*enter)(void (*)(void))) {
  enter(sing);
  KEEP_FRAME();
}
FRAME static void sing_in_second(void (*enter)(void (*)(void))) {
  enter(sing);
  KEEP_FRAME();
}

int main(int argc, char** argv) {
  if (argc < 3) return 2;
  struct rlimit files;
  getrlimit(RLIMIT_NOFILE, &files);
  setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
  set_up(argv[1], atol(argv[2]));
  signal(SIGUSR1, handle);
  ready();
  while (argc < 5) sing();
  for (int turn = 0;; turn = !turn) {
    void* plugin = dlopen(argv[3 + turn], RTLD_NOW);
    for (int i = 0; i < 100; ++i) (turn ? sing_in_second : sing_in_first)(dlsym(plugin, "enter"));
    dlclose(plugin);
  }
}
