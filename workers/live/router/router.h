#pragma once

#include <bitset>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "workers/live/forwarding.h"
#include "workers/live/router/hello_ports.h"
#include "workers/live/router/host_traffic.h"
#include "workers/live/router/ip_frame.h"
#include "workers/live/router/messages.h"
#include "workers/live/router/resolver.h"

namespace flowshift {

// A hop for IPv4 and IPv6. It judges a packet before the chains (ingress.cc), so that its errors
// quote what the sender sent, and routes it after them, by the destination that they gave it.
class Router final : public Forwarding {
 public:
  Router(std::unique_ptr<ControlPlane> control_plane, std::size_t ports);

  std::size_t admit(std::span<Packet> packets, TxPorts& tx_ports, Nanos now) override;
  std::size_t send(const TxBatch& packets, TxPorts& tx_ports, Nanos now) override;
  Exits exits_for(const Packet& packet, const AnyAddress& destination,
                  const TxPorts& tx_ports) override;
  std::optional<AnyAddress> own_address_for(const Packet& packet, const TxPorts& tx_ports) override;
  void answer(const Packet& cause, std::span<std::uint8_t> frame, TxPorts& tx_ports) override;

  std::optional<Hop> hop_for(const Tuple4& before, const Tuple4& after) override;
  void change_routes(const Config& config) override { control_plane_->configure(config.ports); }
  std::vector<NextHopStatus> next_hops(PortId port) const override {
    return control_plane_->next_hops(port);
  }
  std::vector<Gauge> gauges() const override { return control_plane_->gauges(); }
  std::vector<std::string> warnings() const override { return control_plane_->warnings(); }
  void await_routes() override { control_plane_->await_routes(); }
  void offer(std::vector<NamedDescriptor>& offered) const override {
    control_plane_->offer(offered);
  }
  void on_link_change(PortId port, bool is_up) override;
  ClusterLinks* join_cluster(std::span<Port* const> ports, const Config& config) override;
  void serve(const Config& config, const ChainSet& chains) override;
  void abandon(TxPorts& tx_ports) override { resolver_.abandon(tx_ports); }

 private:
  using Reader = ForwardingTable::Reader;
  class OutputBatcher;

  // What each step needs besides its packet.
  struct Burst {
    const Reader& table;
    TxPorts& tx_ports;
    Nanos now;
  };

  // Each returns Drop::kNone for a packet that goes on.
  Drop screen(const Packet& packet, const Burst& burst);
  Drop screen_other(const Packet& packet, const LinkHeader& header,
                    const RoutedInterface* interface, const Burst& burst);
  template <typename Header>
  Drop screen_ip(const Packet& packet, const LinkHeader& header, const RoutedInterface& interface,
                 const Burst& burst);
  template <typename Header>
  Drop screen_unroutable(const Packet& packet, const Header& ip, const Burst& burst);
  template <typename Header>
  Drop screen_own(const Packet& packet, const Header& ip, const Path& back, const Path& path,
                  const Burst& burst);
  template <typename Header>
  Drop screen_long(const Packet& packet, const Header& ip, const Path& path, const Burst& burst);

  template <typename Header>
  Drop route(Packet& packet, const LinkHeader& header, const Burst& burst, OutputBatcher& batcher);
  template <typename Header>
  Drop refuse(const Packet& packet, const Header& ip, PortVlan entry, const Path& path,
              const Burst& burst);
  template <typename Header>
  void adapt_to_mtu(Packet& packet, const LinkHeader& header, Header& ip, const NextHop& hop,
                    const Burst& burst);

  template <typename Address>
  bool may_come_from(const Address& source, const Path& back, PortVlan link,
                     const Reader& table) const {
    return back.leaves_by(link) && !proxy_arp_.answers_for(source, link, table);
  }
  static std::optional<AnyAddress> own_address_for(const Packet& packet, const Reader& table);
  void send_icmp_error(const Packet& packet, const IcmpError& error, const Burst& burst);
  void answer(const Packet& cause, std::span<std::uint8_t> frame, const Reader& table,
              TxPorts& tx_ports);
  template <typename Header>
  bool address_by_route(std::span<std::uint8_t> frame, std::size_t offset, PortVlan link,
                        const Reader& table);

  std::unique_ptr<ControlPlane> control_plane_;
  std::bitset<kMaxPorts> checks_source_;
  std::bitset<kMaxPorts> is_outside_;
  ProxyArp proxy_arp_;
  SharedAddresses shared_;
  HostTraffic host_;
  Resolver resolver_;
  // In a cluster.
  const HostRoutes* host_routes_ = nullptr;
  std::unique_ptr<HelloPorts> hellos_;
  alignas(kCacheLine) RateLimit errors_{1000, 50};  // RFC 1812, section 4.3.2.8.
  RateLimit too_big_errors_{1000, 50};              // Apart, since connections stall without them.
  std::atomic<std::uint16_t> fragment_ids_{0};
};

}  // namespace flowshift
