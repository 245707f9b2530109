#include "os/sock_diag.h"

#include <arpa/inet.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <sys/socket.h>

#include <algorithm>
#include <cstring>
#include <string_view>
#include <system_error>
#include <thread>

#include "os/fd.h"
#include "os/procfs.h"

namespace stacksnap {
namespace {

// A netlink socket answers for the namespace that it was made in.
Fd open_diag(Tid tid) {
  const auto open_here = [] {
    return Fd(socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG));
  };
  const std::string path = proc_path(tid, "ns/net");
  if (read_link(path) == read_link("/proc/thread-self/ns/net")) return open_here();
  Fd diag;
  try {
    // On a thread that ends there, since there may be no way back.
    std::thread([&] {
      if (setns(Fd::open(path).get(), CLONE_NEWNET) == 0) diag = open_here();
    }).join();
  } catch (const std::system_error&) {
    return {};
  }
  return diag;
}

template <typename Value>
Value front(std::string_view bytes) {
  Value value{};
  std::memcpy(&value, bytes.data(), std::min(bytes.size(), sizeof value));
  return value;
}

// Removes a netlink record of `length` bytes and its padding, and returns what follows its header.
std::string_view take_record(std::string_view& bytes, size_t length, size_t header) {
  length = std::max(length, header);
  const std::string_view body = bytes.substr(header, length - header);
  bytes.remove_prefix(std::min<size_t>(NLMSG_ALIGN(length), bytes.size()));
  return body;
}

UnixSocket parse_socket(std::string_view body) {
  const auto head = front<unix_diag_msg>(body);
  UnixSocket socket{.inode = head.udiag_ino,
                    .listening = head.udiag_state == TCP_LISTEN,
                    .datagram = head.udiag_type == SOCK_DGRAM};
  body.remove_prefix(std::min(sizeof head, body.size()));
  while (body.size() >= sizeof(nlattr)) {
    const auto attribute = front<nlattr>(body);
    const std::string_view value = take_record(body, attribute.nla_len, sizeof attribute);
    if (attribute.nla_type == UNIX_DIAG_NAME) {
      socket.name = unix_socket_name(value);
    } else if (attribute.nla_type == UNIX_DIAG_PEER) {
      socket.peer = front<uint32_t>(value);
    } else if (attribute.nla_type == UNIX_DIAG_ICONS) {
      for (size_t at = 0; at < value.size(); at += sizeof(uint32_t)) {
        socket.unaccepted.push_back(front<uint32_t>(value.substr(at)));
      }
    }
  }
  return socket;
}

TcpSocket parse_tcp_socket(std::string_view body) {
  // In the kernel's tcp_info, past the end of the C library's.
  constexpr size_t kDataSegmentsIn = 152, kDataSegmentsOut = 156;
  const auto head = front<inet_diag_msg>(body);
  const auto address = [&](const uint32_t* host, uint16_t port) {
    const bool v6 = head.idiag_family == AF_INET6;
    return unmapped(
        {ntohs(port), v6, {host[0], v6 ? host[1] : 0, v6 ? host[2] : 0, v6 ? host[3] : 0}});
  };
  TcpSocket socket{head.idiag_inode,
                   address(head.id.idiag_src, head.id.idiag_sport),
                   address(head.id.idiag_dst, head.id.idiag_dport),
                   head.idiag_state,
                   head.idiag_rqueue,
                   head.idiag_wqueue};
  socket.retransmitted = head.idiag_retrans > 0;
  body.remove_prefix(std::min(sizeof head, body.size()));
  while (body.size() >= sizeof(nlattr)) {
    const auto attribute = front<nlattr>(body);
    const std::string_view value = take_record(body, attribute.nla_len, sizeof attribute);
    if (attribute.nla_type != INET_DIAG_INFO || value.size() < kDataSegmentsOut + 4) continue;
    const auto info = front<tcp_info>(value);
    socket.messages_in = front<uint32_t>(value.substr(kDataSegmentsIn));
    socket.messages_out = front<uint32_t>(value.substr(kDataSegmentsOut));
    socket.received_ago = std::chrono::milliseconds(info.tcpi_last_data_recv);
    socket.sent_ago = std::chrono::milliseconds(info.tcpi_last_data_sent);
    socket.acknowledged_ago = std::chrono::milliseconds(info.tcpi_last_ack_recv);
    socket.retransmitted = socket.retransmitted || info.tcpi_total_retrans > 0;
  }
  return socket;
}

// Returns false if the kernel refuses.
template <typename Request, typename Socket>
bool list_into(const Fd& diag, const Request& wanted, Socket (*parse)(std::string_view),
               std::vector<Socket>& sockets) {
  struct {
    nlmsghdr header;
    Request body;
  } request{{.nlmsg_len = sizeof request,
             .nlmsg_type = SOCK_DIAG_BY_FAMILY,
             .nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP},
            wanted};
  if (!diag || send(diag.get(), &request, sizeof request, 0) < 0) return false;
  std::string buffer(32768, '\0');
  while (true) {
    // The kernel writes each part of its answer before the call that asks for it returns.
    const ssize_t got = recv(diag.get(), buffer.data(), buffer.size(), MSG_DONTWAIT);
    if (got <= 0) return false;
    for (std::string_view bytes(buffer.data(), got); bytes.size() >= sizeof(nlmsghdr);) {
      const auto header = front<nlmsghdr>(bytes);
      const std::string_view body = take_record(bytes, header.nlmsg_len, sizeof header);
      if (header.nlmsg_type == NLMSG_DONE && front<int>(body) == 0) return true;
      if (header.nlmsg_type != SOCK_DIAG_BY_FAMILY) return false;
      sockets.push_back(parse(body));
    }
  }
}

}  // namespace

