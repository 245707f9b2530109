#include "core/wait.h"

namespace stacksnap {

CallKind kind_of_call(std::string_view name) {
  constexpr std::pair<std::string_view, CallKind> kKinds[] = {
      {"futex*", CallKind::Futex},
      {"epoll_*wait* poll ppoll select pselect6 io_uring_enter io_getevents io_pgetevents",
       CallKind::Poll},
      {"read readv recv*", CallKind::Read},
      {"write writev send* vmsplice mq_timedsend msgsnd", CallKind::Write},
      {"connect", CallKind::Connect},
      {"accept accept4 pause rt_sigsuspend rt_sigtimedwait msgrcv mq_timedreceive",
       CallKind::Arrival},
      {"*nanosleep restart_syscall", CallKind::Sleep},
      {"vfork clone clone3", CallKind::Birth},
      {"page*fault", CallKind::Fault},
      {"freezer", CallKind::Frozen}};
  for (const auto& [names, kind] : kKinds) {
    if (matches_any(name, names)) return kind;
  }
  return CallKind::Other;
}

}  // namespace stacksnap
