#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "workers/base/counter.h"
#include "workers/engine/shared_state.h"
#include "workers/live/port.h"

namespace flowshift {

// Why a wire or a routed hop did not forward a packet; docs/ports.md describes each. The first
// three are not reported as drops: the packet was for the hop, which dealt with it.
enum class Drop : std::uint8_t {
  kArp,
  kPing,
  kHost,
  kHostRateLimit,
  kForRouter,
  kOtherHost,
  kNotIpv4,
  kMalformed,
  kNotRoutable,
  kReversePath,
  kTtlExceeded,
  kTooLong,
  kNoRoute,
  kNoNeighbour,
  kNeighbourHoldFull,
  kLinkDown,
  kTransmitFull,
  kNone,
};

constexpr std::array<std::string_view, 17> kDropNames{
    "arp",          "ping",         "host",      "host_rate_limit", "for_router",
    "other_host",   "not_ipv4",     "malformed", "not_routable",    "reverse_path",
    "ttl_exceeded", "too_long",     "no_route",  "no_neighbour",    "neighbour_hold_full",
    "link_down",    "tx_queue_full"};
static_assert(kDropNames.size() == static_cast<std::size_t>(Drop::kNone));

constexpr bool is_local(Drop reason) { return reason <= Drop::kHost; }

// Sends or drops one core's packets, and counts them.
class alignas(kCacheLine) TxPorts {
 public:
  TxPorts(CoreId core, Driver& driver, std::span<Port* const> ports);

  // Takes them all: those that the port refuses are dropped, and all if it is not up.
  void forward(PortId port, Batch packets);
  // For a caller that has the sum of their wire lengths.
  void forward(PortId port, Batch packets, std::uint64_t bytes);
  // A frame of the worker's own making. It is not counted. False if the port lost it.
  bool originate(PortId port, std::span<std::uint8_t> frame);
  // For a packet that has left as such frames, or should have.
  void count_as_forwarded(PortId port, Packet& packet, bool has_left);
  // See Context::reshape().
  bool reshape(Packet& packet, const Extent& to);
  void drop(const Packet& packet, Drop reason);
  // What a full port refuses from now on is counted under its class in that engine.
  void serve(const SharedState& shared_state) { shared_state_ = &shared_state; }

  CoreId core() const { return core_; }

  void take_checkpoint();
  // Whether all that was sent before the checkpoint has left the ports that keep wire order.
  bool has_checkpoint_left() const;
  // Gives what was sent a moment to leave, so that another core's packets do not overtake it.
  void linger(PortId port) const;

  // For any thread.
  std::uint64_t local_packets() const {
    return dropped(Drop::kArp) + dropped(Drop::kPing) + dropped(Drop::kHost);
  }
  std::uint64_t packets_out() const;
  std::uint64_t packets_out(PortId port) const { return ports_[port].packets.get(); }
  std::uint64_t bytes_out(PortId port) const { return ports_[port].bytes.get(); }
  std::uint64_t refused_by(PortId port) const { return ports_[port].refused.get(); }
  std::uint64_t dropped(Drop reason) const { return dropped_[static_cast<int>(reason)].get(); }

 private:
  struct alignas(kCacheLine) TxPort {
    Port* port;
    std::uint64_t since_checkpoint = 0;
    Counter packets;
    Counter bytes;
    Counter refused;
  };

  void drop_refused(TxPort& tx_port, Batch packets);
  bool has_sent_all_but(const TxPort& tx_port, std::uint64_t recent) const;

  CoreId core_;
  Driver* driver_;
  const SharedState* shared_state_ = nullptr;
  std::vector<TxPort> ports_;
  std::array<Counter, kDropNames.size()> dropped_;
};

}  // namespace flowshift
