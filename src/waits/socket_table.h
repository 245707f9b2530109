// The kernel's lists of sockets, turned into what to call each one.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>

#include "core/wait.h"
#include "os/sock_diag.h"

namespace stacksnap {

// What a descriptor leads to.
struct Description {
  std::string on;           // as in Wait: the same for equal things
  std::string particular;   // what tells this one from its equals, such as a client's port
  bool unsettled = false;   // a later look may tell more
  uint64_t peer_inode = 0;  // of the other end if that is on this machine, or else of its listener
  bool in_flight = false;   // bytes are on their way, so that one end or the other will soon wake
  Endpoint endpoint = Endpoint::Pipe;
};

// By inode.
using SocketTable = std::unordered_map<uint64_t, Description>;

// The ports that the kernel hands to clients.
struct PassingPorts {
  unsigned first = 32768;
  unsigned last = 60999;
};

// `text` is /proc/net/tcp or udp, and its twin for IPv6. `protocol` is "tcp" or "udp".
SocketTable parse_inet_table(std::string_view protocol, std::string_view text, PassingPorts ports);

// /proc/net/unix, which shows no peers.
std::vector<UnixSocket> parse_unix_sockets(std::string_view text);
SocketTable make_unix_table(std::span<const UnixSocket> sockets);

// A sockaddr, as in "10.0.0.7:5432", "[::1]:80" or "/run/app.sock".
std::optional<std::string> socket_address_text(std::span<const uint8_t> address);

}  // namespace stacksnap
