#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace flowshift {

// The longest record that libpcap and Wireshark accept. Longer ones are taken for corruption.
constexpr std::size_t kMaxCapturedBytes = 262144;

// The longest frame in a Record: a raw IP packet gains an Ethernet header.
constexpr std::size_t kMaxFrameBytes = kMaxCapturedBytes + 14;

constexpr std::uint64_t kTraceTicksPerSecond = 1'000'000'000;

// One packet of a trace.
struct Record {
  // The captured bytes, always of an Ethernet frame. Valid until the next read.
  std::span<const std::uint8_t> frame;
  // The length of the frame before the capture cut it; never less than frame.size().
  std::uint32_t wire_length = 0;
  // Since the Unix epoch.
  std::uint64_t timestamp_ns = 0;
};

}  // namespace flowshift
