#pragma once

#include "workers/chain/chain_set.h"
#include "workers/nf/tcp_state.h"

namespace flowshift {

// Recognises a packet in the middle of a connection, like one that SlowLookup has checked before.
// Such a packet needs none of those checks.
class Established {
 public:
  explicit Established(const ChainSet& chains) : chains_(&chains) {}

  // Its direction, if it is such a packet of `flow`. The flow's time may be up all the same.
  std::optional<Direction> direction_of(const Packet& packet, const Flow& flow) const {
    if (!is_whole_with_ports(packet.layout) || (tcp_flags(packet) & TcpSegment::kControl) != 0 ||
        flow.network != packet.layout.network ||
        scope_of(flow.protocol, flow.space) != chains_->spaces().scope_of(packet)) {
      return std::nullopt;
    }
    const std::optional<Direction> direction = usual_direction_of(packet, flow);
    if (!direction || (flow.checked_sides & side_bit(packet, *direction)) == 0) return std::nullopt;
    // A member's address is no part of the key, so an earlier packet does not vouch for the source.
    const Inside& inside = (*chains_)[flow.chain].inside();
    if (!chains_->steering().services().empty() &&
        (inside.is_spoofed(packet, &flow, *direction) || inside.is_excused_by_port(packet))) {
      return std::nullopt;
    }
    return direction;
  }

  // For a packet that has passed all checks.
  void note(const Packet& packet) const {
    Flow& flow = *packet.flow;
    if (is_whole_with_ports(packet.layout) && flow.phase == FlowPhase::kActive &&
        usual_direction_of(packet, flow) == packet.direction &&
        !(*chains_)[flow.chain].inside().is_excused_by_port(packet)) {
      flow.checked_sides |= side_bit(packet, packet.direction);
    }
  }

 private:
  static bool is_whole_with_ports(const Layout& layout) {
    return layout.is_ip() && layout.has_ports && layout.fragment == Fragment::kWhole;
  }

  std::optional<Direction> usual_direction_of(const Packet& packet, const Flow& flow) const {
    const Layout& layout = packet.layout;
    return visit_tuple(packet.data, layout, [&](const auto& tuple) {
      const Services& services = chains_->steering().services();
      return flow.usual_direction_of(layout.has_other_key ? services.fronted(tuple, layout.protocol)
                                                          : tuple);
    });
  }

  unsigned side_bit(const Packet& packet, Direction direction) const {
    return Flow::side_bit(chains_->sides().is_outside(packet.port), direction);
  }

  const ChainSet* chains_;
};

}  // namespace flowshift
