#pragma once

#include <sys/uio.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "workers/live/offload/virtio_header.h"
#include "workers/nf/packet.h"

namespace flowshift {

// Turns a batch into messages for the kernel, each with a VirtioHeader. TCP segments that still
// follow each other after the chains become one large frame again, which the kernel or the NIC cuts
// into the very same segments.
class Coalescer {
 public:
  struct Message {
    std::span<iovec> parts;
    std::size_t packets;
  };

  // Adds the bit of each packet that is next to another of its stream, and has right checksums.
  static std::uint64_t check_checksums(Batch packets, std::uint64_t known);

  // `mergeable` has a bit for each packet whose checksum is known to be right, since the kernel
  // makes a large frame's checksums anew. It takes at most kBatch packets.
  Coalescer(Batch packets, std::uint64_t mergeable);
  Coalescer(const Coalescer&) = delete;
  Coalescer& operator=(const Coalescer&) = delete;

  std::span<const Message> messages() const { return std::span(messages_).first(message_count_); }

 private:
  // Ethernet, IPv6, and TCP with all the options that it can have.
  static constexpr std::size_t kLongestHeaders = 14 + 40 + 60;

  struct Head {
    VirtioHeader virtio;
    std::array<std::uint8_t, kLongestHeaders> headers;
  };

  void add_single(const Packet& packet);
  void add_merged(Batch run);
  void add_part(void* data, std::size_t bytes) {
    parts_[part_count_++] = {.iov_base = data, .iov_len = bytes};
  }

  VirtioHeader nothing_to_do_{};
  std::array<Head, kBatch / 2> heads_;
  std::array<iovec, 2 * kBatch> parts_;
  std::array<Message, kBatch> messages_;
  std::size_t head_count_ = 0;
  std::size_t part_count_ = 0;
  std::size_t message_count_ = 0;
};

}  // namespace flowshift
