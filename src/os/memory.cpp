#include "os/memory.h"

#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <climits>
#include <memory>
#include <utility>

#include "os/procfs.h"

namespace stacksnap {

ProcessMemory::ProcessMemory(Tid tid) : tid_(tid), file_(Fd::open(proc_path(tid, "mem"))) {
  if (file_.keep(Fd::Need::Handle)) return;
  file_ = Fd();
  auxv_ = read_file(proc_path(tid, "auxv")).value_or("");
}

Fd ProcessMemory::reopen() const {
  Fd file = Fd::open(proc_path(tid_, "mem"));
  return read_file(proc_path(tid_, "auxv")) == auxv_ ? std::move(file) : Fd();
}

void ProcessMemory::avoid_faults_in(std::vector<Range> remote) {
  const std::lock_guard lock(remote_mutex_);
  remote_.swap(remote);
  has_remote_ = !remote_.empty();
}

size_t ProcessMemory::size_without_fault(Range wanted) const {
  std::unique_lock lock(remote_mutex_);
  const auto next = std::ranges::upper_bound(remote_, wanted.start, {}, &Range::end);
  if (next == remote_.end() || next->start >= wanted.end) return wanted.size();
  const Address start = std::max(next->start, wanted.start);
  lock.unlock();

  static const uint64_t page = sysconf(_SC_PAGESIZE);
  std::vector<uint64_t> entries((wanted.end - 1) / page - start / page + 1);
  Fd::open(proc_path(tid_, "pagemap"))
      .read_at(start / page * sizeof(uint64_t),
               {reinterpret_cast<uint8_t*>(entries.data()), entries.size() * sizeof(uint64_t)});
  const auto absent = [](uint64_t entry) { return entry >> 62 == 0; };  // from memory and from swap
  const Address end =
      (start / page + (std::ranges::find_if(entries, absent) - entries.begin())) * page;
  return std::clamp(end, start, wanted.end) - wanted.start;
}

size_t ProcessMemory::read(Address address, std::span<uint8_t> into) const {
  if (has_remote_ && address + into.size() > address) {
    into = into.first(size_without_fault({address, address + into.size()}));
  }
  return file_ ? file_.read_at(address, into) : reopen().read_at(address, into);
}

// The kernel takes longer to find a page than to copy it, so ranges that lie close are read as one.
bool ProcessMemory::read_again(std::span<const Range> ranges, std::span<uint8_t> into) const {
  constexpr uint64_t kWidestGap = 2048;  // less than a page, so no other page lies between
  if (has_remote_) return Memory::read_again(ranges, into);
  std::vector<std::pair<Range, size_t>> sorted;  // each with its place in `into`
  sorted.reserve(ranges.size());
  for (size_t at = 0; const Range& range : ranges) {
    sorted.emplace_back(range, std::exchange(at, at + range.size()));
  }
  std::ranges::sort(sorted, {}, [](const auto& entry) { return entry.first.start; });

  std::vector<iovec> there;
  std::vector<size_t> offsets;  // of each of `sorted` in what is read
  size_t size = 0;
  Address end = 0;
  for (const auto& [range, at] : sorted) {
    if (there.empty() || range.start > end + kWidestGap) {
      there.push_back({std::bit_cast<void*>(end = range.start), 0});
    }
    const size_t more = std::max(end, range.end) - end;
    there.back().iov_len += more;
    end += more;
    size += more;
    offsets.push_back(size - (end - range.start));
  }
  const std::unique_ptr<uint8_t[]> bytes(new uint8_t[size]);
  for (size_t first = 0, done = 0; first < there.size(); first += IOV_MAX) {
    const auto part =
        std::span(there).subspan(first, std::min<size_t>(IOV_MAX, there.size() - first));
    iovec here{&bytes[done], 0};
    for (const iovec& piece : part) here.iov_len += piece.iov_len;
    const ssize_t got = process_vm_readv(tid_, &here, 1, part.data(), part.size(), 0);
    if (got != static_cast<ssize_t>(here.iov_len)) return Memory::read_again(ranges, into);
    done += got;
  }
  for (size_t i = 0; const auto& [range, at] : sorted) {
    std::copy_n(bytes.get() + offsets[i++], range.size(), into.begin() + at);
  }
  return true;
}

bool ProcessMemory::current() const {
  if (!file_) return static_cast<bool>(reopen());
  // An address that is not mapped fails; only a program that is gone reads as empty.
  char byte = 0;
  return pread(file_.get(), &byte, 1, 0) != 0;
}

bool read_present_pages(Tid tid, Address address, std::span<uint8_t> into) {
  const iovec here{into.data(), into.size()};
  const iovec there{std::bit_cast<void*>(address), into.size()};
  return process_vm_readv(tid, &here, 1, &there, 1, 0) == static_cast<ssize_t>(into.size());
}

}  // namespace stacksnap
