#include "waits/socket_table.h"

#include <arpa/inet.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/un.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <set>
#include <tuple>

#include "core/text.h"

namespace stacksnap {
namespace {

// "0100007F:1F90": each word of the address is printed as a number.
std::optional<InetAddress> parse_endpoint(std::string_view text) {
  const std::string_view host = take_until(text, ':');
  const auto port = parse_number<uint16_t>(text, 16);
  if (!port || (host.size() != 8 && host.size() != 32)) return std::nullopt;
  InetAddress end{.port = *port, .v6 = host.size() == 32};
  for (size_t i = 0; i < host.size() / 8; ++i) {
    const auto word = parse_number<uint32_t>(host.substr(8 * i, 8), 16);
    if (!word) return std::nullopt;
    end.host[i] = *word;
  }
  return unmapped(end);
}

struct InetSocket {
  InetAddress local;
  InetAddress peer;
  int state = 0;
  uint64_t inode = 0;  // 0 if no process has it
  bool has_unsent = false;
  bool has_unread = false;
};

std::optional<InetSocket> parse_inet_socket(std::string_view line) {
  std::array<std::string_view, 10> fields;
  for (std::string_view& field : fields) field = take_word(line);
  const auto local = parse_endpoint(fields[1]);
  const auto peer = parse_endpoint(fields[2]);
  if (!local || !peer) return std::nullopt;
  return InetSocket{*local,
                    *peer,
                    parse_number<int>(fields[3], 16).value_or(0),
                    parse_number<uint64_t>(fields[9]).value_or(0),
                    !fields[4].starts_with("00000000"),
                    !fields[4].ends_with("00000000")};
}

}  // namespace

SocketTable parse_inet_table(std::string_view protocol, std::string_view text, PassingPorts ports) {
  std::vector<InetSocket> sockets;
  std::map<InetAddress, uint64_t> listeners;
  std::map<std::pair<InetAddress, InetAddress>, InetSocket> connected;
  while (!text.empty()) {
    const auto socket = parse_inet_socket(take_until(text, '\n'));
    if (!socket || socket->state == TCP_TIME_WAIT) continue;
    if (socket->inode != 0) sockets.push_back(*socket);
    if (socket->state == TCP_LISTEN) listeners[socket->local] = socket->inode;
    if (protocol == "tcp") connected[{socket->local, socket->peer}] = *socket;
  }
  const auto listener_at = [&](const InetAddress& end) -> uint64_t {
    for (const InetAddress& bound :
         {end, InetAddress{end.port, false}, InetAddress{end.port, true}}) {
      if (const auto found = listeners.find(bound); found != listeners.end()) return found->second;
    }
    return 0;
  };

  const auto passing = [&](unsigned port) { return ports.first <= port && port <= ports.last; };
  const auto accepted = [&](const InetSocket& socket) {
    // The ports tell where the listener has been closed since.
    return listener_at(socket.local) != 0 ||
           (!passing(socket.local.port) && passing(socket.peer.port));
  };
  const std::string prefix = std::string(protocol) + ' ';
  SocketTable table;
  for (const InetSocket& socket : sockets) {
    const std::string local = text_of(socket.local);
    Description& entry = table[socket.inode];
    if (socket.peer.port == 0 && socket.state != TCP_LISTEN && passing(socket.local.port)) {
      entry = {
          .on = std::string(protocol), .particular = "at " + local, .endpoint = Endpoint::Outgoing};
    } else if (socket.peer.port == 0) {
      entry = {.on = prefix + local + " (listening)", .endpoint = Endpoint::Listener};
    } else if (accepted(socket)) {
      entry = {.on = prefix + local + " (accepted)",
               .particular = "from " + text_of(socket.peer),
               .endpoint = Endpoint::Accepted};
    } else {
      entry = {.on = prefix + text_of(socket.peer),
               .particular = "from " + local,
               .endpoint = Endpoint::Outgoing};
    }
    const auto found = connected.find({socket.peer, socket.local});
    if (found == connected.end()) continue;
    const InetSocket& other = found->second;
    const bool unaccepted = other.inode == 0 && other.state == TCP_ESTABLISHED;
    entry.peer_inode = unaccepted ? listener_at(other.local) : other.inode;
    entry.in_flight =
        (other.has_unsent && !socket.has_unread) || (socket.has_unsent && !other.has_unread);
  }
  return table;
}

std::vector<UnixSocket> parse_unix_sockets(std::string_view text) {
  constexpr unsigned kAcceptsConnections = 0x10000;
  std::vector<UnixSocket> sockets;
  while (!text.empty()) {
    std::string_view line = take_until(text, '\n');
    std::array<std::string_view, 7> fields;
    for (std::string_view& field : fields) field = take_word(line);
    const auto inode = parse_number<uint64_t>(fields[6]);
    if (!inode) continue;
    sockets.push_back({.inode = *inode,
                       .name = std::string(trim(line)),
                       .listening = parse_number<unsigned>(fields[3], 16) == kAcceptsConnections,
                       .datagram = parse_number<int>(fields[4], 16) == SOCK_DGRAM});
  }
  return sockets;
}

SocketTable make_unix_table(std::span<const UnixSocket> sockets) {
  std::unordered_map<uint64_t, std::string_view> names;
  std::unordered_map<uint64_t, uint64_t> queued_at;
  std::set<std::string_view> listeners;
  for (const UnixSocket& socket : sockets) {
    // A connection that is yet to be accepted has no inode, as an unknown peer has none.
    if (socket.inode != 0) names[socket.inode] = socket.name;
    if (socket.listening) listeners.insert(socket.name);
    for (const uint64_t client : socket.unaccepted) queued_at[client] = socket.inode;
  }

  SocketTable table;
  for (const UnixSocket& socket : sockets) {
    const uint64_t peer_inode = socket.peer != 0 ? socket.peer : queued_at[socket.inode];
    const std::string peer(names[peer_inode]);
    Description& entry = table[socket.inode];
    // An accepted socket has its listener's name.
    if (!peer.empty() && !listeners.contains(socket.name)) {
      entry = {.on = "unix " + peer, .endpoint = Endpoint::Outgoing};
    } else if (socket.name.empty()) {
      entry = {"unix"};
    } else {
      const bool listens = socket.listening || socket.datagram;
      entry = {.on = "unix " + socket.name + (listens ? " (listening)" : " (accepted)"),
               .endpoint = listens ? Endpoint::Listener : Endpoint::Accepted};
    }
    // Anybody may send to one that takes datagrams under a name.
    if (!socket.datagram || socket.name.empty()) entry.peer_inode = peer_inode;
  }
  return table;
}

std::optional<std::string> socket_address_text(std::span<const uint8_t> address) {
  union {
    sockaddr_un local;
    sockaddr_in v4;
    sockaddr_in6 v6;
  } any{};
  constexpr size_t kPathAt = offsetof(sockaddr_un, sun_path);
  const size_t size = std::min(address.size(), sizeof any.local);
  if (size <= kPathAt) return std::nullopt;
  std::memcpy(&any, address.data(), size);
  switch (any.local.sun_family) {
    case AF_UNIX:
      return unix_socket_name({any.local.sun_path, size - kPathAt});
    case AF_INET:
      return text_of({ntohs(any.v4.sin_port), false, {any.v4.sin_addr.s_addr}});
    case AF_INET6: {
      InetAddress end{.port = ntohs(any.v6.sin6_port), .v6 = true};
      std::memcpy(end.host.data(), &any.v6.sin6_addr, sizeof end.host);
      return text_of(unmapped(end));
    }
    default:
      return std::nullopt;
  }
}

}  // namespace stacksnap
