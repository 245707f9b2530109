// The Unix sockets of a network namespace, with their peers, which /proc does not show.
#pragma once

#include <algorithm>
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
inline std::string unix_socket_name(std::string_view path) {
  if (!path.starts_with('\0')) return std::string(path.substr(0, path.find('\0')));
  std::string name(path.substr(0, path.find_last_not_of('\0') + 1));
  std::replace(name.begin(), name.end(), '\0', '@');
  return name;
}

// Asks the kernel's sock_diag. None if that is not built in, or if the thread is in another
// network namespace and we are not root.
std::optional<std::vector<UnixSocket>> list_unix_sockets(Tid tid);

}  // namespace stacksnap
