// Puts a flow's fragments together, so that rules see each datagram whole. No packet waits for
// that: the bytes are copied, and the fragment that completes a datagram gets its verdict.
#pragma once

#include <array>
#include <cstdint>

#include "modules/ids/rules/rule.h"
#include "modules/ids/stream/held_bytes.h"
#include "workers/base/time.h"

namespace flowshift::ids {

// Counts from 1, so that zeroed state holds none.
using DatagramNumber = std::uint32_t;

struct Datagram {
  // Whether the rule has yet to alert on this datagram. It remembers only a few.
  bool is_first_time(RuleNumber rule);

  HeldBytes bytes;  // What a capture cut off is held as zeros.
  DatagramNumber next;
  std::uint32_t id;
  std::uint32_t size;      // 0 until the last fragment has come.
  std::uint32_t captured;  // The first byte that a capture cut off, if any is.
  Nanos last_seen;
  std::uint8_t protocol;
  std::uint8_t tcp_header_size;  // 0 until a fragment has shown it.
  std::uint8_t alerts;
  std::array<RuleNumber, 7> alerted;
};

// Shared by all cores, and lock-free. Each direction of a flow has a list of its unfinished
// datagrams, newest first.
class Defragmenter {
 public:
  // The headers and the longest payload of a datagram.
  using Frame = std::array<std::uint8_t, sizeof(Ipv6Header) + 65'535>;

  struct Added {
    Datagram* datagram;  // Null if the fragment is not held.
    bool is_complete;
    bool conflicts;         // With bytes that are held. Those stay.
    std::size_t abandoned;  // Unfinished datagrams that were given up.
  };

  Defragmenter(PagePool& pages, std::size_t memory);

  // A later fragment begins a datagram only if `may_be_orphan`.
  Added add(DatagramNumber& list, const Packet& fragment, Nanos now, bool may_be_orphan);
  // A complete datagram, as a packet whose bytes are in `frame`.
  Packet assemble(const Datagram& datagram, const Packet& fragment, Frame& frame) const;
  void remove(DatagramNumber& list, const Datagram& datagram);
  // Returns how many there were.
  std::size_t clear(DatagramNumber& list);

 private:
  // As Linux's ipfrag_max_dist.
  static constexpr std::size_t kMostUnfinished = 64;

  Datagram& at(DatagramNumber number) const { return datagrams_.data<Datagram>()[number - 1]; }
  void free_first(DatagramNumber& list);
  bool store(Datagram& datagram, const Packet& fragment, const FragmentPlace& place, Added& added);

  PagePool* pages_;
  Reservation datagrams_;
  NumberPool numbers_;
};

}  // namespace flowshift::ids
