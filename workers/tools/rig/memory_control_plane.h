// A control plane without a kernel. Its user gives it routes, and answers for the neighbours.
#pragma once

#include <bit>
#include <cstring>
#include <deque>

#include "workers/live/router/rib.h"
#include "workers/live/router/router.h"

namespace flowshift {

inline Ipv6Address address_named(const std::string& text) {
  return std::visit([](const auto& each) -> Ipv6Address { return widened(each.address); },
                    parse_endpoint(text));
}

// It may have host bits.
inline RoutePrefix prefix_named(const std::string& text) {
  PrefixSet set;
  set.add_subnet_of(text);
  RoutePrefix prefix{.is_ipv6 = set.ipv4.empty()};
  if (prefix.is_ipv6) {
    const auto& [network, mask] = set.ipv6.front();
    std::memcpy(prefix.bytes.data(), &network, sizeof(network));
    prefix.length = std::popcount(mask.high.raw()) + std::popcount(mask.low.raw());
  } else {
    std::memcpy(prefix.bytes.data(), &set.ipv4.front().network, sizeof(Be32));
    prefix.length = std::popcount(set.ipv4.front().mask.raw());
  }
  return prefix;
}

inline int device_for(PortVlan link) { return link.number() + 1; }

inline RouteTarget::Hop hop_via(PortVlan link, const std::string& gateway = "") {
  RouteTarget::Hop hop{.device = device_for(link)};
  if (!gateway.empty())
    hop.gateway = std::bit_cast<std::array<std::uint8_t, 16>>(address_named(gateway));
  return hop;
}

class MemoryControlPlane final : public ControlPlane {
 public:
  explicit MemoryControlPlane(std::span<Port* const> ports)
      : rib(own_table(), taps_for(ports.size())), ports_(ports.begin(), ports.end()) {}

  bool deliver(PortId /*port*/, std::span<const std::uint8_t> frame) override {
    delivered.emplace_back(frame.begin(), frame.end());
    return true;
  }
  std::optional<Frame> receive(std::span<std::uint8_t> room) override {
    if (to_send.empty()) return std::nullopt;
    const auto [port, frame] = to_send.front();
    to_send.pop_front();
    std::ranges::copy(frame, room.begin());
    return Frame{.port = port, .size = frame.size()};
  }
  void resolve(const Question& question) override {
    const Neighbour& neighbour = question.neighbour;
    asked.push_back(neighbour.text());
    if (answers_at_once) news().post({.neighbour = neighbour, .mac = {2, 0, 0, 0, 1, 1}});
  }
  void configure(std::span<const PortTraits> ports) override {
    for (std::size_t port = 0; port < ports.size(); ++port) {
      for (const InterfaceConfig& each : ports[port].interfaces)
        add(PortVlan(port, each.vlan), each);
    }
  }
  void set_port_up(PortId port, bool is_up) override {
    rib.change_links().set_port_up(port, is_up);
    rib.publish();
  }
  std::vector<NextHopStatus> next_hops(PortId /*port*/) const override { return {}; }

  void tell(PortVlan link, const std::string& address, const MacAddress& mac) {
    news().post({.neighbour = {.address = address_named(address), .link = link}, .mac = mac});
  }

  Rib rib;
  bool answers_at_once = false;
  std::vector<std::vector<std::uint8_t>> delivered;
  std::deque<std::pair<PortId, std::vector<std::uint8_t>>> to_send;
  std::vector<std::string> asked;

 private:
  static std::vector<int> taps_for(std::size_t ports) {
    std::vector<int> taps;
    while (taps.size() < ports) taps.push_back(device_for(PortVlan(taps.size())));
    return taps;
  }

  void add(PortVlan link, const InterfaceConfig& interface) {
    using Kind = KernelLinks::Device::Kind;
    const Port& port = *ports_[link.port()];
    rib.change_links().set({.index = device_for(link),
                            .kind = link.vlan() != 0 ? Kind::kVlan : Kind::kOther,
                            .parent = device_for(PortVlan(link.port())),
                            .vlan = link.vlan(),
                            .mac = port.mac(),
                            .mtu = static_cast<std::uint16_t>(port.mtu()),
                            .is_up = true});
    const auto add_route = [&](const std::string& to, Path::Kind kind) {
      rib.add({.prefix = prefix_named(to), .target = {.kind = kind, .hops = {hop_via(link)}}},
              Rib::Place::kLast);
    };
    for (const std::string& text : interface.addresses) {
      const std::string host = text.substr(0, text.find('/'));
      rib.change_links().add_address(device_for(link), address_named(host));
      add_route(host, Path::Kind::kLocal);
      add_route(text, Path::Kind::kForward);
    }
    for (const auto& [network, mask] : interface.subnets().ipv4)
      add_route(to_string(Be32{network.value() | ~mask.value()}), Path::Kind::kSubnetBroadcast);
    for (const auto& [to, via] : interface.routes) {
      KernelRoute route{.prefix = prefix_named(to)};
      for (const std::string& gateway : via) route.target.hops.push_back(hop_via(link, gateway));
      rib.add(route, Rib::Place::kLast);
    }
    rib.publish();
  }

  std::vector<Port*> ports_;
};

}  // namespace flowshift
