#include "workers/net/fragment_tracker.h"

#include <algorithm>
#include <bit>

namespace flowshift {
namespace {

constexpr auto kRelaxed = std::memory_order_relaxed;

struct FirstFragment {
  Ports ports;
  std::uint16_t protocol;
  std::uint16_t has_ports;
};

// The parts of a datagram that have come, in blocks of 8 bytes: its head, and one stretch further
// on. A fragment that touches neither is forgotten, and then only time ends the record.
struct Coverage {
  std::uint16_t head_end;
  std::uint16_t start;
  std::uint16_t end;
  std::uint16_t total;  // 0 until the last fragment has come.

  Coverage with(const FragmentPlace& place) const {
    const auto from = static_cast<std::uint16_t>(place.offset / 8);
    const auto to = static_cast<std::uint16_t>((place.offset + place.size + 7) / 8);
    Coverage next = *this;
    if (place.is_last) next.total = to;
    if (from <= head_end) {
      next.head_end = std::max(head_end, to);
    } else if (end == 0 || (from <= end && to >= start)) {
      next.start = end == 0 ? from : std::min(start, from);
      next.end = std::max(end, to);
    }
    if (next.end != 0 && next.start <= next.head_end) {
      next = {.head_end = std::max(next.head_end, next.end), .total = next.total};
    }
    return next;
  }

  bool is_complete() const { return total != 0 && head_end >= total; }
};

}  // namespace

std::uint64_t datagram_hash(const FlowHasher& hasher, const std::uint8_t* frame,
                            const Layout& layout, AddressSpace space, std::uint32_t id) {
  return visit_tuple(frame, layout, [&](auto tuple) {
    // The identifier on the sender's side only, since each direction counts its own. IPv6 leaves
    // the protocol out of a datagram's identity (RFC 8200, section 4.5).
    tuple.ports = {.source = Be16{1}, .destination = Be16{0}};
    const std::uint64_t hosts =
        hasher(tuple, layout.network == Network::kIpv4 ? layout.protocol : 0, space);
    return mix(hosts ^ id, hosts | 1U);
  });
}

bool FragmentTracker::track(std::span<const std::uint8_t> frame, Layout& layout, Nanos timestamp) {
  const FragmentPlace place = place_of_fragment(frame, layout);
  return track(datagram_hash(hasher_, frame.data(), layout, AddressSpace::of(frame), place.id),
               place, layout, to_millis(timestamp), kLongestGap);
}

bool FragmentTracker::track(std::uint64_t datagram, const FragmentPlace& place, Layout& layout,
                            Millis now, Nanos longest_gap) {
  Entry* known = nullptr;
  std::uint64_t contents = 0;
  for (Entry& entry : sets_[datagram % kSets]) {
    contents = entry.contents.load(kRelaxed);
    if ((entry.seal.load(std::memory_order_acquire) ^ contents) != datagram) continue;
    known = &entry;
    break;
  }

  if (layout.fragment == Fragment::kFirst) {
    Entry& entry = known != nullptr ? *known : entry_to_reuse(datagram);
    contents = std::bit_cast<std::uint64_t>(
        FirstFragment{.ports = layout.ports,
                      .protocol = layout.protocol,
                      .has_ports = static_cast<std::uint16_t>(layout.has_ports)});
    entry.coverage.store(std::bit_cast<std::uint64_t>(Coverage{}.with(place)), kRelaxed);
    entry.last_seen.store(now, kRelaxed);
    entry.contents.store(contents, kRelaxed);
    entry.seal.store(datagram ^ contents, std::memory_order_release);
    return true;
  }
  if (known == nullptr || time_since(known->last_seen.load(kRelaxed), now) > longest_gap) {
    return false;
  }

  // If two cores do this at once, one's fragment is forgotten.
  const Coverage coverage = std::bit_cast<Coverage>(known->coverage.load(kRelaxed)).with(place);
  known->coverage.store(std::bit_cast<std::uint64_t>(coverage), kRelaxed);
  known->last_seen.store(now, kRelaxed);
  if (coverage.is_complete()) known->seal.store(0, kRelaxed);

  const auto first = std::bit_cast<FirstFragment>(contents);
  layout.ports = first.ports;
  layout.protocol = static_cast<std::uint8_t>(first.protocol);
  layout.inherits_ports = first.has_ports != 0;
  return true;
}

FragmentTracker::Entry& FragmentTracker::entry_to_reuse(std::uint64_t datagram) {
  auto& set = sets_[datagram % kSets];
  for (Entry& entry : set) {
    if (entry.seal.load(kRelaxed) == 0) return entry;
  }
  return set[turns_[datagram % kSets].fetch_add(1, kRelaxed) % kWays];
}

}  // namespace flowshift
