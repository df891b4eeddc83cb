#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "workers/net/address.h"
#include "workers/net/flow_key.h"
#include "workers/net/quote.h"
#include "workers/net/toeplitz.h"
#include "workers/nf/lines.h"
#include "workers/nf/port_owners.h"
#include "workers/nf/services.h"
#include "workers/nf/types.h"

namespace flowshift {

// Maps a packet to its shard, from addresses and ports alone: the chain is not known until the
// shard's owner has looked the flow up. Both directions of a tuple get the same shard.
class Steering {
 public:
  // With `toeplitz`, a shard is the low bits of the RSS hash. That saves packets a hop where the
  // port has a RETA, but spreads regular patterns of addresses and ports less well.
  explicit Steering(std::size_t shards, bool toeplitz = false)
      : mask_(static_cast<ShardId>(shards - 1)), toeplitz_(toeplitz) {}

  // Keeps all flows of an address in `inside` in one shard.
  void group_by_address(const PrefixSet& inside) {
    inside_.add(inside);
    is_grouped_ = !inside_.empty();
  }
  // Replies to translated flows hide their inside address. Where flows are grouped by it, each
  // shard gets a share of the ports at these addresses instead.
  void divide_ports_of(const PrefixSet& outside) { outside_.add(outside); }
  // Lets a shard borrow ports outside its share at these addresses. The result lives as long as
  // this Steering.
  PortOwners& share_ports_of(const AddressNumbers& addresses) {
    return *port_owners_.emplace_back(std::make_shared<PortOwners>(addresses));
  }
  // For a cluster, whose hosts cannot see each other's PortOwners. Each outside address then
  // belongs to one shard, with all its ports: address number n goes to shard n modulo the shard
  // count.
  void give_shards_whole_addresses() { has_whole_addresses_ = true; }
  bool has_whole_addresses() const { return has_whole_addresses_; }
  std::optional<ShardId> shard_of_outside(Be32 address) const {
    if (!has_whole_addresses_) return std::nullopt;
    for (const auto& owners : port_owners_) {
      if (const auto number = owners->addresses().number_of(address)) return *number & mask_;
    }
    return std::nullopt;
  }
  std::vector<Be32> outside_addresses_of(const ShardSet& wanted) const {
    std::vector<Be32> addresses;
    for (const auto& owners : port_owners_) {
      for (std::uint64_t number = 0; number < owners->addresses().size(); ++number) {
        if (wanted[number & mask_]) addresses.push_back(owners->addresses().address_at(number));
      }
    }
    return addresses;
  }

  Services& services() { return services_; }
  const Services& services() const { return services_; }
  Lines& lines() { return lines_; }
  const Lines& lines() const { return lines_; }

  // Calls `visitor` with the tuple and protocol by which an IP packet finds its flow. They are the
  // packet's own, except for a related ICMP error and for a member of a service.
  template <typename Visitor>
  decltype(auto) visit_key(std::span<std::uint8_t> frame, const Layout& layout,
                           Visitor visitor) const {
    if (!layout.has_other_key) [[likely]] {
      return visit_tuple(frame.data(), layout,
                         [&](const auto& tuple) { return visitor(tuple, layout.protocol); });
    }
    if (layout.is_related) [[unlikely]] {
      if (const std::optional<Quote> quote = quote_of(frame, layout)) {
        const std::uint8_t protocol = quote->layout.protocol;
        return visit_tuple(quote->bytes.data(), quote->layout, [&](const auto& tuple) {
          return visitor(services_.fronted(tuple.reversed(), protocol), protocol);
        });
      }
    }
    return visit_tuple(frame.data(), layout, [&](const auto& tuple) {
      return visitor(services_.fronted(tuple, layout.protocol), layout.protocol);
    });
  }

  template <typename Address>
  ShardId shard_of(const Tuple<Address>& tuple) const {
    if (is_grouped_) [[unlikely]] {
      if (const auto shard = group_of(tuple)) return *shard;
    }
    return ungrouped_shard_of(lanes_of(tuple));
  }

  // For a flow that comes from another engine, which may have given its port to another shard.
  ShardId shard_of(const Tuple4& key, const Tuple4& alias) const {
    const bool is_hidden = !inside_.contains(key.source) && !inside_.contains(key.destination);
    return shard_of(is_grouped_ && is_hidden && inside_.contains(alias.destination) ? alias : key);
  }

  // For one tuple, or for a vector of them.
  template <typename Words>
  Words ungrouped_shard_of(const TupleLanes<Words>& tuple) const {
    const std::uint32_t mask = mask_;
    if (toeplitz_) return toeplitz::hash(tuple) & mask;
    return (pair_term(tuple.source, tuple.destination) + fold_both(tuple.ports)) & mask;
  }

  // The term that a TCP or UDP port contributes to the shard number, whatever the rest of the
  // tuple.
  ShardId port_term(Be16 port) const { return port_terms(std::uint32_t{port.raw()}); }
  // The same for a port as it lies in memory, or for a vector of them.
  template <typename Words>
  Words port_terms(const Words& ports) const {
    return (toeplitz_ ? toeplitz::hash(TupleLanes<Words>{.ports = ports}) : fold_both(ports)) &
           std::uint32_t{mask_};
  }

