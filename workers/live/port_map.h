#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "workers/live/forwarding.h"

namespace flowshift {

// A bump in the wire. A packet leaves by the other port of its chain's pair. Failing that, it
// leaves by its port's partner: the other of the first pair that names the port, or the other of
// two ports, or the port itself.
class PortMap final : public Forwarding {
 public:
  PortMap(std::size_t ports, std::span<const ChainConfig> chains);

  std::size_t admit(std::span<Packet> packets, TxPorts& /*tx_ports*/, Nanos /*now*/) override {
    return packets.size();
  }
  std::size_t send(const TxBatch& packets, TxPorts& tx_ports, Nanos now) override;
  std::optional<Hop> hop_for(const Tuple4& before, const Tuple4& after) override;
  Exits exits_for(const Packet& packet, const AnyAddress& /*destination*/,
                  const TxPorts& /*tx_ports*/) override {
    const std::size_t place = packet.chain * ports_ + packet.port;
    return place < exit_ports_.size() ? Exits(PortVlan(exit_ports_[place])) : Exits();
  }
  void serve(const Config& config, const ChainSet& /*chains*/) override { pair_up(config.chains); }

 private:
  void pair_up(std::span<const ChainConfig> chains);
  PortId exit_for(const Packet& packet) const {
    return packet.turns_back ? packet.port : exit_ports_[packet.chain * ports_ + packet.port];
  }

  std::size_t ports_;
  std::vector<PortId> exit_ports_;  // A row for each chain, and a last for frames that take none.
};

}  // namespace flowshift
