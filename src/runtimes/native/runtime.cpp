// C and C++: what their libraries' functions mean, and the one table of hints from names.
#include "runtimes/table.h"

namespace stacksnap {
namespace {

using enum Meaning;
using enum Role;

constexpr NameRule kNativeRules[] = {
    {"*", "_start clone clone3 start_thread thread_start execute_native_thread_routine", None,
     ThreadStart},
    // A thread's own function may have been inlined into this.
    {"*", "std::thread::_State_impl<*", None, ThreadStart},
    {"*",
     "*lll_lock_wait* *pthread_mutex_lock* *pthread_mutex_timedlock *pthread_rwlock_*lock* "
     "*pthread_once* __cxa_guard_acquire __lock __lockfile",
     Lock, Library},
    {"*", "*pthread_cond_*wait*", Condition},
    {"*", "__restore_rt __kernel_rt_sigreturn", Signal, Library},
    {"libc*", "getaddrinfo gethostbyname* getnameinfo", Reply},
    {"*", "std::future<* std::shared_future<* std::__future_base::* std::__atomic_futex_*", Future},
    {"*", "std::* __gnu_cxx::* __gthread*", None, Library},
    {"libstdc++* libc++* libgcc_s* ld-linux* [vdso]", "*", None, Library},
    // For a static program, where no module shows the C library.
    {"*",
     "__libc_* __clone* __futex_* __pthread_* ___pthread_* pthread_* __lll_* __GI_* __syscall_* "
     "__internal_syscall*",
     None, Library},

    // Hints. A name that ends in the verb says what the function does. One that only has the word,
    // as lock_free_pop does, says nothing.
    {"*",
     "lock *_lock *::lock *Lock *_rdlock *_wrlock lock_wait *_lock_wait *LockAcquire "
     "*LockAcquireExtended *LockSlow *lock_slow",
     ProbablyLock},
};

}  // namespace

const Runtime kNative{.id = "c", .title = "C", .rules = kNativeRules};

}  // namespace stacksnap
