#include "workers/engine/stages/fragment_ids.h"

#include <algorithm>

#include "workers/net/checksum.h"
#include "workers/net/fragment_tracker.h"
#include "workers/nf/flow.h"

namespace flowshift {

std::uint64_t FragmentIds::datagram_of(const Packet& packet) const {
  return datagram_hash(hasher_, packet.data, packet.layout, packet.flow->space,
                       place_of_fragment(packet.frame(), packet.layout).id);
}

void FragmentIds::keep_unique(Packet& packet, std::uint64_t received, Millis now) const {
  if (datagram_of(packet) == received) return;
  const FragmentPlace place = place_of_fragment(packet.frame(), packet.layout);
  const std::uint32_t id = choose(packet, place.id, received, now);
  if (id == place.id) return;
  if (packet.layout.network == Network::kIpv6) {
    header_at<Ipv6FragmentHeader>(packet.data + place.start - sizeof(Ipv6FragmentHeader)).id =
        Be32{id};
    return;
  }
  auto& ip = header_at<Ipv4Header>(packet.data + packet.layout.network_offset);
  const Be16 field{static_cast<std::uint16_t>(id)};
  ip.checksum = Checksum().replace(ip.id, field).applied_to(ip.checksum);
  ip.id = field;
}

FragmentIds::Choice FragmentIds::choice_of(const Packet& packet, std::uint32_t id,
                                           std::uint64_t received, Millis now) const {
  constexpr Millis kTick = 16;
  constexpr int kExpired = to_millis(FragmentTracker::kLongestGap) / kTick;
  const auto time = static_cast<std::uint16_t>(now / kTick);
  // Address spaces may meet further on, so the identification is unique over all of them.
  const std::uint64_t hash = datagram_hash(hasher_, packet.data, packet.layout, {}, id);
  const Claim mine{.leaving = hash >> 40U | 1U, .received = received >> 40U, .time = time};
  Choice oldest{.age = -1};
  for (std::atomic<Claim>& slot : claims_.data<Set>()[hash % kSets]) {
    const Claim seen = slot.load(std::memory_order_relaxed);
    // Another core's packet may be a little later than this one.
    const int since = static_cast<std::uint16_t>(time - seen.time + kExpired) - kExpired;
    const Choice choice{.id = id,
                        .mine = mine,
                        .slot = &slot,
                        .seen = seen,
                        .age = seen.leaving == 0 ? kExpired : std::clamp(since, 0, kExpired)};
    if (seen.leaving == mine.leaving) return choice;
    if (choice.age > oldest.age) oldest = choice;
  }
  return oldest;
}

// Every fragment of a datagram has the same choices, and the sender's own comes first. A new
// datagram takes the one that displaces the oldest claim.
std::uint32_t FragmentIds::choose(const Packet& packet, std::uint32_t id, std::uint64_t received,
                                  Millis now) const {
  const std::uint32_t mask = packet.layout.network == Network::kIpv4 ? 0xffff : 0xffff'ffff;
  const auto stride = static_cast<std::uint32_t>(received) | 1U;
  while (true) {
    Choice best = choice_of(packet, id, received, now);
    for (unsigned i = 1; i < kChoices && !best.is_taken_already(); ++i) {
      const Choice choice = choice_of(packet, (id + i * stride) & mask, received, now);
      if (choice.is_taken_already() || choice.age > best.age) best = choice;
    }
    if (best.slot->compare_exchange_weak(best.seen, best.mine, std::memory_order_relaxed))
      return best.id;
  }
}

}  // namespace flowshift
