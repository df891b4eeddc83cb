#pragma once

#include <memory>
#include <string>

#include "workers/nf/config.h"
#include "workers/nf/packet.h"

struct bpf_program;

namespace flowshift {

// A pcap filter over IP packets. It looks through VLAN tags, MPLS labels, PPPoE and IPv6 extension
// headers, so `udp port 53` matches such packets too. A filter that names the link layer (`vlan 7`,
// `ether src ...`) sees the frame's tags, as in tcpdump.
class Filter {
 public:
  // An empty expression matches everything. Throws ConfigError.
  Filter(const std::string& expression, const ConfigPath& path);

  bool matches(const Packet& packet) const;
  bool sees_link_layer() const { return sees_link_layer_; }

 private:
  std::shared_ptr<const bpf_program> program_;
  bool sees_link_layer_ = false;
};

}  // namespace flowshift
