// What a target's descriptors lead to. None of them is ever opened or duplicated: a second
// reference to a pipe or a socket changes what closing it does.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "core/ids.h"
#include "waits/socket_table.h"

namespace stacksnap {

// "tcp", "udp", "unix", "netlink"...
std::string socket_protocol(Tid tid, int number);

class Descriptors {
 public:
  void begin_round();

  // None if it has been closed.
  std::optional<Description> describe(Tid tid, int number);

 private:
  struct Listing {
    SocketTable sockets;
    uint64_t round = 0;
    Time read_at;
    Duration took{};
  };

  Description describe_socket(Tid tid, int number, uint64_t inode);

  uint64_t round_ = 1;
  std::map<std::pair<std::string, std::string>, Listing> listings_;  // by namespace and protocol
};

}  // namespace stacksnap
