#include "workers/packet/fragment_tracker.h"

#include <algorithm>
#include <span>

namespace flowshift {

void FragmentTracker::track(const std::uint8_t* frame, Layout& layout, std::uint32_t datagram_id) {
  const std::uint64_t fingerprint = visit_tuple(frame, layout, [&](auto tuple) {
    // The identifier on the sender's side only, since each direction counts its own. IPv6 leaves
    // the protocol out of a datagram's identity (RFC 8200, section 4.5).
    tuple.ports = {.source = Be16{1}, .destination = Be16{0}};
    const std::uint64_t hosts =
        hasher_(tuple, layout.network == Network::kIpv4 ? layout.protocol : 0);
    return mix(hosts ^ datagram_id, hosts | 1U);
  });
  const std::span set(&recent_[fingerprint % (kSlots / kWays) * kWays], kWays);

  if (layout.fragment == Fragment::kFirst) {
    std::ranges::move_backward(set.begin(), set.end() - 1, set.end());
    set.front() = {.fingerprint = fingerprint,
                   .ports = layout.ports,
                   .protocol = layout.protocol,
                   .has_ports = layout.has_ports};
  } else if (auto first = std::ranges::find(set, fingerprint, &Datagram::fingerprint);
             first != set.end()) {
    layout.ports = first->ports;
    layout.protocol = first->protocol;
    layout.inherits_ports = first->has_ports;
  }
}

}  // namespace flowshift
