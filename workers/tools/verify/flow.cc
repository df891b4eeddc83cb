#include "workers/tools/verify/flow.h"

#include <arpa/inet.h>
#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <utility>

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

void FlowTable::add_packet(const Flow& flow) {
  batch_.push_back(flow);
  if (batch_.size() == kBatch) look_up_batch();
}

FlowId FlowTable::last_id() {
  look_up_batch();
  return ids_.back();
}

std::vector<FlowId> FlowTable::take_ids() {
  look_up_batch();
  return std::exchange(ids_, {});
}

void FlowTable::look_up_batch() {
  if (slots_.size() < 2 * (flows_.size() + kBatch)) grow();
  std::array<Digest, kBatch> hashes;
  for (std::size_t i = 0; i < batch_.size(); ++i) {
    hashes[i] = hash_of(batch_[i]);
    __builtin_prefetch(&slots_[home_slot(hashes[i], slots_.size())]);
  }
  for (std::size_t i = 0; i < batch_.size(); ++i) {
    const FlowId likely = slots_[home_slot(hashes[i], slots_.size())];
    if (likely == kFreeSlot) continue;
    // A flow can lie across two cache lines.
    __builtin_prefetch(&flows_[likely].source);
    __builtin_prefetch(&flows_[likely].address_space);
  }
  for (std::size_t i = 0; i < batch_.size(); ++i) {
    FlowId& slot = find_slot(slots_, hashes[i], [&](FlowId id) { return flows_[id] == batch_[i]; });
    if (slot == kFreeSlot) {
      slot = size();
      flows_.push_back(batch_[i]);
    }
    ids_.push_back(slot);
  }
  batch_.clear();
}

void FlowTable::grow() {
  slots_.assign(std::max<std::size_t>(4 * slots_.size(), 1024), kFreeSlot);
  for (FlowId id = 0; id < size(); ++id)
    find_slot(slots_, hash_of(flows_[id]), [](FlowId) { return false; }) = id;
}

}  // namespace flowshift::verify
