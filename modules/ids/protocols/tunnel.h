// Finds the packet inside IP in IP, GRE (with ERSPAN and PPTP), VXLAN and Geneve.
#pragma once

#include <optional>

#include "modules/ids/stream/payload.h"
#include "workers/nf/packet.h"

namespace flowshift::ids {

constexpr Be16 kVxlanPort{4789};
constexpr Be16 kGenevePort{6081};

// Whether the packet says that it is of a tunnel.
inline bool is_tunnel(const Layout& layout) {
  constexpr std::uint8_t kIpv4InIp = 4;
  constexpr std::uint8_t kIpv6InIp = 41;
  if (layout.protocol == protocol::kUdp) {
    return layout.ports.destination == kVxlanPort || layout.ports.destination == kGenevePort;
  }
  return layout.protocol == protocol::kGre || layout.protocol == kIpv4InIp ||
         layout.protocol == kIpv6InIp;
}

struct Tunnelled {
  Packet packet;
  std::uint32_t network_id;  // VXLAN's or Geneve's, which tells tenants apart.
};

// For a whole packet of a tunnel. Nothing if it carries no IP.
std::optional<Tunnelled> open_tunnel(const Packet& outer);

}  // namespace flowshift::ids
