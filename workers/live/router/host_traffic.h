#pragma once

#include <atomic>
#include <deque>
#include <vector>

#include "workers/base/rate_limit.h"
#include "workers/live/router/control_plane.h"
#include "workers/live/router/proxy_arp.h"
#include "workers/live/router/shared_addresses.h"

namespace flowshift {

// Carries frames between the ports and the control plane.
class HostTraffic {
 public:
  // Each has a rate of its own on each port, so that a flood from afar cannot starve ARP or BFD.
  // A TTL of 255 proves that a packet came one hop, and a source on the link only claims it.
  enum class Sender : std::uint8_t { kResolution, kOneHopAway, kOnLink, kRemote };

  HostTraffic(ControlPlane& control_plane, ProxyArp& proxy_arp, SharedAddresses& shared,
              std::size_t ports);

  // Copies the frame. Returns `kind`, or why the control plane did not get it.
  Drop deliver(const Packet& packet, Sender sender, Drop kind, Nanos now);

  // Transmits what the control plane has sent. Any core may call it at each poll, and none waits
  // for another.
  void serve(TxPorts& tx_ports, Nanos now) {
    if (now >= due_.load(std::memory_order_relaxed)) [[unlikely]]
      send_frames(tx_ports, now);
  }

 private:
  void send_frames(TxPorts& tx_ports, Nanos now);

  ControlPlane* control_plane_;
  ProxyArp* proxy_arp_;
  SharedAddresses* shared_;
  std::deque<RateLimit> limits_;          // By port, and then by sender.
  std::deque<RateLimit> station_limits_;  // By a hash of those and the Ethernet source.
  std::vector<std::uint8_t> frame_;

  alignas(kCacheLine) std::atomic<Nanos> due_{0};
  std::atomic<bool> is_served_{false};
};

}  // namespace flowshift
