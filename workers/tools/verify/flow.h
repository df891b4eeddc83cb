#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <string>
#include <vector>

#include "workers/tools/verify/digest.h"
#include "workers/tools/verify/layers.h"

namespace flowshift::verify {

struct Endpoint {
  std::array<std::uint8_t, 16> address{};  // IPv4 and MAC addresses fill the front.
  std::uint16_t port = 0;                  // An echo's identifier is the port of its requester.

  bool operator==(const Endpoint&) const = default;
};

// One direction of a connection, as one capture shows it.
struct Flow {
  Endpoint source;
  Endpoint destination;
  std::uint16_t protocol = 0;  // The EtherType, if this is not IP.
  Network network = Network::kOther;
  std::uint64_t address_space = 0;

  bool operator==(const Flow&) const = default;
};

// Such as "udp 10.0.0.7:5000 > 192.0.2.1:53".
std::string to_string(const Flow& flow);

using FlowId = std::uint32_t;
constexpr FlowId kNoFlow = std::numeric_limits<FlowId>::max();

// Numbers the flows of both captures in order of appearance. An unchanged flow has one number.
// Packets are looked up in batches, so that their cache misses overlap.
class FlowTable {
 public:
  void add_packet(const Flow& flow);
  // The flow of the packet that was added last.
  FlowId last_id();
  // The flow of each packet that was added since the previous call.
  std::vector<FlowId> take_ids();

  const Flow& operator[](FlowId id) const { return flows_[id]; }
  FlowId size() const { return flows_.size(); }

 private:
  static constexpr std::size_t kBatch = 64;

  void look_up_batch();
  void grow();

  std::vector<Flow> flows_;
  std::vector<FlowId> slots_;
  std::vector<Flow> batch_;
  std::vector<FlowId> ids_;
};

}  // namespace flowshift::verify
