#include "waits/wait_reader.h"

#include <algorithm>
#include <set>

namespace stacksnap {
namespace {

void add_detail(std::string& detail, const Description& found, int number) {
  if (!detail.empty()) detail += ", ";
  detail += found.on + " (fd " + std::to_string(number);
  detail += found.particular.empty() ? ")" : ", " + found.particular + ')';
}

}  // namespace

void WaitReader::begin_round() {
  descriptors_.begin_round();
  forget_holders();
}

void WaitReader::forget_holders() {
  ids_.begin_round();
  file_locks_.begin_round();
}

void WaitReader::forget_peers() {
  descriptors_.forget();
  other_ends_.forget();
}

void WaitReader::describe_few(const WaitClues& clues, Wait& wait) {
  std::set<std::string> kinds;
  std::map<int, Description> awaited;
  for (const OpenDescriptor& descriptor : clues.descriptors) {
    const Description& found = awaited[descriptor.number] =
        descriptors_.describe(clues.call.tid, descriptor);
    kinds.insert(found.on);
    if (found.endpoint >= wait.endpoint) {
      wait.identity = descriptor.socket_inode;
      wait.is_tcp = descriptor.description.on == "tcp";
    }
    wait.watches_more = clues.descriptors.size() > 1;
    wait.endpoint = std::max(wait.endpoint, found.endpoint);
    wait.unsettled = wait.unsettled || found.unsettled;
    add_detail(wait.detail, found, descriptor.number);
  }
  for (const std::string& kind : kinds) wait.on += (wait.on.empty() ? "" : ", ") + kind;
  describe_peers(clues.call, awaited, true, wait);
}

// An event loop waits for no one thing, but a stuck client is known by the sockets it watches.
void WaitReader::describe_event_loop(const WaitClues& clues, Wait& wait) {
  constexpr size_t kMostSearched = 16;
  const Tid tid = clues.call.tid;
  const std::vector<int> numbers =
      clues.many_descriptors.empty() ? watched_descriptors(clues.call) : clues.many_descriptors;
  if (numbers.empty()) return;
  std::map<int, Description> sockets;
  for (const int number : std::span(numbers).first(std::min(numbers.size(), kMostSearched))) {
    const Description found = descriptors_.describe(tid, look_at_descriptor(tid, number));
    wait.endpoint = std::max(wait.endpoint, found.endpoint);
    if (found.endpoint < Endpoint::Outgoing || sockets.size() == kFewDescriptors) continue;
    add_detail(wait.detail, found, number);
    sockets[number] = found;
  }
  const size_t listed = sockets.size();
  if (listed == 0 && numbers.size() > kMostSearched) wait.endpoint = Endpoint::Unknown;
  if (listed == 1 && numbers.size() <= kMostSearched) {
    describe_peers(clues.call, sockets, numbers.size() == 1, wait);
  }
  if (listed == numbers.size()) return;
  wait.detail = std::to_string(numbers.size()) +
                (numbers.size() == 1 ? " descriptor" : " descriptors") +
                (listed == 0 ? "" : ", among them " + wait.detail);
}

Wait WaitReader::read_descriptor(Tid tid, int number) {
  const OpenDescriptor descriptor = look_at_descriptor(tid, number);
  const Description found = descriptors_.describe(tid, descriptor);
  return {.on = clean_text(found.on),
          .endpoint = found.endpoint,
          .identity = descriptor.socket_inode,
          .is_tcp = descriptor.description.on == "tcp"};
}

Wait WaitReader::read(const WaitClues& clues, const AddressSpace& space) {
  Wait wait = clues.wait;
  describe_few(clues, wait);
  if (thorough_ && clues.descriptors.empty()) describe_event_loop(clues, wait);
  describe_holder(clues, space, wait);
  return wait;
}

}  // namespace stacksnap
