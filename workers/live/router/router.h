#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <variant>
#include <vector>

#include "workers/live/forwarding.h"
#include "workers/live/router/link.h"
#include "workers/live/router/messages.h"
#include "workers/live/router/rate_limit.h"
#include "workers/live/router/resolver.h"
#include "workers/live/router/route_table.h"

namespace flowshift {

// An IPv4 hop. It judges a packet before the chains, so that its errors quote what the sender sent,
// and routes it after them, by the destination that they gave it.
class Router final : public Forwarding {
 public:
  // Throws PortError.
  explicit Router(std::span<Port* const> ports);

  std::size_t admit(std::span<Packet> packets, TxPorts& tx_ports, Nanos now) override;
  std::size_t send(const TxBatch& packets, TxPorts& tx_ports, Nanos now) override;
  std::optional<Hop> hop_for(const Tuple4& before, const Tuple4& after) override;
  std::vector<NextHopStatus> next_hops(PortId port) const override {
    return resolver_.next_hops(port);
  }
  void on_link_up(PortId port) override { resolver_.doubt(port); }
  void serve(const SharedState& shared_state) override;
  void abandon(TxPorts& tx_ports) override { resolver_.abandon(tx_ports); }

 private:
  // Each returns nothing for a packet that goes on to the chains.
  std::optional<Drop> screen(const Packet& packet, TxPorts& tx_ports, Nanos now);
  std::optional<Drop> screen_ipv4(const Packet& packet, TxPorts& tx_ports, Nanos now);
  Drop take_arp(const Packet& packet, TxPorts& tx_ports);

  std::variant<Neighbour, Drop> route(const Packet& packet, TxPorts& tx_ports, Nanos now);
  void complain(const Packet& packet, IcmpError::Kind kind, Be32 source, TxPorts& tx_ports,
                Nanos now);

  bool is_own(Be32 address) const;
  bool answers_for(Be32 own, PortId port) const;
  bool is_one_host(Be32 address) const;
  bool may_come_from(Be32 source, PortId port) const;

  std::vector<Link> links_;
  RouteTable routes_;
  std::size_t mtu_;  // The smallest, since a packet's exit is not known before the chains.
  Resolver resolver_;
  alignas(kCacheLine) RateLimit errors_{1000, 50};  // RFC 1812, section 4.3.2.8.
  RateLimit echoes_{10'000, 1000};
};

}  // namespace flowshift
