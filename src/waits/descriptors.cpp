#include "waits/descriptors.h"

#include <unistd.h>

#include <algorithm>
#include <cctype>

#include "core/text.h"
#include "os/descriptor.h"
#include "os/fd.h"
#include "os/procfs.h"

namespace stacksnap {
namespace {

// A socket can be connected anew, so a listing is not believed for longer than this.
constexpr auto kListingLife = std::chrono::seconds(1);
// A listing takes the longer the more sockets there are. It gets at most a fifth of our time.
constexpr int kRestPerListing = 4;

// The text between `prefix` and a closing bracket, as in "pipe:[4711]".
std::optional<std::string_view> bracketed(std::string_view link, std::string_view prefix) {
  if (!link.starts_with(prefix) || !link.ends_with(']')) return std::nullopt;
  return link.substr(prefix.size(), link.size() - prefix.size() - 1);
}

// Ours, since a namespace's own cannot be read from outside. They seldom differ.
PassingPorts passing_ports() {
  const std::string range = read_file("/proc/sys/net/ipv4/ip_local_port_range").value_or("");
  std::string_view text = range;
  const auto first = parse_number<unsigned>(take_word(text));
  const auto last = parse_number<unsigned>(take_word(text));
  return first && last ? PassingPorts{*first, *last} : PassingPorts{};
}

SocketTable list_sockets(Tid tid, const std::string& protocol) {
  const auto text = [&](const std::string& name) {
    return read_file(proc_path(tid, "net/" + name)).value_or("");
  };
  if (protocol != "unix") {
    return parse_inet_table(protocol, text(protocol) + text(protocol + '6'), passing_ports());
  }
  const auto sockets = list_unix_sockets(tid);
  return sockets ? make_unix_table(*sockets) : make_unix_table(parse_unix_sockets(text("unix")));
}

}  // namespace

std::string socket_protocol(Tid tid, int number) {
  std::string protocol = socket_protocol_name(tid, number);
  std::transform(protocol.begin(), protocol.end(), protocol.begin(),
                 [](unsigned char c) { return std::tolower(c); });
  protocol.resize(std::min({protocol.find("v6"), protocol.find("-stream"), protocol.size()}));
  // Go listens so by default. The kernel lists such a socket by its first subflow.
  if (protocol == "mptcp") return "tcp";
  return protocol.empty() ? "socket" : protocol;
}

OpenDescriptor look_at_descriptor(Tid tid, int number) {
  const auto link = read_link(descriptor_path(tid, number));
  if (!link) return {number, {"closed descriptor"}};
  if (const auto inode = bracketed(*link, "socket:[")) {
    const std::string protocol = socket_protocol(tid, number);
    if (protocol != "tcp" && protocol != "udp" && protocol != "unix") return {number, {protocol}};
    return {number,
            {protocol},
            parse_number<uint64_t>(*inode).value_or(0),
            read_link(proc_path(tid, "ns/net")).value_or("")};
  }
  if (const auto inode = bracketed(*link, "pipe:[")) {
    return {number, {"pipe", "inode " + std::string(*inode)}};
  }
  if (const auto kind = bracketed(*link, "anon_inode:[")) return {number, {std::string(*kind)}};
  constexpr std::string_view kAnonymous = "anon_inode:";
  if (link->starts_with(kAnonymous)) return {number, {link->substr(kAnonymous.size())}};
  const Medium medium = medium_of(tid, number);
  const bool is_stored =
      (medium == Medium::File || medium == Medium::Fuse) && !link->starts_with("/proc/");
  return {number, {.on = *link, .endpoint = is_stored ? Endpoint::File : Endpoint::Pipe}};
}

void Descriptors::begin_round() {
  ++round_;
  const Time now = Clock::now();
  std::erase_if(tables_, [&](const auto& entry) {
    return now - entry.second.read_at > kListingLife + kRestPerListing * entry.second.took;
  });
}

Description Descriptors::describe(Tid tid, const OpenDescriptor& descriptor) {
  const uint64_t inode = descriptor.socket_inode;
  if (inode == 0) return descriptor.description;

  const std::string& protocol = descriptor.description.on;
  Table& table = tables_[{descriptor.network, protocol}];
  if (!table.sockets.contains(inode)) {
    const Time start = Clock::now();
    if (table.round == round_ || start < table.read_at + kRestPerListing * table.took) {
      return {.on = protocol, .unsettled = true, .endpoint = Endpoint::Unknown};
    }
    // The thread may have gone since, but its namespace is most often ours.
    const bool ours = descriptor.network == read_link("/proc/self/ns/net");
    table.sockets = list_sockets(ours ? getpid() : tid, protocol);
    table.round = round_;
    table.read_at = Clock::now();
    table.took = table.read_at - start;
  }
  // One that is not listed even now was made in another namespace, or has no address yet.
  return table.sockets
      .try_emplace(
          inode, Description{.on = protocol,
                             .endpoint = protocol == "unix" ? Endpoint::Pipe : Endpoint::Outgoing})
      .first->second;
}

}  // namespace stacksnap
