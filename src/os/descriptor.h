// What /proc says of one of a target's descriptors. Only has_socket_timeout() duplicates
// one: a second reference to a pipe or a socket changes what closing it does.
#pragma once

#include <optional>
#include <string>

#include "core/ids.h"

namespace stacksnap {

// The last part of its link: a file's name, or "pipe:[4711]". Empty if it is not open.
std::string descriptor_name(Tid tid, int number);

// As the kernel spells it: "TCP", "UDPv6", "UNIX-STREAM". Empty if it is no socket.
std::string socket_protocol_name(Tid tid, int number);

enum class Medium { Pipe, Socket, Terminal, Device, Fuse, File };
// File too if it is not open.
Medium medium_of(Tid tid, int number);

// Whether it lacks O_NONBLOCK.
bool is_blocking(Tid tid, int number);

// Whether a socket carries bytes, not messages. None where the kernel does not tell.
std::optional<bool> is_stream_socket(Tid tid, int number);

// Whether a socket has SO_RCVTIMEO or SO_SNDTIMEO. Ask it only of a thread that is stuck on it.
// None before Linux 5.6, and where the copy would move the socket to another class of cgroup v1.
std::optional<bool> has_socket_timeout(Pid pid, int number);

// Of an io_uring. None where the kernel does not tell.
struct Completions {
  uint32_t ready = 0;
  bool timed_out = false;  // one of them is a timeout's, which ends any wait
};
std::optional<Completions> ring_completions(Tid tid, int number);

// Whether it is /dev/zero, /dev/full, /dev/random or /dev/urandom.
bool is_endless_device(Tid tid, int number);

}  // namespace stacksnap
