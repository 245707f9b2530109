#include "os/memory.h"

#include <sys/uio.h>
#include <unistd.h>

#include <bit>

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

size_t ProcessMemory::read(Address address, std::span<uint8_t> into) const {
  return file_ ? file_.read_at(address, into) : reopen().read_at(address, into);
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
