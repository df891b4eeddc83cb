#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <span>
#include <vector>

#include "workers/base/time.h"
#include "workers/net/flow_key.h"
#include "workers/net/parser.h"

namespace flowshift {

// What all fragments of one datagram have in common, if it has that identification.
std::uint64_t datagram_hash(const FlowHasher& hasher, const std::uint8_t* frame,
                            const Layout& layout, AddressSpace space, std::uint32_t id);

// Later fragments carry no ports. This gives them their first fragment's, so that a datagram stays
// with its flow. Any core may call it, since a RETA write can part a datagram's fragments.
//
// Senders use an identification again, so a record ends as soon as its datagram is complete.
class FragmentTracker {
 public:
  // A receiver waits this long for the rest of a datagram (RFC 8200, section 4.5).
  static constexpr Nanos kLongestGap = kMinute;
  // After this long, a later fragment is more likely to be of a new datagram.
  static constexpr Nanos kUsualGap = kSecond;

  explicit FragmentTracker(FlowHasher hasher = FlowHasher())
      : hasher_(hasher), sets_(kSets), turns_(kSets) {}

  // For each IP packet that is not Fragment::kWhole. False for a later fragment that comes before
  // its first, or more than `longest_gap` after the fragment before it. It keeps ports of zero.
  bool track(std::uint64_t datagram, const FragmentPlace& place, Layout& layout, Millis now,
             Nanos longest_gap);
  // The same for a packet of a capture.
  bool track(std::span<const std::uint8_t> frame, Layout& layout, Nanos timestamp);

 private:
  static constexpr std::size_t kWays = 4;
  static constexpr std::size_t kSets = 4096;

  // `seal` is the datagram XOR the contents, so a half-written entry matches nothing.
  struct Entry {
    std::atomic<std::uint64_t> seal;
    std::atomic<std::uint64_t> contents;
    std::atomic<std::uint64_t> coverage;
    std::atomic<Millis> last_seen;
  };

  Entry& entry_to_reuse(std::uint64_t datagram);

  FlowHasher hasher_;
  std::vector<std::array<Entry, kWays>> sets_;
  std::vector<std::atomic<std::uint8_t>> turns_;  // Which way of each set is overwritten next.
};

}  // namespace flowshift
