#include "targets/code_map.h"

#include <algorithm>

#include "os/background.h"
#include "os/mapped_file.h"
#include "os/maps.h"
#include "os/procfs.h"

namespace stacksnap {
namespace {

using namespace std::chrono_literals;

// A new process is still loading its libraries, and may exec or exit at any moment.
constexpr Duration kYouth = 100ms;

// How long a snapshot waits for a listing.
constexpr Duration kListingPatience = 3s;

// Readings get a fifth of the time at most, and a twentieth for what is only suspected.
constexpr int kRestWhenOutdated = 4;
constexpr int kRestOnSuspicion = 20;

// The thread has run on, so where one file has taken another's place, either may have been there
// for its copy. It gets neither name.
std::shared_ptr<const AddressSpace> without_swapped(const AddressSpace& now,
                                                    const AddressSpace& before) {
  std::vector<Range> holes;
  for (const Mapping& mapping : now.mappings) {
    const bool swapped = before.find(mapping.range.start) != nullptr && !agrees(before, mapping);
    if (swapped) holes.push_back(mapping.range);
  }
  return amend_address_space(now, holes, {});
}

}  // namespace

CodeMap::CodeMap(Pid pid, Tid tid, std::shared_ptr<ProcessMemory> memory, Address entry)
    : pid_(pid), memory_(std::move(memory)), entry_(entry), query_(tid) {}

CodeMap::~CodeMap() { adopt(nullptr); }

// It moves whenever code from a file is mapped or unmapped. The kernel splits it in two by the span
// of the executable's code, which after an optimiser such as BOLT can take in the libraries' share.
std::optional<uint64_t> CodeMap::code_size(Tid tid) {
  // The file may be open on a thread that has ended since.
  for (int attempt = 0; attempt < 2; ++attempt) {
    const auto status = status_.read(pid_, tid);
    if (const auto size = status ? status_number(*status, "VmLib") : std::nullopt) {
      return *size + status_number(*status, "VmExe").value_or(0);
    }
    // gVisor has only the total, which moves more often.
    if (const auto size = status ? status_number(*status, "VmSize") : std::nullopt) return size;
    status_.close();
  }
  return std::nullopt;
}

bool CodeMap::may_reread(int rest) const {
  return !listing_ || Clock::now() - listing_->read_at > rest * listing_->cost;
}

void CodeMap::adopt(std::shared_ptr<const Listing> listing) {
  // Even freeing a long one takes milliseconds.
  if (is_long_ && listing_) {
    start_detached([old = std::move(listing_), amendment = std::move(last_amendment_),
                    amended = std::move(last_amended_)] {});
  }
  last_amendment_ = {};
  listing_ = std::move(listing);
  if (!listing_) return;
  unloads_code_ = unloads_code_ || listing_->lost_code;
  code_checked_in_.assign(listing_->code.size(), 0);
  outdated_ = false;
}

void CodeMap::take_job() {
  if (!job_.valid() || !is_done(job_)) return;
  if (auto listing = std::exchange(job_, {}).get().listing) adopt(std::move(listing));
  size_checked_in_ = 0;  // it may have changed again since the job began
}

bool CodeMap::reread(Tid tid) {
  if (job_.valid()) return false;
  const ListingOrder order{pid_,           tid,     memory_, entry_, !query_.available(),
                           code_size(tid), listing_};
  if (!is_long_) {
    const Listed listed = read_listing(order, Pace::Quick);
    if (listed.listing) adopt(listed.listing);
    if (!listed.too_long && !listed.too_slow) return listed.listing != nullptr;
    is_long_ = listed.too_long;
  }
  job_started_ = Clock::now();
  job_ = run_in_background(
      [owned = order]() mutable { return read_listing(std::exchange(owned, {}), Pace::Patient); });
  return false;
}

void CodeMap::update(Tid tid) {
  take_job();
  if (!listing_ || (may_reread(kRestOnSuspicion) && code_size(tid) != listing_->code_size))
    reread(tid);
}

bool CodeMap::awaits_first_listing() {
  take_job();
  // Short maps take this long only on a silent mount.
  const Duration patience = is_long_ ? kListingPatience : 300ms;
  return !listing_ && job_.valid() && Clock::now() < job_started_ + patience;
}

const FoundRuntimes& CodeMap::runtimes() const {
  static const FoundRuntimes none;
  return listing_ ? listing_->runtimes : none;
}

std::optional<Range> CodeMap::region_at(Tid tid, Address address) {
  if (query_.available()) {
    const auto mapping = query_.at(address);
    return mapping && mapping->writable ? std::optional(mapping->range) : std::nullopt;
  }
  const auto listed = [&]() -> std::optional<Range> {
    if (!listing_) return std::nullopt;
    const auto region = std::ranges::upper_bound(listing_->writable, address, {}, &Range::end);
    if (region == listing_->writable.end() || !region->contains(address)) return std::nullopt;
    return *region;
  };
  take_job();
  if (!listed() && may_reread(kRestOnSuspicion)) reread(tid);
  return listed();
}

bool CodeMap::points_into_code(std::span<const uint8_t> words) const {
  for (size_t at = 0; listing_ && at + sizeof(Address) <= words.size(); at += sizeof(Address)) {
    Address word = 0;
    std::memcpy(&word, &words[at], sizeof word);
    const Mapping* mapping = word == 0 ? nullptr : listing_->space->find(word);
    if (mapping != nullptr && mapping->executable) return true;
  }
  return false;
}

bool CodeMap::changes_quickly() const {
  return !listing_ || unloads_code_ || Clock::now() - born_ < kYouth;
}

bool CodeMap::is_replaced(Tid tid, size_t index, uint64_t round) {
  const Listing::Code& code = listing_->code[index];
  if (code.permanent) return false;
  if (std::exchange(code_checked_in_[index], round) == round && !unloads_code_) return false;
  // A file that was written over and loaded again keeps its inode.
  const Mapping& mapping = *code.mapping;
  return (mapping.file && mapping.file->rewritten()) || !query_.still_maps(tid, mapping);
}

// A plug-in may have been swapped for one of the same size, so each file that the stack may point
// into is checked.
std::vector<Range> CodeMap::replaced_code(Tid tid, const Snapshot& copy, uint64_t round) {
  const std::vector<Listing::Code>& all = listing_->code;
  std::vector<Range> replaced;
  if (all.empty()) return replaced;
  std::vector<bool> seen(all.size());
  Range gap;  // between files: most other pointers are into the same heap as the last
  visit_words(copy, [&](Address address) {
    if (address < all.front().range.start || address >= all.back().range.end) return;
    if (gap.contains(address)) return;
    const auto code = std::ranges::upper_bound(all, address, {},
                                               [](const Listing::Code& c) { return c.range.end; });
    const size_t index = code - all.begin();
    if (address < code->range.start) gap = {code[-1].range.end, code->range.start};
    if (gap.contains(address) || seen[index]) return;
    seen[index] = true;
    if (is_replaced(tid, index, round)) replaced.push_back(code->range);
  });
  return replaced;
}

bool CodeMap::seems_outdated(Tid tid, const Snapshot& copy, Occasion occasion) {
  const uint64_t round = occasion.round;
  const bool first_look = !occasion.same_place && std::exchange(size_checked_in_, round) != round;
  if ((first_look || occasion.settles || changes_quickly()) &&
      code_size(tid) != listing_->code_size)
    return true;
  const bool unknown_pc = listing_->space->find(copy.registers.pc) == nullptr;
  if (unknown_pc && (may_reread(kRestOnSuspicion) || is_long_)) return true;
  // Without the query, a new file under an old path shows only in the maps themselves.
  if (!query_.available() && Clock::now() - listing_->read_at > 1s && may_reread(1000)) return true;
  // One more file in turn, in case a new one of the same size lies elsewhere.
  const size_t count = listing_->code.size();
  return first_look && count > 0 && is_replaced(tid, round % count, round);
}

// For when a fresh listing cannot be had at once.
void CodeMap::make_do(Tid tid, Capture& capture, Amendment amendment, bool held) {
  unloads_code_ = unloads_code_ || !amendment.holes.empty();
  // Only the first is waited for. In a later one, another file may have taken the place of new
  // code.
  if (job_.valid() && !listing_) {
    capture.reusable = false;
    capture.late_space = [job = job_, deadline = job_started_ + kListingPatience] {
      const auto listing = is_done(job, deadline - Clock::now()) ? job.get().listing : nullptr;
      return listing ? listing->space : nullptr;
    };
    return;
  }
  if (!listing_) return;
  if (query_.available() && (held || amendment.holes.empty())) {
    amendment.add_new_code(query_, capture.snapshot);
  } else {
    capture.reusable = false;
  }
  if (amendment.empty()) {
    capture.snapshot.space = listing_->space;
    return;
  }
  if (!amendment.same_as(last_amendment_)) {
    last_amended_ = amendment.apply(tid);
    last_amendment_ = std::move(amendment);
  }
  capture.late_space = last_amended_;
}

void CodeMap::find_space(Tid tid, Capture& capture, Occasion occasion) {
  take_job();
  Snapshot& copy = capture.snapshot;
  // New code cannot run without a page fault.
  const bool has_no_new_code =
      occasion.faults != 0 &&
      std::exchange(faults_when_checked_, occasion.faults) == occasion.faults;
  if (has_no_new_code && !outdated_ && !occasion.settles && !changes_quickly() &&
      listing_->space->find(copy.registers.pc) != nullptr) {
    copy.space = listing_->space;
    return;
  }
  Amendment amendment;
  if (listing_) amendment = {listing_->space, replaced_code(tid, copy, occasion.round)};
  outdated_ = outdated_ || !listing_ || !amendment.empty() || seems_outdated(tid, copy, occasion);
  if (!outdated_) {
    copy.space = listing_->space;
    return;
  }
  if ((is_long_ && !may_reread(kRestWhenOutdated)) || !reread(tid)) {
    return make_do(tid, capture, std::move(amendment), occasion.held);
  }
  const bool certain = occasion.held || !unloads_code_ || !amendment.base;
  copy.space = certain ? listing_->space : without_swapped(*listing_->space, *amendment.base);
}

}  // namespace stacksnap
