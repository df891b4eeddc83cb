#include "experiments/verify/flow.h"

#include <arpa/inet.h>
#include <fmt/core.h>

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

}  // namespace

std::string to_string(const Flow& flow) {
  return fmt::format("{} {} > {}", protocol_name(flow), describe(flow.source, flow.network),
                     describe(flow.destination, flow.network));
}

Digest FlowHash::operator()(const Flow& flow) const {
  return combine(digest_of(std::span(&flow.source, 1)), digest_of(std::span(&flow.destination, 1)),
                 flow.protocol, flow.address_space);
}

FlowId FlowTable::id_of(const Flow& flow) {
  const auto [entry, is_new] = ids_.try_emplace(flow, size());
  if (is_new) flows_.push_back(&entry->first);
  return entry->second;
}

}  // namespace flowshift::verify
