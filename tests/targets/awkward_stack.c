// Stays at the end of one awkward stack, running or asleep:  awkward_stack SHAPE run|sleep
// Whatever the shape, the chain holds outer, and ends in stay.
#include <alloca.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <ucontext.h>

#include "target.h"

static const char* shape;
static int running;
static volatile int for_ever = 1;
static volatile int some = 1000;

static int is(const char* name) { return strcmp(shape, name) == 0; }

FRAME void stay(void) {
  ready();
  while (for_ever) {
    if (is("vdso")) {
      while (for_ever) now_ns();
    } else if (running) {
      burn(1 << 30);
    } else if (is("leaf")) {
      syscall(SYS_ppoll, NULL, 0, NULL, NULL, 0);
    } else if (!is("vfork") || vfork() == 0) {
      if (!await_line()) _exit(0);
    }
  }
}

FRAME void grows(void) {
  char* room = alloca(some);
  memset(room, 0, some);
  stay();
  __asm__ volatile("" : : "r"(room) : "memory");
}

// Both aligned and growing, gcc's frame takes a DWARF expression to describe.
FRAME void realigned(void) {
  _Alignas(64) char aligned[64];
  char* room = alloca(some);
  __asm__ volatile("" : : "r"(aligned), "r"(room) : "memory");
  stay();
  KEEP_FRAME();
}

FRAME __attribute__((noreturn)) void never_returns(void) {
  stay();
  abort();
}

// Its call is its last instruction, so the return address is in the next function.
FRAME void ends_in_call(void) { never_returns(); }

FRAME void recurse(int depth) {
  depth > 1 ? recurse(depth - 1) : stay();
  KEEP_FRAME();
}

FRAME void handler(int number) {
  (void)number;
  stay();
  KEEP_FRAME();
}

FRAME void overflow(void) {
  volatile char room[1000];
  room[0] = 0;
  if (for_ever) overflow();
  room[1] = room[0];
}

FRAME void interrupted(int flags) {
  static char other_stack[1 << 16];
  const stack_t stack = {.ss_sp = other_stack, .ss_size = sizeof other_stack};
  const struct sigaction action = {.sa_handler = handler, .sa_flags = flags};
  sigaltstack(&stack, NULL);
  sigaction(SIGUSR1, &action, NULL);
  sigaction(SIGSEGV, &action, NULL);
  if (is("overflow") || is("guarded")) overflow();
  raise(SIGUSR1);
  KEEP_FRAME();
}

FRAME void* return_address(void) { return __builtin_return_address(0); }

// The return address lies above the saved frame pointer.
FRAME void smashed(void) {
  void* volatile* record = __builtin_frame_address(0);
  if (is("null")) record[1] = NULL;
  if (is("junk")) record[1] = (void*)0x4141414141414141;
  if (is("data")) record[1] = (void*)&shape;
  if (is("function")) record[1] = (char*)recurse + 4;
  if (is("loop")) record[0] = (void*)record, record[1] = return_address();
  stay();
  KEEP_FRAME();
}

// The kernel's list of robust locks lies in this frame, not above the stack.
FRAME void has_own_list(void) {
  void* head[3] = {head, (void*)-32};
  syscall(SYS_set_robust_list, head, sizeof head);
  stay();
  KEEP_FRAME();
}

#ifdef __x86_64__
// As the locks of glibc 2.17 did: it jumps to a stub, whose table computes the way back from pc.
void by_stub(void (*callee)(void));
__asm__(
    ".text; .type by_stub,@function; by_stub: .cfi_startproc; push %rax; .cfi_def_cfa_offset 16;"
    "jmp stub; nop; pop %rax; .cfi_def_cfa_offset 8; ret; .cfi_endproc; .size by_stub,.-by_stub;"
    ".type stub,@function; stub: .cfi_startproc; .cfi_def_cfa_offset 0;"
    "sub $16,%rsp; .cfi_def_cfa_offset 16; .cfi_escape 0x16,16,2,0x80,0x77;"
    "call *%rdi; ud2; .cfi_endproc; .size stub,.-stub");

// As stack-growing libraries do: it calls on another stack, and its table leads back by fp.
void call_on(void (*callee)(void), void* top);
__asm__(
    ".text; .type call_on,@function; call_on: .cfi_startproc; push %rbp; .cfi_def_cfa_offset 16;"
    ".cfi_offset rbp,-16; mov %rsp,%rbp; .cfi_def_cfa_register rbp; mov %rsi,%rsp; call *%rdi;"
    "leave; .cfi_def_cfa rsp,8; ret; .cfi_endproc; .size call_on,.-call_on");

static int hops_left;

FRAME void hops(void) {
  const size_t size = 256 << 10;
  // Pointers into the first stack that are not the way back.
  char** volatile decoys[] = {environ + 64, environ + 32, environ};
  (void)decoys;
  if (hops_left-- == 0) stay();
  call_on(hops, (char*)malloc(size) + size);
  KEEP_FRAME();
}

FRAME void from_stub(void) {
  stay();
  KEEP_FRAME();
}
#endif

FRAME void outer(void) {
#ifdef __x86_64__
  if (sscanf(shape, "hops%d", &hops_left) == 1) hops();
  if (is("stub")) by_stub(from_stub);
#endif
  if (is("robust")) has_own_list();
  if (is("alloca")) grows();
  if (is("realigned")) realigned();
  if (is("deep")) recurse(20000);
  if (is("signal")) interrupted(0);
  if (is("altstack") || is("overflow") || is("guarded")) interrupted(SA_ONSTACK);
  if (is("null") || is("junk") || is("data") || is("function") || is("loop")) smashed();
  if (is("noreturn")) ends_in_call();
  stay();
  KEEP_FRAME();
}

FRAME void* thread_entry(void* unused) {
  outer();
  return unused;
}

// As glibc 2.42 makes them: where the kernel can, the guard page is part of the stack's mapping.
static void give_guarded_stack(pthread_attr_t* attributes) {
  enum { kSize = 256 << 10, kGuardInstall = 102 };
  const size_t page = sysconf(_SC_PAGESIZE);
  char* stack = mmap(NULL, kSize, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (madvise(stack, page, kGuardInstall) != 0) mprotect(stack, page, PROT_NONE);
  pthread_attr_setstack(attributes, stack, kSize);
}

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  shape = argv[1];
  running = strcmp(argv[2], "run") == 0;
  if (is("thread") || is("robust") || is("guarded")) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    if (is("guarded")) give_guarded_stack(&attributes);
    pthread_t thread;
    pthread_create(&thread, &attributes, thread_entry, NULL);
    pthread_join(thread, NULL);
  }
#ifdef __GLIBC__
  if (is("fiber")) {
    ucontext_t fiber;
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = malloc(1 << 16), .ss_size = 1 << 16};
    fiber.uc_link = NULL;
    makecontext(&fiber, outer, 0);
    setcontext(&fiber);
  }
#endif
  outer();
  return for_ever;
}
