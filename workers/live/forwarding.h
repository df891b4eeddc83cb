#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "workers/live/tx_ports.h"

namespace flowshift {

// What the worker is to its network: a bump in the wire, or a routed hop. All cores call it at
// once, each with its own TxPorts.
class Forwarding {
 public:
  virtual ~Forwarding() = default;

  // At each look at a receive queue, even an empty one. Closes up the packets that are for the
  // chains, and returns how many those are. The rest are dropped.
  virtual std::size_t admit(std::span<Packet> packets, TxPorts& tx_ports, Nanos now) = 0;
  // After the chains. Takes them all, and returns how many. Only TxPorts knows what went out.
  virtual std::size_t send(const TxBatch& packets, TxPorts& tx_ports, Nanos now) = 0;

  // For the control thread; see Host::hop_for().
  virtual std::optional<Hop> hop_for(const Tuple4& before, const Tuple4& after) = 0;

  // For the control thread.
  virtual std::vector<NextHopStatus> next_hops(PortId /*port*/) const { return {}; }
  // Any thread: the port's link has come back, perhaps to other neighbours.
  virtual void on_link_up(PortId /*port*/) {}

  // Before an engine starts, while no core runs.
  virtual void serve(const SharedState& shared_state) = 0;
  // Once the cores have halted: drops the packets that it still has.
  virtual void abandon(TxPorts& /*tx_ports*/) {}
};

}  // namespace flowshift
