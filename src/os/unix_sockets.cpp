#include "os/unix_sockets.h"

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

}  // namespace

std::optional<std::vector<UnixSocket>> list_unix_sockets(Tid tid) {
  const Fd diag = open_diag(tid);
  struct {
    nlmsghdr header;
    unix_diag_req body;
  } request{{.nlmsg_len = sizeof request,
             .nlmsg_type = SOCK_DIAG_BY_FAMILY,
             .nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP},
            {.sdiag_family = AF_UNIX,
             .udiag_states = ~0U,
             .udiag_show = UDIAG_SHOW_NAME | UDIAG_SHOW_PEER | UDIAG_SHOW_ICONS}};
  if (!diag || send(diag.get(), &request, sizeof request, 0) < 0) return std::nullopt;

  std::vector<UnixSocket> sockets;
  std::string buffer(32768, '\0');
  while (true) {
    // The kernel writes each part of its answer before the call that asks for it returns.
    const ssize_t got = recv(diag.get(), buffer.data(), buffer.size(), MSG_DONTWAIT);
    if (got <= 0) return std::nullopt;
    for (std::string_view bytes(buffer.data(), got); bytes.size() >= sizeof(nlmsghdr);) {
      const auto header = front<nlmsghdr>(bytes);
      const std::string_view body = take_record(bytes, header.nlmsg_len, sizeof header);
      if (header.nlmsg_type == NLMSG_DONE && front<int>(body) == 0) return sockets;
      if (header.nlmsg_type != SOCK_DIAG_BY_FAMILY) return std::nullopt;
      sockets.push_back(parse_socket(body));
    }
  }
}

}  // namespace stacksnap
