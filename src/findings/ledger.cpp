#include "findings/ledger.h"

#include <algorithm>

namespace stacksnap {
namespace {

constexpr size_t kMostPairs = 50'000;
constexpr size_t kMostPathsOfWait = 3;
constexpr size_t kMostPools = 1000;

}  // namespace

std::string pool_name(std::string_view thread) {
  std::string name;
  for (size_t at = 0; at < thread.size();) {
    const size_t end = std::min(thread.find_first_not_of("0123456789", at), thread.size());
    name += end > at ? '*' : thread[at];
    at = std::max(end, at + 1);
  }
  return name;
}

void Ledger::add_running(PlaceId place, bool ran) {
  ++running_[places_[place].path];
  if (ran) ++on_cpu_[places_[place].path];
}

// A thread that has been woken waits for a CPU inside the call that it slept in.
PathCounts Ledger::on_cpu() const {
  PathCounts counts = on_cpu_;
  for (PlaceId place = 0; place < places_.size(); ++place) {
    if (places_[place].judgement.doing == Doing::Idle) counts.erase(places_[place].path);
  }
  return counts;
}

void Ledger::add_blocked(PlaceId place, uint64_t samples, PlaceId holder,
                         const std::string& holder_name) {
  if (blocked_.size() >= kMostPairs && !blocked_.contains({place, holder})) holder = 0;
  blocked_[{place, holder}] += samples;
  if (holder_name.empty()) return;
  std::string& known = holder_names_.try_emplace(places_[place].cause, holder_name).first->second;
  if (known != holder_name)
    known = pool_name(known) == pool_name(holder_name) ? pool_name(known) : "";
}

uint64_t Ledger::take_blocked(PlaceId place) {
  uint64_t samples = 0;
  for (auto at = blocked_.lower_bound({place, 0}); at != blocked_.end() && at->first.first == place;
       at = blocked_.erase(at))
    samples += at->second;
  return samples;
}

void Ledger::add_idle(const std::string& thread, PlaceId mostly, uint64_t samples) {
  std::pair key(pool_name(thread), places_[mostly].path);
  if (idle_.size() >= kMostPools && !idle_.contains(key)) key.first = std::string(1, '*');
  IdlePool& pool = idle_.try_emplace(key, IdlePool{thread, mostly}).first->second;
  if (pool.name != thread) pool.name = key.first;
  ++pool.threads;
  pool.samples += samples;
}

std::vector<Blockage> Ledger::blocked() const {
  std::map<Cause, PathCounts> waiters;
  std::map<Cause, std::map<Cause, PathCounts>> holders;
  for (const auto& [key, samples] : blocked_) {
    const ThreadPlace& place = places_[key.first];
    waiters[place.cause][place.path] += samples;
    const ThreadPlace& holder = places_[key.second];
    if (key.second != 0) holders[place.cause][holder.cause][holder.path] += samples;
  }
  std::vector<Blockage> found;
  for (const auto& [wait, waited_in] : waiters) {
    Blockage& blockage = found.emplace_back(Blockage{wait, total(waited_in)});
    const uint64_t least = blockage.samples / 10;
    blockage.waiters = main_paths(places_.paths(), waited_in, kMostPathsOfWait, least);
    for (const auto& [own_wait, counts] : holders[wait]) {
      for (const PathShare& share : main_paths(places_.paths(), counts, kMostPathsOfWait, least)) {
        blockage.holders.push_back({own_wait, share});
      }
    }
    std::ranges::stable_sort(blockage.holders, std::greater(),
                             [](const Blame& blame) { return blame.share.samples; });
    if (const auto name = holder_names_.find(wait); name != holder_names_.end()) {
      blockage.holder_name = name->second;
    }
  }
  std::ranges::stable_sort(found, std::greater(), &Blockage::samples);
  return found;
}

std::vector<IdlePool> Ledger::idle() const {
  std::vector<IdlePool> found;
  for (const auto& [key, pool] : idle_) {
    // "bio_close_file" and "bio_lazy_free" are of one pool too, if they wait in one place.
    constexpr size_t kShortestStem = 3;
    const std::string& name = pool.name;
    const auto kin = std::ranges::find_if(found, [&, path = key.second](const IdlePool& other) {
      return places_[other.place].path == path &&
             other.name.compare(0, kShortestStem, name, 0, kShortestStem) == 0;
    });
    if (kin == found.end()) {
      found.push_back(pool);
      continue;
    }
    size_t stem = std::ranges::mismatch(name, kin->name).in1 - name.begin();
    while (stem > 0 && (name[stem - 1] == '*' || (name[stem] & 0xc0) == 0x80)) --stem;
    *kin = {name.substr(0, stem) + '*', kin->place, kin->threads + pool.threads,
            kin->samples + pool.samples};
  }
  std::ranges::stable_sort(found, std::greater(), &IdlePool::samples);
  return found;
}

}  // namespace stacksnap
