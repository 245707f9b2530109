#include "waits/surveyor.h"

#include <sched.h>
#include <unistd.h>

#include "os/cgroup.h"
#include "os/front.h"
#include "os/procfs.h"

namespace stacksnap {
namespace {

// Of a process's descriptors, so many of the oldest and of the newest are read.
constexpr size_t kMostFromEachEnd = 5000;
constexpr int kMostPeersSought = 128;

// A command line may hold secrets. A title, such as "postgres: app idle", starts with the name.
std::string title_of(Tid tid, const std::string& name) {
  const std::string command = read_command(tid);
  const size_t colon = command.find(": ");
  const bool is_title = colon < command.find(' ') && name.substr(0, 3) == command.substr(0, 3);
  return is_title ? clean_text(command.substr(0, 120)) : "";
}

ProcessFacts read_facts(Pid pid, Tid tid, const std::map<Pid, Tid>& targets) {
  ProcessFacts facts{.pid = pid, .memory_stall = read_memory_stall(pid)};
  const std::string stat_text = read_file(proc_path(pid, "stat")).value_or("");
  const Stat stat = parse_stat(stat_text).value_or(Stat());
  facts.threads = stat.threads;
  facts.major_faults = stat.major_faults;
  // A command line is read under the lock on the process's memory, which a stuck thread may hold.
  if (targets.size() > 1 && stat.letter != 'D' && stat.threads == 1)
    facts.title = title_of(tid, stat.name);
  for (const Pid child : list_children(pid, tid)) {
    const bool is_ours = child == Front::pid() || child == getpid();
    if (is_ours || targets.contains(child)) continue;
    if (const auto its = read_stat(child, child); its && !its->dead()) ++facts.unsampled_children;
  }
  const std::string limits = read_file(proc_path(tid, "limits")).value_or("");
  constexpr std::string_view kLabel = "Max open files";
  std::string_view rest =
      std::string_view(limits).substr(std::min(limits.find(kLabel) + kLabel.size(), limits.size()));
  facts.descriptor_limit = parse_number<uint64_t>(take_word(rest)).value_or(0);
  return facts;
}

// Returns whether it has any socket.
bool note_sockets(Tid tid, ProcessFacts& facts, SocketOwners& owners) {
  const std::string path = proc_path(tid, "fd");
  const Fd folder = Fd::open(path, O_RDONLY | O_DIRECTORY);
  std::vector<int> numbers = list_ids(path);
  facts.descriptors = numbers.size();
  facts.sockets_unseen = (!folder && errno == EACCES) || numbers.size() > 2 * kMostFromEachEnd;
  if (numbers.size() > 2 * kMostFromEachEnd)
    numbers.erase(numbers.begin() + kMostFromEachEnd, numbers.end() - kMostFromEachEnd);
  bool has_any = false;
  for (const int number : numbers) {
    constexpr std::string_view kPrefix = "socket:[";
    const std::string link = read_link(std::to_string(number), folder.get()).value_or("");
    if (!link.starts_with(kPrefix)) continue;
    owners.try_emplace(std::strtoull(&link[kPrefix.size()], nullptr, 10), facts.pid);
    has_any = true;
  }
  return has_any;
}

}  // namespace

FoundConnections Surveyor::find_connections(const std::map<Pid, Tid>& targets, SurveyFacts& facts) {
  SocketOwners owners;
  std::map<std::string, std::vector<ProcessFacts*>> networks;
  for (ProcessFacts& process : facts.processes) {
    const Tid tid = targets.at(process.pid);
    if (note_sockets(tid, process, owners))
      networks[read_link(proc_path(tid, "ns/net")).value_or("")].push_back(&process);
  }
  FoundConnections found;
  for (const auto& [network, processes] : networks) {
    const Tid tid = targets.at(processes[0]->pid);
    const bool whole = std::ranges::none_of(processes, &ProcessFacts::sockets_unseen);
    const Duration now = unix_now();
    const auto tcp = list_tcp_sockets(tid);
    if (tcp) find_tcp_waits(*tcp, owners, whole, now, found);
    if (const auto local = list_unix_sockets(tid)) find_unix_waits(*local, owners, found);
    for (ProcessFacts* process : processes) {
      process->tcp_is_known = tcp && !process->sockets_unseen;
      process->sockets_unseen = !process->tcp_is_known;
    }
  }
  return found;
}

// Where the kernel cannot say who spoke last, a client that sleeps on just this connection can.
void Surveyor::ask_client(FoundConnection& found, Outsiders& clients) {
  const Pid client = reader_.holder_of_socket(found.peer_inode);
  for (const Outsider* thread : clients.threads_of(client)) {
    const std::optional<Wait>& wait = thread->wait;
    if (!wait || wait->identity != found.peer_inode || wait->on.empty() || wait->writes ||
        wait->since == Duration())
      continue;
    found.one.count = found.one.by_client = 1;
    found.one.since = {wait->since};
  }
}

std::vector<Rival> Surveyor::find_rivals(const std::map<Pid, Tid>& targets) {
  constexpr size_t kMostRivals = 16;
  std::vector<Rival> rivals;
  const auto before = std::exchange(cpu_ticks_, {});
  cpu_set_t allowed;
  // Unless some thread queues for a CPU, the targets have no rivals.
  if (sched_getaffinity(targets.begin()->second, sizeof allowed, &allowed) != 0 ||
      RunQueue().length().value_or(INT32_MAX) <= CPU_COUNT(&allowed)) {
    return rivals;
  }
  for (const Pid pid : list_ids("/proc")) {
    if (targets.contains(pid) || pid == getpid()) continue;
    const auto stat = parse_stat(read_file(proc_path(pid, "stat")).value_or(""));
    if (!stat) continue;
    cpu_ticks_[pid] = stat->cpu_ticks;
    const auto known = before.find(pid);
    const uint64_t earlier = known != before.end() ? known->second
                             : before.empty()      ? UINT64_MAX
                                                   : 0;
    if (stat->cpu_ticks <= earlier || (stat->threads == 1 && !CPU_ISSET(stat->cpu, &allowed)))
      continue;
    const auto milliseconds =
        static_cast<int64_t>(stat->cpu_ticks - earlier) * 1000 / sysconf(_SC_CLK_TCK);
    rivals.push_back({pid, clean_text(stat->name), std::chrono::milliseconds(milliseconds)});
  }
  std::ranges::sort(rivals, std::greater(), &Rival::ran);
  rivals.resize(std::min(rivals.size(), kMostRivals));
  return rivals;
}

SurveyFacts Surveyor::take(const std::map<Pid, Tid>& targets, std::set<Pid> awaited,
                           std::vector<Outsider>& outsiders) {
  SurveyFacts facts{.time = unix_now()};
  if (targets.empty()) return facts;
  for (const auto& [pid, tid] : targets) facts.processes.push_back(read_facts(pid, tid, targets));
  facts.rivals = find_rivals(targets);

  Outsiders clients(reader_, true);
  int sought = 0;
  for (auto& [pid, found] : find_connections(targets, facts)) {
    if (found.peer_inode != 0 && ++sought <= kMostPeersSought) {
      if (found.one.count == 0) ask_client(found, clients);
      if (found.one.kind != Connections::Kind::Request)
        found.one.peer = reader_.holder_of_socket(found.peer_inode);
      awaited.insert(found.one.peer);
    }
    add_connections(
        std::ranges::lower_bound(facts.processes, pid, {}, &ProcessFacts::pid)->connections,
        found.one);
  }
  for (ProcessFacts& process : facts.processes) {
    for (const Connections& group : process.connections) process.answered += group.answered;
    std::erase_if(process.connections, [](const Connections& group) { return group.count == 0; });
  }
  outsiders = Outsiders(reader_, true).list_from(awaited, targets);
  return facts;
}

}  // namespace stacksnap
