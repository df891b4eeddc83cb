#include "modules/nat/shared_mappings.h"

#include <algorithm>
#include <array>

namespace flowshift::nat {
namespace {

constexpr std::array kMappedProtocols{protocol::kTcp, protocol::kUdp, protocol::kIcmp};
constexpr std::size_t kPorts = 1U << 16U;
constexpr std::size_t kSlotsPerAddress = kMappedProtocols.size() * kPorts;

// Never 0.
std::uint64_t packed(Endpoint4 inside, std::uint8_t protocol) {
  return std::uint64_t{protocol} << 48U | std::uint64_t{inside.port.value()} << 32U |
         inside.address.value();
}

Endpoint4 unpacked(std::uint64_t word) {
  return {.address = Be32{static_cast<std::uint32_t>(word)},
          .port = Be16{static_cast<std::uint16_t>(word >> 32U)}};
}

}  // namespace

// No flow has more than one mapping and one peer.
SharedMappings::SharedMappings(const Pool& pool, Filtering filtering, const Config& config)
    : pool_(&pool),
      filtering_(filtering),
      hasher_(config.seed),
      slots_(pool.addresses().size() * kSlotsPerAddress * sizeof(Slot),
             Reservation::Pages::kHugeIfAvailable),
      peers_(config.max_flows * sizeof(Peer), Reservation::Pages::kHugeIfAvailable),
      memory_(config.max_flows, 0, FlowIndex::bytes_for(2 * config.max_flows, 2 * config.shards)) {
  indexes_.reserve(config.shards);
  while (indexes_.size() < config.shards) {
    indexes_.push_back({.slots_by_inside = FlowIndex(memory_), .peers = FlowIndex(memory_)});
  }
}

bool SharedMappings::maps(std::uint8_t protocol) {
  return std::ranges::count(kMappedProtocols, protocol) != 0;
}

std::optional<Endpoint4> SharedMappings::inside_of(Endpoint4 outside, std::uint8_t protocol,
                                                   AddressSpace space) const {
  const auto number = slot_number(outside, protocol);
  if (!number) return std::nullopt;
  const Slot& slot = slot_at(*number);
  const std::uint64_t word = slot.inside.load();
  const std::uint64_t its_space = slot.space.load();
  const bool is_here = its_space == space.bits() || its_space == AddressSpace::unknown().bits() ||
                       space.is_unknown != 0;
  // The owner may have given the slot to another host between the two loads.
  if (word == 0 || !is_here || slot.inside.load() != word) return std::nullopt;
  return unpacked(word);
}

std::optional<Endpoint4> SharedMappings::outside_of(ShardId shard, Endpoint4 inside,
                                                    std::uint8_t protocol,
                                                    AddressSpace space) const {
  std::optional<Endpoint4> outside;
  const auto search = [&](std::uint64_t bits) {
    return indexes_[shard].slots_by_inside.find(
        tag_of(inside, protocol, bits), [&](std::uint32_t number) {
          const Slot& slot = slot_at(number);
          if (slot.inside.load() == packed(inside, protocol) && slot.space.load() == bits) {
            outside = {.address = pool_->addresses().address_at(number / kPorts %
                                                                pool_->addresses().size()),
                       .port = Be16{static_cast<std::uint16_t>(number % kPorts)}};
          }
          return outside.has_value();
        });
  };
  if (!search(space.bits()) && indexes_[shard].unplaced != 0)
    search(AddressSpace::unknown().bits());
  return outside;
}

bool SharedMappings::is_free(Endpoint4 outside, std::uint8_t protocol) const {
  const auto number = slot_number(outside, protocol);
  return !number || slot_at(*number).inside.load() == 0;
}

bool SharedMappings::admits(ShardId shard, const Use& use) const {
  if (filtering_ != Filtering::kAddressDependent) {
    return filtering_ == Filtering::kEndpointIndependent;
  }
  return slot_at(slot_number(use)).holds(use.remote) || find_peer(shard, use);
}

bool SharedMappings::join(ShardId shard, const Use& use) {
  Slot& slot = slot_at(slot_number(use));
  if (!add_remote(shard, slot, use)) return false;
  if (slot.flows != 0) {
    const std::uint64_t unknown = AddressSpace::unknown().bits();
    if (slot.space.load() == unknown && use.space.is_unknown == 0 && index(shard, use)) {
      unindex(shard, use, unknown);
    }
    ++slot.flows;
    return true;
  }
  if (!index(shard, use)) {
    remove_remote(shard, slot, use);
    return false;
  }
  slot.flows = 1;
  slot.inside.store(packed(use.mapping.inside, use.protocol), std::memory_order_release);
  return true;
}

bool SharedMappings::leave(ShardId shard, const Use& use) {
  Slot& slot = slot_at(slot_number(use));
  remove_remote(shard, slot, use);
  if (--slot.flows != 0) return false;
  unindex(shard, use, slot.space.load());
  slot.inside.store(0, std::memory_order_release);
  return true;
}

bool SharedMappings::index(ShardId shard, const Use& use) {
  const std::uint32_t number = slot_number(use);
  const FlowIndex::Tag tag = tag_of(use.mapping.inside, use.protocol, use.space.bits());
  if (!indexes_[shard].slots_by_inside.insert(tag, number)) return false;
  indexes_[shard].unplaced += use.space.is_unknown;
  slot_at(number).space.store(use.space.bits(), std::memory_order_release);
  return true;
}

void SharedMappings::unindex(ShardId shard, const Use& use, std::uint64_t space) {
  indexes_[shard].slots_by_inside.erase(tag_of(use.mapping.inside, use.protocol, space),
                                        slot_number(use));
  if (space == AddressSpace::unknown().bits()) --indexes_[shard].unplaced;
}

std::optional<std::uint32_t> SharedMappings::slot_number(Endpoint4 outside,
                                                         std::uint8_t protocol) const {
  const auto address = pool_->addresses().number_of(outside.address);
  const auto* kind = std::ranges::find(kMappedProtocols, protocol);
  if (!address || kind == kMappedProtocols.end()) return std::nullopt;
  const std::size_t row = (kind - kMappedProtocols.begin()) * pool_->addresses().size() + *address;
  return row * kPorts + outside.port.value();
}

// Every use is of an endpoint in the pool.
std::uint32_t SharedMappings::slot_number(const Use& use) const {
  return slot_number(use.mapping.outside, use.protocol).value_or(0);
}

FlowIndex::Tag SharedMappings::tag_of(Endpoint4 inside, std::uint8_t protocol,
                                      std::uint64_t space) const {
  const Tuple4 tuple{.source = inside.address, .ports = {.source = inside.port}};
  return FlowIndex::tag_of(hasher_.in_scope(tuple, protocol | space << 16U));
}

FlowIndex::Tag SharedMappings::peer_tag(const Use& use) const {
  const Tuple4 tuple{.source = use.mapping.inside.address,
                     .destination = use.remote,
                     .ports = {.source = use.mapping.inside.port}};
  return FlowIndex::tag_of(hasher_(tuple, use.protocol));
}

std::optional<std::uint32_t> SharedMappings::find_peer(ShardId shard, const Use& use) const {
  std::optional<std::uint32_t> found;
  indexes_[shard].peers.find(peer_tag(use), [&](std::uint32_t number) {
    const Peer& peer = peer_at(number);
    if (peer.address == use.remote && peer.slot == slot_number(use)) found = number;
    return found.has_value();
  });
  return found;
}

bool SharedMappings::add_remote(ShardId shard, Slot& slot, const Use& use) {
  if (filtering_ != Filtering::kAddressDependent) return true;
  if (slot.remote == Be32{0} && use.remote != Be32{0}) {
    slot.remote = use.remote;
    return true;
  }
  if (const auto known = find_peer(shard, use)) {
    ++peer_at(*known).flows;
    return true;
  }
  const auto number = memory_.take_flow();
  if (!number) return false;
  if (!indexes_[shard].peers.insert(peer_tag(use), *number)) {
    memory_.give_back(*number);
    return false;
  }
  peer_at(*number) = {.slot = slot_number(use), .address = use.remote, .flows = 1};
  return true;
}

void SharedMappings::remove_remote(ShardId shard, Slot& slot, const Use& use) {
  if (slot.holds(use.remote)) {
    slot.remote = Be32{0};
    return;
  }
  const auto number = find_peer(shard, use);
  if (!number || --peer_at(*number).flows != 0) return;
  indexes_[shard].peers.erase(peer_tag(use), *number);
  memory_.give_back(*number);
}

}  // namespace flowshift::nat
