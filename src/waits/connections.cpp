#include "waits/connections.h"

#include <netinet/tcp.h>

#include <map>

namespace stacksnap {
namespace {

using namespace std::chrono_literals;
using enum Connections::Kind;

// Anything younger is the ordinary traffic of a busy server.
constexpr Duration kYoungest = 200ms;
constexpr size_t kMostTimes = 64;

enum class LastWord { Ours, Theirs, Unknown };

// The times are in ticks, so a message and its answer often tie. Then the side that spoke last has
// its message acknowledged only later, by a timer. Failing that, the counts tell.
LastWord who_spoke_last(const TcpSocket& socket, bool accepted) {
  if (socket.messages_in == 0 || socket.messages_out == 0) {
    return socket.messages_in > 0    ? LastWord::Theirs
           : socket.messages_out > 0 ? LastWord::Ours
                                     : LastWord::Unknown;
  }
  if (socket.unread > 0 || socket.received_ago < socket.sent_ago) return LastWord::Theirs;
  if (socket.sent_ago < socket.received_ago || socket.acknowledged_ago + 20ms < socket.sent_ago) {
    return LastWord::Ours;
  }
  if (accepted && socket.messages_in > socket.messages_out) return LastWord::Theirs;
  return !accepted && socket.messages_out > socket.messages_in ? LastWord::Ours : LastWord::Unknown;
}

Pid owner_of(const SocketOwners& owners, uint64_t inode) {
  const auto owner = owners.find(inode);
  return owner != owners.end() ? owner->second : 0;
}

bool is_stream(uint32_t messages, uint32_t answers) { return messages > 4 * answers + 8; }

}  // namespace

void add_connections(std::vector<Connections>& groups, const Connections& more) {
  constexpr size_t kMostGroups = 64;
  const auto group = std::ranges::find_if(groups, [&](const Connections& known) {
    return known.kind == more.kind && known.on == more.on;
  });
  if (group == groups.end()) {
    if (groups.size() < kMostGroups) groups.push_back(more);
    return;
  }
  group->count += more.count;
  group->unread += more.unread;
  group->by_client += more.by_client;
  group->streams += more.streams;
  group->answered += more.answered;
  if (group->peer == 0) group->peer = more.peer;
  for (const Duration since : more.since) {
    group->since.insert(std::ranges::upper_bound(group->since, since), since);
  }
  group->since.resize(std::min(group->since.size(), kMostTimes));
}

void find_tcp_waits(std::span<const TcpSocket> sockets, const SocketOwners& owners, bool whole,
                    Duration now, FoundConnections& found) {
  std::unordered_map<unsigned, const TcpSocket*> listeners;  // by port
  std::unordered_multimap<unsigned, const TcpSocket*> by_ports;
  for (const TcpSocket& socket : sockets) {
    const TcpSocket*& listener =
        socket.state == TCP_LISTEN ? listeners[socket.local.port] : listeners[0];
    if (listener == nullptr || owners.contains(socket.inode)) listener = &socket;
    by_ports.emplace(socket.local.port << 16 | socket.peer.port, &socket);
  }
  const auto listener_at = [&](unsigned port) {
    return listeners.contains(port) ? listeners[port] : nullptr;
  };
  const auto other_end = [&](const TcpSocket& socket) -> const TcpSocket* {
    for (auto [at, end] = by_ports.equal_range(socket.peer.port << 16 | socket.local.port);
         at != end; ++at) {
      if (at->second->local == socket.peer && at->second->peer == socket.local) return at->second;
    }
    return nullptr;
  };

  std::map<std::tuple<Pid, const TcpSocket*>, Connections> served;  // they may be very many
  for (const TcpSocket& socket : sockets) {
    const TcpSocket* listener =
        socket.state != TCP_SYN_SENT ? listener_at(socket.local.port) : nullptr;
    Pid pid = owner_of(owners, socket.inode);
    if (pid == 0 && listener != nullptr && (!whole || socket.inode == 0))
      pid = owner_of(owners, listener->inode);
    if (pid == 0) continue;
    const auto on = [&] {
      return "tcp " + text_of(listener != nullptr ? listener->local : socket.peer);
    };
    const LastWord last = who_spoke_last(socket, listener != nullptr);
    const Duration age = last == LastWord::Ours ? socket.sent_ago : socket.received_ago;
    const TcpSocket* other = other_end(socket);

    if (socket.state == TCP_LISTEN) {
      if (socket.unread > 0) {
        found.push_back({pid,
                         {{.kind = Unaccepted,
                           .on = on(),
                           .count = socket.unread,
                           .queue_is_full = socket.unread > socket.unsent}}});
      }
    } else if (listener != nullptr && socket.inode == 0) {
      found.push_back(
          {pid, {{.kind = Unaccepted, .on = on(), .since = {now - socket.received_ago}}}});
    } else if (listener != nullptr) {
      Connections& group = served[{pid, listener}];
      if (group.on.empty()) group.on = on();
      group.answered += socket.messages_out > 0 && socket.sent_ago < 1s ? 1 : 0;
      if (age < kYoungest || last == LastWord::Ours) continue;
      if (last == LastWord::Theirs) {
        found.push_back({pid,
                         {{.kind = Request,
                           .on = group.on,
                           .count = 1,
                           .unread = socket.unread > 0 ? 1U : 0U,
                           .streams = is_stream(socket.messages_in, socket.messages_out) ? 1U : 0U,
                           .since = {now - age}}}});
      } else if (other != nullptr && socket.messages_in > 0) {
        found.push_back({pid, {{.kind = Request, .on = group.on}, other->inode}});
      }
    } else if (socket.state == TCP_SYN_SENT ? socket.retransmitted
                                            : last == LastWord::Ours && age >= kYoungest) {
      // A listener on every address counts only for a peer that is on this machine.
      const bool is_local = other != nullptr || socket.peer.host == socket.local.host;
      const TcpSocket* server = is_local ? listener_at(socket.peer.port) : nullptr;
      FoundConnection wait{{.kind = Connect,
                            .on = on(),
                            .count = 1,
                            .queue_is_full = server != nullptr && server->unread > server->unsent},
                           other != nullptr && other->inode != 0 ? other->inode
                           : server != nullptr                   ? server->inode
                                                                 : 0};
      if (socket.state != TCP_SYN_SENT) {
        wait.one.kind = Reply;
        wait.one.unread = socket.unsent > 0 || (other != nullptr && other->unread > 0) ? 1 : 0;
        wait.one.streams = is_stream(socket.messages_out, socket.messages_in) ? 1 : 0;
        wait.one.since = {now - age};
      }
      found.emplace_back(pid, std::move(wait));
    }
  }
  for (const auto& [key, group] : served) found.push_back({std::get<0>(key), {group}});
}

void find_unix_waits(std::span<const UnixSocket> sockets, const SocketOwners& owners,
                     FoundConnections& found) {
  for (const UnixSocket& socket : sockets) {
    const Pid pid = owner_of(owners, socket.inode);
    if (pid == 0 || socket.name.empty() || socket.datagram) continue;
    const std::string on = "unix " + clean_text(socket.name);
    if (!socket.listening) {
      found.push_back({pid, {{.kind = Request, .on = on}, socket.peer}});
    } else if (!socket.unaccepted.empty()) {
      found.push_back({pid,
                       {{.kind = Unaccepted,
                         .on = on,
                         .count = static_cast<uint32_t>(socket.unaccepted.size())}}});
    }
  }
}

}  // namespace stacksnap
