#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "workers/base/reservation.h"
#include "workers/net/flow_key.h"
#include "workers/nf/packet.h"

namespace flowshift {

// A chain that rewrites addresses can give two senders' datagrams the same addresses and
// identification, and the receiver would then join their fragments. This gives the second of them
// another identification (RFC 6864, section 5.3.1). Any core may call it.
class FragmentIds {
 public:
  explicit FragmentIds(FlowHasher hasher) : hasher_(hasher), claims_(kSets * sizeof(Set)) {}

  // For a fragment that has been looked up.
  std::uint64_t datagram_of(const Packet& packet) const;
  // For one that its chain has forwarded. `received` is what datagram_of() said before the chain.
  void keep_unique(Packet& packet, std::uint64_t received, Millis now) const;

 private:
  static constexpr std::size_t kSets = 1U << 15U;
  static constexpr unsigned kChoices = 4;

  struct Claim {
    // Parts of the datagram's hash as it leaves, and as it came.
    std::uint64_t leaving : 24;
    std::uint64_t received : 24;
    std::uint64_t time : 16;  // Of its latest fragment.
  };
  using Set = std::array<std::atomic<Claim>, 4>;

  struct Choice {
    std::uint32_t id;
    Claim mine;
    std::atomic<Claim>* slot;  // Of that identification's claim, or else of its set's oldest.
    Claim seen;                // What that slot held.
    int age;

    // By an earlier fragment of this datagram.
    bool is_taken_already() const {
      return seen.leaving == mine.leaving && seen.received == mine.received;
    }
  };

  Choice choice_of(const Packet& packet, std::uint32_t id, std::uint64_t received,
                   Millis now) const;
  std::uint32_t choose(const Packet& packet, std::uint32_t id, std::uint64_t received,
                       Millis now) const;

  FlowHasher hasher_;
  Reservation claims_;
};

}  // namespace flowshift
