#pragma once

#include <atomic>
#include <span>
#include <vector>

#include "workers/host/cluster_links.h"
#include "workers/live/router/control_plane.h"
#include "workers/live/router/ip_frame.h"
#include "workers/live/router/proxy_arp.h"

namespace flowshift {

// Carries a cluster's hellos between the control thread and a routed hop's ports, which only cores
// may use.
class HelloPorts final : public ClusterLinks {
 public:
  HelloPorts(std::span<Port* const> ports, ControlPlane& control_plane, ProxyArp& proxy_arp)
      : ports_(ports.begin(), ports.end()),
        control_plane_(&control_plane),
        proxy_arp_(&proxy_arp) {}

  // While no core runs.
  void configure(std::span<const PortTraits> ports);

  // For cores. False unless the frame is a hello.
  bool take(const Packet& packet, const LinkHeader& header);
  void serve(TxPorts& tx_ports) {
    if (!outbox_.seems_empty()) [[unlikely]]
      send_some(tx_ports);
  }

  std::vector<Link> links() const override;
  void send(const HelloFrame& hello) override { outbox_.post(hello); }
  std::optional<HelloFrame> receive() override { return inbox_.take(); }
  void listen_as(std::uint64_t addressee) override { addressee_ = addressee; }
  void announce(const std::vector<std::string>& prefixes) override;

 private:
  static constexpr std::size_t kRoom = 4096;

  void send_some(TxPorts& tx_ports);

  std::vector<Port*> ports_;
  ControlPlane* control_plane_;
  ProxyArp* proxy_arp_;
  std::array<std::uint16_t, kMaxPorts> vlans_{};
  std::array<MacAddress, kMaxPorts> macs_{};
  Mailbox<HelloFrame, kRoom> outbox_;
  Mailbox<HelloFrame, kRoom> inbox_;
  std::atomic<std::uint64_t> addressee_{0};
  std::atomic<bool> is_sending_{false};
};

}  // namespace flowshift
