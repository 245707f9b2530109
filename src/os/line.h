// A child of ours, and the socket on which we exchange numbers with it.
#pragma once

#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <optional>

#include "core/error.h"
#include "core/ids.h"
#include "os/fd.h"

namespace stacksnap {

class Line {
 public:
  // As fork(2). Each of the two processes then has its own end.
  Pid fork() {
    int ends[2] = {-1, -1};
    const bool paired = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0;
    Fd parents(ends[0]);
    Fd childs(ends[1]);
    const Pid child = paired ? ::fork() : -1;
    if (child < 0) {
      throw Error("cannot start a process: " + errno_text(errno) + "; see the limits of ulimit -a");
    }
    end_ = std::move(child == 0 ? childs : parents);
    return child;
  }

  void put(int value) const { send(end_.get(), &value, sizeof value, MSG_NOSIGNAL); }
  // Waits for a number. None if the other end is closed.
  std::optional<int> get() const {
    int value = 0;
    const bool whole = recv(end_.get(), &value, sizeof value, MSG_WAITALL) == sizeof value;
    return whole ? std::optional(value) : std::nullopt;
  }

  int descriptor() const { return end_.get(); }
  void close() { end_ = Fd(); }

 private:
  Fd end_;
};

}  // namespace stacksnap
