// Tells which thread's exit is a crash. A fault that is handled, as a JVM's are, costs only a note.
#pragma once

#include <csignal>

#include "os/inspect.h"
#include "stops/stops.h"
#include "targets/per_thread.h"

namespace stacksnap {

class Crashes {
 public:
  // For every stop. Returns the signal if this is the last of a thread whose fault has ended its
  // process, and otherwise 0.
  int note(const Stop& stop) {
    const Event& event = stop.event;
    const int signal = event.kind == Event::Kind::Exiting ? event.killed_by : event.signal;
    if (!is_crash(signal)) return 0;
    Fault& last = faults_[stop.thread.process];
    if (event.kind == Event::Kind::Exiting) {
      return last.thread == stop.thread.serial && last.signal == signal ? signal : 0;
    }
    // A handler may send the signal again to the whole process, and then a sleeper gets it.
    const bool is_echo = stop.call && signal == last.signal && signal != SIGABRT &&
                         stop.noticed - last.time < std::chrono::seconds(10);
    if (!is_echo) last = {stop.thread.serial, signal, stop.noticed};
    return 0;
  }

 private:
  struct Fault {
    uint64_t thread = 0;  // its serial
    int signal = 0;
    Time time;
  };

  PerProcess<Fault> faults_;
};

}  // namespace stacksnap
