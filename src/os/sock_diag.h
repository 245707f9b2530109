// The sockets of a network namespace, with what /proc does not show: peers, and times.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/ids.h"

namespace stacksnap {

struct InetAddress {
  unsigned port = 0;
  bool v6 = false;
  std::array<uint32_t, 4> host{};  // as it lies in memory; IPv4 has only the first word

  auto operator<=>(const InetAddress&) const = default;  // NOLINT(modernize-use-nullptr)
};

// An IPv6 socket shows an IPv4 peer as ::ffff:10.0.0.7, which is the same peer.
InetAddress unmapped(const InetAddress& address);
// "10.0.0.7:5432", "[::1]:80".
std::string text_of(const InetAddress& address);

struct TcpSocket {
  uint64_t inode = 0;  // 0 until it is accepted
  InetAddress local;
  InetAddress peer;
  int state = 0;
  uint32_t unread = 0;       // bytes; for a listener, the connections in its queue
  uint32_t unsent = 0;       // the same; for a listener, the room in its queue
  uint32_t messages_in = 0;  // segments with data
  uint32_t messages_out = 0;
  Duration received_ago{};
  Duration sent_ago{};
  Duration acknowledged_ago{};
  bool retransmitted = false;
};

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

// Each asks the kernel's sock_diag. None if that is not built in, or if the thread is in another
// network namespace and we are not root.
std::optional<std::vector<UnixSocket>> list_unix_sockets(Tid tid);
std::optional<std::vector<TcpSocket>> list_tcp_sockets(Tid tid);

}  // namespace stacksnap
