#pragma once

#include <memory>
#include <string>

#include "workers/engine/config.h"
#include "workers/engine/packet.h"

struct bpf_program;

namespace flowshift {

// A pcap filter over IP packets. It looks through VLAN tags, MPLS labels and PPPoE, so `udp port
// 53` matches tagged packets too. A filter that names the link layer (`vlan 7`, `ether src ...`)
// sees the whole frame, as in tcpdump.
class Filter {
 public:
  // An empty expression matches everything. Throws ConfigError.
  Filter(const std::string& expression, const ConfigPath& path);

  bool matches(const Packet& packet) const;

 private:
  std::shared_ptr<const bpf_program> program_;
  bool sees_link_layer_ = false;
};

}  // namespace flowshift
