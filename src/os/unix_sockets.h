// The Unix sockets of a network namespace, with their peers, which /proc does not show.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/ids.h"

namespace stacksnap {

struct UnixSocket {
  uint64_t inode = 0;
  std::string name;  // empty if it has none; an abstract one starts with @
  bool listening = false;
  bool datagram = false;
  uint64_t peer = 0;
  std::vector<uint64_t> unaccepted;  // the clients in a listener's queue, which have no peer yet
};

// The name that the bytes of a sun_path stand for.
std::string unix_socket_name(std::string_view path);

// Asks the kernel's sock_diag. None if that is not built in, or if the thread is in another
// network namespace and we are not root.
std::optional<std::vector<UnixSocket>> list_unix_sockets(Tid tid);

}  // namespace stacksnap
