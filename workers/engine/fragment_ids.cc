#include "workers/engine/fragment_ids.h"

#include <algorithm>

#include "workers/engine/flow.h"
#include "workers/packet/checksum.h"
#include "workers/packet/fragment_tracker.h"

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

// Every fragment of a datagram has the same choices, and the sender's own comes first. A new
// datagram takes the one that displaces the oldest claim.
std::uint32_t FragmentIds::choose(const Packet& packet, std::uint32_t id, std::uint64_t received,
                                  Millis now) const {
  constexpr Millis kTick = 16;
  constexpr std::uint16_t kExpired = to_millis(FragmentTracker::kLongestGap) / kTick;
  struct Choice {
    std::uint32_t id;
    std::atomic<Claim>* slot;
    Claim seen;
    Claim mine;
  };
  const auto time = static_cast<std::uint16_t>(now / kTick);
  const auto age_of = [&](Claim claim) {
    // Another core's packet may be a little later than this one.
    const auto age = static_cast<std::uint16_t>(time - claim.time + kExpired);
    return claim.leaving == 0 ? kExpired : std::clamp<int>(age - kExpired, 0, kExpired);
  };
  const std::uint32_t mask = packet.layout.network == Network::kIpv4 ? 0xffff : 0xffff'ffff;
  const auto stride = static_cast<std::uint32_t>(received) | 1U;

  while (true) {
    Choice best{};
    for (unsigned i = 0; i < kChoices; ++i) {
      Choice choice{.id = (id + i * stride) & mask};
      // Address spaces may meet further on, so the identification is unique over all of them.
      const std::uint64_t hash = datagram_hash(hasher_, packet.data, packet.layout, {}, choice.id);
      choice.mine = {.leaving = hash >> 40U | 1U, .received = received >> 40U, .time = time};
      for (std::atomic<Claim>& slot : claims_.data<Set>()[hash % kSets]) {
        const Claim seen = slot.load(std::memory_order_relaxed);
        const bool has_this_id = seen.leaving == choice.mine.leaving;
        if (has_this_id || choice.slot == nullptr || age_of(seen) > age_of(choice.seen)) {
          choice.slot = &slot;
          choice.seen = seen;
        }
        if (has_this_id) break;
      }
      const bool is_mine = choice.seen.leaving == choice.mine.leaving &&
                           choice.seen.received == choice.mine.received;
      if (is_mine || i == 0 || age_of(choice.seen) > age_of(best.seen)) best = choice;
      if (is_mine) break;
    }
    if (best.slot->compare_exchange_weak(best.seen, best.mine, std::memory_order_relaxed))
      return best.id;
  }
}

}  // namespace flowshift
