// What the kernel remembers of the targets beyond their stacks. It is read about twice a second.
// Texts are clean (core/text.h), and times are Unix times in whole milliseconds.
#pragma once

#include <string>
#include <vector>

#include "core/ids.h"

namespace stacksnap {

// Connections of one process that wait in the same way, at the same address.
struct Connections {
  enum class Kind : uint8_t {
    Request,     // it was accepted, and has received data since it last sent any
    Reply,       // this side made it, and has sent data since it last received any
    Connect,     // it is not made yet
    Unaccepted,  // in a listener's queue
  };

  Kind kind = Kind::Request;
  std::string on;  // as in Wait: "tcp 10.0.0.7:5432", "unix /run/app.sock"
  uint32_t count = 0;
  uint32_t unread = 0;          // of those, with data that its receiver has not read
  uint32_t by_client = 0;       // of those, known only since the client sleeps in a read
  uint32_t streams = 0;         // of those, with far more messages than answers
  uint32_t answered = 0;        // others at that address, within the last second
  bool queue_is_full = false;   // of the listener
  std::vector<Duration> since;  // of the oldest few, in order; empty if the kernel does not say
  Pid peer = 0;                 // if it is on this machine
};

struct ProcessFacts {
  Pid pid = 0;
  std::string title;  // only if it has replaced its command line with one
  uint32_t threads = 0;
  uint32_t unsampled_children = 0;
  uint32_t descriptors = 0;
  uint64_t descriptor_limit = 0;
  uint64_t major_faults = 0;
  Duration memory_stall{};      // of its cgroup, in all
  bool sockets_unseen = false;  // some or all of them
  bool tcp_is_known = false;
  uint32_t answered = 0;  // connections, within the last second
  std::vector<Connections> connections;
};

// Another process that has used the targets' CPUs since the last survey.
struct Rival {
  Pid pid = 0;
  std::string name;
  Duration ran{};
};

struct SurveyFacts {
  Duration time{};
  std::vector<ProcessFacts> processes;
  std::vector<Rival> rivals;
  std::vector<std::string> troubles;  // why a runtime's tasks cannot be read
};

}  // namespace stacksnap
