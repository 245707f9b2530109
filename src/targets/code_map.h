// Keeps track of what a program has mapped, at a cost to the tracer that is bounded.
#pragma once

#include <future>

#include "os/task_file.h"
#include "targets/amendment.h"
#include "targets/listing.h"

namespace stacksnap {

// Short maps are read on the spot. Long ones are read by a background job, and until it is back,
// each snapshot gets the last listing with an amendment.
//
// Each `tid` is a thread of the process that is alive: the leader may not be.
class CodeMap {
 public:
  CodeMap(Pid pid, Tid tid, std::shared_ptr<ProcessMemory> memory, Address entry);
  ~CodeMap();
  CodeMap(const CodeMap&) = delete;
  CodeMap& operator=(const CodeMap&) = delete;

  // Returns true if it has a new listing already.
  bool reread(Tid tid);

  // The same, but only if code has been loaded since.
  void update(Tid tid);
  // Whether a background job is out for the first listing, and is still worth waiting for.
  bool awaits_first_listing();

  // The writable mapping that holds `address`, if that can be learned cheaply.
  std::optional<Range> region_at(Tid tid, Address address);

  // Whether any of these words points into code, as far as the last listing shows.
  bool points_into_code(std::span<const uint8_t> words) const;

  // As of the last listing, if there is one.
  std::shared_ptr<const AddressSpace> space() const { return listing_ ? listing_->space : nullptr; }
  const FoundRuntimes& runtimes() const;
  bool has_leak_checker() const { return listing_ && listing_->has_leak_checker; }

  // Whether its code comes and goes so quickly that find_space() must be called before the thread
  // runs on.
  bool changes_quickly() const;
  // Then it must even for a thread that hardly stands still, or a frame could get a wrong name.
  bool unloads_code() const { return unloads_code_; }

  // For one that was running before we came.
  void assume_grown() { born_ = Time(); }

  struct Occasion {
    uint64_t round = 0;       // checks that were made in this round already are spared
    bool held = false;        // the thread has not run since it was copied
    bool same_place = false;  // it is where it was before, so not in code that is new
    // It has run to a new sleep, where a stale space would be reused for good.
    bool settles = false;
    uint64_t faults = 0;  // the process's page faults as of the copy; 0 if they are not known
  };
  // Gives a capture the address space that goes with its copy, now or late, if there is one.
  void find_space(Tid tid, Capture& capture, Occasion occasion);

 private:
  std::optional<uint64_t> code_size(Tid tid);
  bool may_reread(int rest) const;
  void adopt(std::shared_ptr<const Listing> listing);
  void take_job();
  bool is_replaced(Tid tid, size_t index, uint64_t round);
  std::vector<Range> replaced_code(Tid tid, const Snapshot& copy, uint64_t round);
  bool seems_outdated(Tid tid, const Snapshot& copy, Occasion occasion);
  void make_do(Tid tid, Capture& capture, Amendment amendment, bool held);

  Pid pid_;
  std::shared_ptr<ProcessMemory> memory_;
  Address entry_;
  Time born_ = Clock::now();
  MapQuery query_;
  TaskFile status_{"status"};

  std::shared_ptr<const Listing> listing_;
  std::vector<uint64_t> code_checked_in_;  // the round, for each of its code mappings
  uint64_t size_checked_in_ = 0;
  uint64_t faults_when_checked_ = 0;
  bool outdated_ = false;
  bool unloads_code_ = false;

  bool is_long_ = false;
  std::shared_future<Listed> job_;
  Time job_started_;
  Amendment last_amendment_;
  LateSpace last_amended_;
};

}  // namespace stacksnap
