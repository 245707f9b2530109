// Which of a process's connections wait, and since when. It knows no protocol, only who spoke last.
#pragma once

#include <unordered_map>

#include "core/survey.h"
#include "os/sock_diag.h"
#include "waits/socket_table.h"

namespace stacksnap {

struct FoundConnection {
  Connections one;          // its count is 0 if only its client can tell whether it waits
  uint64_t peer_inode = 0;  // of the other end, or of its listener
};

using SocketOwners = std::unordered_map<uint64_t, Pid>;  // by inode
using FoundConnections = std::vector<std::pair<Pid, FoundConnection>>;

// Each takes the sockets of one network namespace. Where `owners` is not `whole`, an accepted
// connection that it lacks belongs to the owner of its listener.
void find_tcp_waits(std::span<const TcpSocket> sockets, const SocketOwners& owners, bool whole,
                    Duration now, FoundConnections& found);
void find_unix_waits(std::span<const UnixSocket> sockets, const SocketOwners& owners,
                     FoundConnections& found);

// Adds `more` to the group of its kind and address.
void add_connections(std::vector<Connections>& groups, const Connections& more);

}  // namespace stacksnap
