#include "workers/engine/cluster/redirector.h"

#include "workers/net/hop_limit.h"

namespace flowshift {
namespace {

// Hosts whose maps differ could send a packet back and forth, so each redirect after the first
// lowers its TTL. False if the TTL has run out.
bool try_count_hop(const Packet& packet) {
  const auto try_count = [](auto& ip) {
    if (hops_left(ip) <= 1) return false;
    count_hop(ip);
    return true;
  };
  std::uint8_t* const header = packet.data + packet.layout.network_offset;
  return packet.layout.network == Network::kIpv4 ? try_count(header_at<Ipv4Header>(header))
                                                 : try_count(header_at<Ipv6Header>(header));
}

}  // namespace

Redirector::Redirector(SharedState& shared_state, Transmitter& transmitter)
    : routes_(shared_state.config.cluster.get()),
      transmitter_(&transmitter),
      no_owner_{shared_state.chains.counter_registry().find("", kNoOwner).value_or(0)} {}

Batch Redirector::take_arrivals(Batch packets, std::span<Packet*, kBatch> room) {
  return take(packets, room, false);
}

Batch Redirector::take_released(Batch packets, std::span<Packet*, kBatch> room) {
  routes_->give_room(packets.size());
  return take(packets, room, true);
}

Batch Redirector::take(Batch packets, std::span<Packet*, kBatch> room, bool are_released) {
  using enum HostRoute::Mode;
  std::array<Packet*, kBatch> leaving;
  std::size_t served = 0;
  std::size_t redirected = 0;
  for (Packet* packet : packets) {
    HostRoutes::Shard& shard = (*routes_)[packet->shard];
    const HostRoute::Mode mode = shard.route.mode;
    auto& ethernet = header_at<EthernetHeader>(packet->data);
    const bool is_from_host = mode != kServe && routes_->is_from_host(ethernet, packet->port);
    const bool waits = mode == kExpect ? is_from_host : mode == kHold || shard.held.size() != 0;
    if (waits && !are_released) {
      hold(shard, *packet);
    } else if (mode == kServe) {
      room[served++] = packet;
    } else if (mode == kDrop || (is_from_host && !try_count_hop(*packet))) {
      transmitter_->drop_unclassified(*packet, no_owner_);
    } else {
      routes_->address(ethernet, packet->port, shard.route.host);
      leaving[redirected++] = packet;
    }
  }
  if (redirected != 0) transmitter_->redirect({leaving.data(), redirected});
  return room.first(served);
}

void Redirector::hold(HostRoutes::Shard& shard, const Packet& packet) {
  if (routes_->take_room()) {
    if (shard.buffer.push(shard.held, packet)) return;
    routes_->give_room(1);
  }
  transmitter_->drop_unclassified(packet, Verdict::kHoldFull);
}

}  // namespace flowshift
