#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "workers/base/rate_limit.h"
#include "workers/host/cluster_links.h"
#include "workers/live/tx_ports.h"

namespace flowshift {

// What the worker is to its network: a bump in the wire, or a routed hop. All cores call it at
// once, each with its own TxPorts.
class Forwarding {
 public:
  virtual ~Forwarding() = default;

  // Called at each poll of a receive queue, even an empty one. Moves the packets that are for the
  // chains to the front, and returns how many there are. The rest are dropped.
  virtual std::size_t admit(std::span<Packet> packets, TxPorts& tx_ports, Nanos now) = 0;
  // After the chains. Takes them all, and returns how many. Only TxPorts knows what went out.
  virtual std::size_t send(const TxBatch& packets, TxPorts& tx_ports, Nanos now) = 0;

  // See FunctionHost.
  virtual Exits exits_for(const Packet& packet, const AnyAddress& destination,
                          const TxPorts& tx_ports) = 0;
  // The source for an ICMP error about the packet. Nothing on a wire.
  virtual std::optional<AnyAddress> own_address_for(const Packet& /*packet*/,
                                                    const TxPorts& /*tx_ports*/) {
    return std::nullopt;
  }
  // Sends a reset or an ICMP error, whose addresses are those of its cause turned round.
  virtual void answer(const Packet& cause, std::span<std::uint8_t> frame, TxPorts& tx_ports) {
    tx_ports.originate(cause.port, frame);
  }
  // Rejections of all cores together.
  RateLimit& rejections() { return rejections_; }

  // For the control thread; see Host.
  virtual std::optional<Hop> hop_for(const Tuple4& before, const Tuple4& after) = 0;
  virtual void change_routes(const Config& /*config*/) {}
  virtual std::vector<NextHopStatus> next_hops(PortId /*port*/) const { return {}; }
  virtual std::vector<Gauge> gauges() const { return {}; }
  virtual std::vector<std::string> warnings() const { return {}; }
  // Returns once it has all the routes that the namespace had when it began.
  virtual void await_routes() {}
  virtual void offer(std::vector<NamedDescriptor>& /*offered*/) const {}
  // Any thread. A link that has come back may have other neighbours.
  virtual void on_link_change(PortId /*port*/, bool /*is_up*/) {}

  // Before any core runs. Null for a wire, which has no Ethernet address of its own.
  virtual ClusterLinks* join_cluster(std::span<Port* const> /*ports*/, const Config& /*config*/) {
    return nullptr;
  }
  // Before an engine starts, while no core runs.
  virtual void serve(const Config& config, const ChainSet& chains) = 0;
  // While no core runs: drops the packets that it still has.
  virtual void abandon(TxPorts& /*tx_ports*/) {}

 private:
  alignas(kCacheLine) RateLimit rejections_{10'000, 1000};
};

}  // namespace flowshift