InetAddress unmapped(const InetAddress& address) {
  const auto& host = address.host;
  const bool mapped = address.v6 && host[0] == 0 && host[1] == 0 && host[2] == htonl(0xffff);
  return mapped ? InetAddress{address.port, false, {host[3]}} : address;
}

std::string text_of(const InetAddress& address) {
  char host[INET6_ADDRSTRLEN] = "";
  inet_ntop(address.v6 ? AF_INET6 : AF_INET, address.host.data(), host, sizeof host);
  return (address.v6 ? '[' + std::string(host) + ']' : host) + ':' + std::to_string(address.port);
}

std::optional<std::vector<UnixSocket>> list_unix_sockets(Tid tid) {
  const unix_diag_req request{.sdiag_family = AF_UNIX,
                              .udiag_states = ~0U,
                              .udiag_show = UDIAG_SHOW_NAME | UDIAG_SHOW_PEER | UDIAG_SHOW_ICONS};
  std::vector<UnixSocket> sockets;
  return list_into(open_diag(tid), request, parse_socket, sockets)
             ? std::optional(std::move(sockets))
             : std::nullopt;
}

std::optional<std::vector<TcpSocket>> list_tcp_sockets(Tid tid) {
  const Fd diag = open_diag(tid);
  inet_diag_req_v2 request{.sdiag_family = AF_INET,
                           .sdiag_protocol = IPPROTO_TCP,
                           .idiag_ext = 1 << (INET_DIAG_INFO - 1),
                           .idiag_states = 1 << TCP_LISTEN | 1 << TCP_ESTABLISHED |
                                           1 << TCP_SYN_SENT | 1 << TCP_CLOSE_WAIT};
  std::vector<TcpSocket> sockets;
  if (!list_into(diag, request, parse_tcp_socket, sockets)) return std::nullopt;
  request.sdiag_family = AF_INET6;
  list_into(diag, request, parse_tcp_socket, sockets);
  return sockets;
}

}  // namespace stacksnap
