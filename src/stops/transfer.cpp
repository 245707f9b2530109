#include "stops/transfer.h"

#include <linux/aio_abi.h>
#include <sys/syscall.h>

#include <algorithm>
#include <bit>
#include <climits>
#include <cstring>

namespace stacksnap {
namespace {

using Shape = Transfer::Shape;

// The kernel moves no more in one call.
constexpr uint64_t kLargestTransfer = 0x7ffff000;

// The argument that has a socket call's flags, or 0.
size_t flags_at(long number) {
  if (number == SYS_sendmsg || number == SYS_recvmsg) return 2;
  const bool fourth = number == SYS_sendto || number == SYS_recvfrom || number == SYS_sendmmsg ||
                      number == SYS_recvmmsg;
  return fourth ? 3 : 0;
}

std::optional<Transfer> by_number(const Call& call, uint64_t flags) {
  const auto unless = [](bool early, const Transfer& transfer) {
    return early ? std::nullopt : std::optional(transfer);
  };
  const bool takes_any = (flags & MSG_WAITALL) == 0;
  switch (call.number) {
    case SYS_write:
    case SYS_sendto:
      return Transfer{call, Shape::Buffer};
    case SYS_writev:
      return Transfer{call, Shape::Vector};
    case SYS_pwrite64:
      return Transfer{.call = call, .has_offset = true};
    case SYS_pwritev:
      return Transfer{.call = call, .shape = Shape::Vector, .has_offset = true};
    case SYS_pwritev2:
      return unless(
          (call.args[5] & RWF_NOWAIT) != 0,
          {.call = call, .shape = Shape::Vector, .has_offset = call.args[3] != UINT64_MAX});
    case SYS_io_getevents:
    case SYS_io_pgetevents:
      // With a timeout, it may return fewer anyway.
      return unless(call.args[4] != 0,
                    {.call = call, .shape = Shape::Events, .size_at = 1, .receives = true});
    case SYS_sendmsg:
      return Transfer{call, Shape::Message};
    case SYS_sendmmsg:
      return Transfer{call, Shape::Messages};
    case SYS_sendfile:
      return Transfer{.call = call, .shape = Shape::File, .size_at = 3};
    case SYS_copy_file_range:
      return Transfer{.call = call, .shape = Shape::File, .descriptor_at = 2, .size_at = 4};
    case SYS_recvfrom:
      return unless(takes_any, {.call = call, .receives = true});
    case SYS_recvmsg:
      return unless(takes_any, {.call = call, .shape = Shape::Message, .receives = true});
    case SYS_recvmmsg:
      // With a timeout, it may have ended by itself.
      return unless((flags & MSG_WAITFORONE) != 0, {.call = call,
                                                    .shape = Shape::Messages,
                                                    .receives = true,
                                                    .finishable = call.args[4] == 0});
    default:
      return std::nullopt;
  }
}

template <typename Value>
void append_words(std::vector<uint64_t>& words, const Value& value) {
  const size_t at = words.size();
  words.resize(at + sizeof value / sizeof(uint64_t));
  std::memcpy(&words[at], &value, sizeof value);
}

}  // namespace

std::vector<iovec> read_pieces(const ProcessMemory& memory, Address vector, uint64_t count) {
  std::vector<iovec> pieces(std::min<uint64_t>(count, IOV_MAX));
  const std::span bytes(reinterpret_cast<uint8_t*>(pieces.data()), pieces.size() * sizeof(iovec));
  pieces.resize(memory.read(vector, bytes) / sizeof(iovec));
  return pieces;
}

uint64_t total_size(const std::vector<iovec>& pieces) {
  uint64_t size = 0;
  for (const iovec& piece : pieces) size += std::min<uint64_t>(piece.iov_len, kLargestTransfer);
  return size;
}

std::optional<Transfer> read_transfer(const Call& call, const ProcessMemory& memory) {
  const uint64_t flags = flags_at(call.number) != 0 ? call.args[flags_at(call.number)] : 0;
  auto transfer = (flags & MSG_DONTWAIT) == 0 ? by_number(call, flags) : std::nullopt;
  if (!transfer) return std::nullopt;
  if ((flags & (MSG_OOB | MSG_PEEK | MSG_ZEROCOPY)) != 0) transfer->finishable = false;
  uint64_t size = call.args[transfer->size_at];
  if (transfer->shape == Shape::Messages) size = std::min<uint32_t>(size, IOV_MAX);
  if (transfer->shape == Shape::Vector) transfer->pieces = read_pieces(memory, call.args[1], size);
  if (transfer->shape == Shape::Message) {
    const msghdr& header = transfer->header = memory.read<msghdr>(call.args[1]).value_or(msghdr{});
    transfer->pieces =
        read_pieces(memory, std::bit_cast<Address>(header.msg_iov), header.msg_iovlen);
    // Control data can end a receive by itself, and more of it would have nowhere to go.
    if (transfer->receives && header.msg_control != nullptr) transfer->finishable = false;
  }
  const bool has_pieces = transfer->shape == Shape::Vector || transfer->shape == Shape::Message;
  transfer->size = std::min(has_pieces ? total_size(transfer->pieces) : size, kLargestTransfer);
  return transfer;
}

bool falls_short(const Transfer& transfer, uint64_t result, const ProcessMemory& memory) {
  if (result < transfer.size || transfer.call.number != SYS_sendmmsg) return result < transfer.size;
  const auto last = memory.read<mmsghdr>(transfer.call.args[1] + (result - 1) * sizeof(mmsghdr));
  return last && last->msg_len <
                     total_size(read_pieces(memory, std::bit_cast<Address>(last->msg_hdr.msg_iov),
                                            last->msg_hdr.msg_iovlen));
}

Continuation continuation(const Transfer& transfer, uint64_t done, Address scratch) {
  Continuation next{transfer.call, transfer.size - done};
  auto& args = next.call.args;
  // The connection is made, and the peer's address is given.
  if (const size_t at = flags_at(next.call.number)) args[at] &= ~uint64_t{MSG_FASTOPEN};
  if (next.call.number == SYS_sendto || next.call.number == SYS_recvfrom) args[4] = args[5] = 0;

  if (transfer.has_offset) args[3] += done;
  if (transfer.shape == Shape::Events) {
    args[2] -= done;
    args[3] += done * sizeof(io_event);
  }
  if (transfer.shape != Shape::Vector && transfer.shape != Shape::Message) {
    if (transfer.shape == Shape::Buffer) args[1] += done;
    if (transfer.shape == Shape::Messages) args[1] += done * sizeof(mmsghdr);
    args[transfer.size_at] = next.size;
    return next;
  }

  // The caller's vector is not ours to change. So the rest of a piece goes by itself, and then the
  // pieces after it.
  size_t index = 0;
  while (done >= transfer.pieces[index].iov_len) done -= transfer.pieces[index++].iov_len;
  const bool in_header = transfer.shape == Shape::Message;
  Address vector = (in_header ? std::bit_cast<Address>(transfer.header.msg_iov) : args[1]) +
                   index * sizeof(iovec);
  size_t count = transfer.pieces.size() - index;
  if (done > 0) {
    const iovec& piece = transfer.pieces[index];
    next.size = std::min(next.size, piece.iov_len - done);
    next.scratch = {std::bit_cast<Address>(piece.iov_base) + done, next.size};
    vector = scratch;
    count = 1;
  }
  if (in_header) {
    args[1] = scratch + next.scratch.size() * sizeof(uint64_t);
    append_words(next.scratch,
                 msghdr{.msg_iov = std::bit_cast<iovec*>(vector), .msg_iovlen = count});
  } else {
    args[1] = vector;
    args[2] = count;
  }
  return next;
}

}  // namespace stacksnap
