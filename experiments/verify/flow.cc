#include "experiments/verify/flow.h"

#include <arpa/inet.h>
#include <fmt/core.h>

#include <algorithm>
#include <bit>

namespace flowshift::verify {
namespace {

std::string describe(const Endpoint& end, Network network) {
  const auto& address = end.address;
  if (network == Network::kOther) {
    return fmt::format("{:02x}:{:02x}:{:02x}:{:02x}:{:02x}:{:02x}", address[0], address[1],
                       address[2], address[3], address[4], address[5]);
  }
  const bool ipv6 = network == Network::kIpv6;
  std::array<char, INET6_ADDRSTRLEN> text{};
  inet_ntop(ipv6 ? AF_INET6 : AF_INET, address.data(), text.data(), text.size());
  if (end.port == 0) return text.data();
  return ipv6 ? fmt::format("[{}]:{}", text.data(), end.port)
              : fmt::format("{}:{}", text.data(), end.port);
}

std::string protocol_name(const Flow& flow) {
  if (flow.network == Network::kOther) return fmt::format("ether-{:04x}", flow.protocol);
  if (flow.protocol == kTcp) return "tcp";
  if (flow.protocol == kUdp) return "udp";
  if (flow.protocol == kIcmp) return "icmp";
  if (flow.protocol == kIcmpv6) return "icmp6";
  return fmt::format("ip-{}", flow.protocol);
}

Digest hash_of(const Flow& flow) {
  const auto source = std::bit_cast<std::array<std::uint64_t, 2>>(flow.source.address);
  const auto destination = std::bit_cast<std::array<std::uint64_t, 2>>(flow.destination.address);
  const std::uint64_t ports = std::uint64_t{flow.source.port} << 16U | flow.destination.port;
  return combine(source[0], source[1], ports << 16U | flow.protocol) +
         combine(flow.address_space, destination[0], destination[1]);
}

}  // namespace

std::string to_string(const Flow& flow) {
  return fmt::format("{} {} > {}", protocol_name(flow), describe(flow.source, flow.network),
                     describe(flow.destination, flow.network));
}

FlowId FlowTable::id_of(const Flow& flow) {
  if (slots_.size() <= 2 * flows_.size()) {
    slots_.assign(std::max<std::size_t>(2 * slots_.size(), 1024), kFreeSlot);
    for (FlowId id = 0; id < size(); ++id) slot_of(flows_[id]) = id;
  }
  FlowId& slot = slot_of(flow);
  if (slot == kFreeSlot) {
    slot = size();
    flows_.push_back(flow);
  }
  return slot;
}

FlowId& FlowTable::slot_of(const Flow& flow) {
  return find_slot(slots_, hash_of(flow), [&](FlowId id) { return flows_[id] == flow; });
}

}  // namespace flowshift::verify
