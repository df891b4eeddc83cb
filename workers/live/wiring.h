#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "workers/live/forwarding.h"

namespace flowshift {

// A bump in the wire. A packet leaves by the other port of its chain's pair. Failing that, it
// leaves by its port's partner: the other of the first pair that names the port, or the other of
// two ports, or the port itself.
class Wiring final : public Forwarding {
 public:
  Wiring(std::size_t ports, std::span<const ChainConfig> chains);

  std::size_t admit(std::span<Packet> packets, Exits& /*exits*/, Nanos /*now*/) override {
    return packets.size();
  }
  std::size_t send(Batch packets, Exits& exits, Nanos now) override;
  std::optional<Hop> hop_for(const Tuple4& before, const Tuple4& after) override;
  void serve(const Fabric& fabric) override { *this = Wiring(ports_, fabric.config.chains); }

 private:
  PortId exit_for(const Packet& packet) const {
    return packet.turns_back ? packet.port : exits_[packet.chain * ports_ + packet.port];
  }

  std::size_t ports_;
  std::vector<PortId> exits_;  // A row for each chain, and a last for frames that take none.
};

}  // namespace flowshift
