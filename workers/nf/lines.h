#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <optional>
#include <span>

#include "workers/net/line.h"
#include "workers/nf/flow.h"
#include "workers/nf/packet.h"

namespace flowshift {

// Under `shard_key: subscriber`, all that a subscriber sends and receives is one flow, whose
// forward direction is upstream. So its state is flow state, and moves as any other does.
//
// In the flow's key, the two VLAN tags take the place of the TCP or UDP ports, and the destination
// address encodes the access port. No IP packet has such a key, since protocol 255 has no ports.
class Lines {
 public:
  static constexpr std::uint8_t kProtocol = 255;

  // `ports` are an access port and a network port. An empty list means all ports. A port that an
  // earlier call has named keeps its role.
  void serve(std::span<const std::uint8_t> ports, std::optional<Be32> tunnel_end) {
    is_empty_ = false;
    for (std::size_t port = 0; port < sides_.size(); ++port) {
      const bool faces_access = ports.empty() || port == ports.front();
      const bool faces_network = ports.empty() || port == ports.back();
      if (sides_[port].is_served() || (!faces_access && !faces_network)) continue;
      sides_[port] = {.tunnel_end = tunnel_end,
                      .access_port = ports.empty() ? std::uint8_t{0} : ports.front(),
                      .faces_access = faces_access,
                      .faces_network = faces_network};
    }
  }

  bool operator==(const Lines&) const = default;

  bool empty() const { return is_empty_; }
  // Whether the port's chain terminates tunnels. If so, no frame may pass through as on a wire.
  bool has_gateway(std::uint8_t port) const { return sides_[port].tunnel_end.has_value(); }

  // Sets the layout of a subscriber's frame. False for any other.
  bool recognise(Packet& packet) const {
    const Side& side = sides_[packet.port];
    if (const TaggedHeader* tags = tagged_header(packet.frame())) {
      if (!side.is_served()) return false;
      const LineId line = LineId::of_key(tags->outer.id() << LineId::kTagBits | tags->inner.id());
      lay_out<TaggedHeader>(packet.layout, line, !side.faces_access);
      return true;
    }
    const TunnelHeader* tunnel = side.faces_network ? tunnel_header(packet.frame()) : nullptr;
    if (tunnel == nullptr || side.tunnel_end != tunnel->ip.destination) return false;
    lay_out<TunnelHeader>(packet.layout, LineId::of_key(tunnel->key.value()), true);
    return true;
  }

  // For a packet that has been recognised.
  Tuple4 key_of(const Packet& packet) const {
    return {.destination = address_of(packet.port), .ports = packet.layout.ports};
  }

  // Whether a chain with these ports can get a line's frames. An empty list means all ports.
  bool reaches(const Flow& line, std::span<const std::uint8_t> ports) const {
    return ports.empty() || std::ranges::any_of(ports, [&](std::uint8_t port) {
             return line.ipv4.key.destination == address_of(port);
           });
  }

  static bool is_line(const Flow& flow) {
    return flow.protocol == kProtocol && flow.network == Network::kIpv4 && line_of(flow).key() != 0;
  }
  static LineId line_of(const Flow& flow) { return line_in(flow.ipv4.key.ports); }
  static LineId line_of(const Packet& packet) { return line_in(packet.layout.ports); }

 private:
  Be32 address_of(std::uint8_t port) const {
    return Be32{kPortAddresses | sides_[port].access_port};
  }
  static LineId line_in(Ports tags) {
    return {.outer = tags.source.value(), .inner = tags.destination.value()};
  }

  static constexpr std::uint32_t kPortAddresses = 0xffff'ff00;

  struct Side {
    std::optional<Be32> tunnel_end;
    std::uint8_t access_port = 0;
    bool faces_access = false;
    bool faces_network = false;

    bool operator==(const Side&) const = default;
    bool is_served() const { return faces_access || faces_network; }
  };

  // In place, since a layout that is put together and then copied stalls on its small stores.
  template <typename Header>
  static void lay_out(Layout& layout, LineId line, bool is_downstream) {
    static constexpr Layout kLine{.transport_offset = sizeof(Header),
                                  .network_offset = sizeof(Header),
                                  .protocol = kProtocol,
                                  .network = Network::kLine};
    layout = kLine;
    layout.ports = std::bit_cast<Ports>(Be32{std::uint32_t{line.outer} << 16U | line.inner});
    layout.is_downstream = is_downstream;
  }

  bool is_empty_ = true;
  std::array<Side, 256> sides_{};  // By port.
};

}  // namespace flowshift