  // Takes a tuple in which one port is 0, and returns the port_term() that this port must have for
  // the tuple to reach shard `wanted`. A NAT uses it to choose a port without searching.
  ShardId term_to_reach(ShardId wanted, const Tuple4& with_port_zero) const {
    const unsigned rest = shard_of(with_port_zero);
    return toeplitz_ ? wanted ^ rest : (wanted - rest) & mask_;
  }

  // Whether shards go by inside address. Then port_term() is the shard of an outside port, unless
  // another has borrowed it.
  bool is_grouped() const { return is_grouped_; }
  const PrefixSet& grouped_addresses() const { return inside_; }
  const PrefixSet& divided_addresses() const { return outside_; }
  ShardId shard_of_host(Be32 address) const { return address_term(address) & mask_; }
  bool has_borrowed_ports() const {
    return has_whole_addresses_ ||
           std::ranges::any_of(port_owners_, &PortOwners::has_borrowed_ports);
  }

  // Whether each flow would have the same shard in `other`, after swap_port_owners().
  bool agrees_with(const Steering& other) const {
    return mask_ == other.mask_ && toeplitz_ == other.toeplitz_ && inside_ == other.inside_ &&
           lines_ == other.lines_ &&
           (!is_grouped_ ||
            (outside_ == other.outside_ && services_.has_fronts_of(other.services_))) &&
           port_owners_.size() == other.port_owners_.size();
  }
  void swap_port_owners(Steering& other) { port_owners_.swap(other.port_owners_); }

  std::size_t shards() const { return mask_ + std::size_t{1}; }

 private:
  template <typename Address>
  [[gnu::noinline]] std::optional<ShardId> group_of(Tuple<Address> tuple) const {
    const bool from_inside = inside_.contains(tuple.source);
    if (from_inside != inside_.contains(tuple.destination)) {
      return address_term(from_inside ? tuple.source : tuple.destination) & mask_;
    }
    if (is_divided(tuple.destination, tuple.ports.destination)) {
      return owner_of({tuple.destination, tuple.ports.destination}, tuple.source);
    }
    if (is_divided(tuple.source, tuple.ports.source))
      return owner_of({tuple.source, tuple.ports.source}, tuple.destination);
    return std::nullopt;
  }

  ShardId owner_of(Endpoint4 outside, Be32 remote) const {
    if (has_whole_addresses_)
      return shard_of_outside(outside.address).value_or(port_term(outside.port));
    for (const auto& owners : port_owners_) {
      if (!owners->has_borrowed_ports()) continue;
      if (const auto owner = owners->owner_of(outside, remote)) return *owner;
    }
    return port_term(outside.port);
  }
  ShardId owner_of(const Endpoint6& outside, const Ipv6Address& /*remote*/) const {
    return port_term(outside.port);
  }

  template <typename Address>
  bool is_divided(Address address, Be16 port) const {
    return outside_.contains(address) && !services_.is_front(address, port);
  }

  // The sum of a term for each port. Any aligned run of as many ports as there are shards reaches
  // each shard once, and ports that are all even still reach every shard.
  template <typename Words>
  static Words fold_both(const Words& ports) {
    Words both = (ports & 0x00ff'00ffU) << 8U | (ports >> 8U & 0x00ff'00ffU);
    both ^= (both >> 5U & 0x07ff'07ffU) ^ (both >> 10U & 0x003f'003fU);
    return both + (both >> 16U);
  }

  // A saved NAT mapping's port was chosen by this term, so it must never change.
  static std::uint32_t pair_term(std::uint32_t a, std::uint32_t b) {
    return (std::uint64_t{a} + b) * kMultiplier >> 52U;
  }
  // The high half of each lane's product.
  template <typename Words>
  static Words high_product(const Words& words, std::uint32_t factor) {
    const Words upper = words >> 16U;
    const Words lower = words & 0xffffU;
    const Words middle = upper * (factor & 0xffffU) + (lower * (factor & 0xffffU) >> 16U);
    const Words carried = (middle & 0xffffU) + lower * (factor >> 16U);
    return upper * (factor >> 16U) + (middle >> 16U) + (carried >> 16U);
  }
  // The same in halves, for vectors.
  template <typename Words>
  static Words pair_term(const Words& a, const Words& b) {
    constexpr std::uint32_t kHigh = kMultiplier >> 32U;
    constexpr std::uint32_t kLow = kMultiplier & 0xffff'ffffU;
    const Words sum = a + b;
    return (high_product(sum, kLow) + sum * kHigh + (reinterpret_cast<Words>(sum < a) & kLow)) >>
           20U;
  }
  static ShardId address_term(Be32 address) { return spread(address.value()); }
  static ShardId address_term(const Ipv6Address& address) {
    return spread(mix(address.high.value(), kMultiplier) ^ address.low.value());
  }
  static ShardId spread(std::uint64_t value) {
    return static_cast<ShardId>(mix(mix(value ^ kMultiplier, kMultiplier), kMultiplier));
  }

  static constexpr std::uint64_t kMultiplier = 0x9e3779b97f4a7c15;

  ShardId mask_;
  bool toeplitz_;
  bool is_grouped_ = false;
  bool has_whole_addresses_ = false;
  PrefixSet inside_;
  PrefixSet outside_;
  std::vector<std::shared_ptr<PortOwners>> port_owners_;
  Services services_;
  Lines lines_;
};

}  // namespace flowshift
