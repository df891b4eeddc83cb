#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "workers/engine/lines.h"
#include "workers/engine/services.h"
#include "workers/engine/types.h"
#include "workers/packet/address.h"
#include "workers/packet/flow_key.h"
#include "workers/packet/quote.h"
#include "workers/packet/toeplitz.h"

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
    if (toeplitz_) return toeplitz::hash(tuple) & mask_;
    return sum_of_terms(tuple) & mask_;
  }

  // Its low bits are the shard, where that goes by neither RSS nor the inside address.
  template <typename Address>
  static unsigned sum_of_terms(const Tuple<Address>& tuple) {
    return pair_term(tuple.source, tuple.destination) + fold_both(tuple.ports);
  }

  // A port's part in the shard, whatever the rest of the tuple.
  ShardId port_term(Be16 port) const {
    return (toeplitz_ ? toeplitz::hash(port.value()) : fold_both({.source = port})) & mask_;
  }

  // The term of the ports that take a tuple to shard `wanted`, when put in place of its port 0. So
  // a NAT can choose a port whose replies reach a given shard, without searching.
  ShardId term_to_reach(ShardId wanted, const Tuple4& with_port_zero) const {
    const unsigned rest = shard_of(with_port_zero);
    return toeplitz_ ? wanted ^ rest : (wanted - rest) & mask_;
  }

  // Whether shards go by inside address. Then port_term() is the shard of an outside port.
  bool is_grouped() const { return is_grouped_; }
  bool is_toeplitz() const { return toeplitz_; }

  std::size_t shards() const { return mask_ + std::size_t{1}; }

 private:
  template <typename Address>
  [[gnu::noinline]] std::optional<ShardId> group_of(Tuple<Address> tuple) const {
    const bool from_inside = inside_.contains(tuple.source);
    if (from_inside != inside_.contains(tuple.destination)) {
      return address_term(from_inside ? tuple.source : tuple.destination) & mask_;
    }
    if (is_divided(tuple.destination, tuple.ports.destination)) {
      return port_term(tuple.ports.destination);
    }
    if (is_divided(tuple.source, tuple.ports.source)) return port_term(tuple.ports.source);
    return std::nullopt;
  }

  template <typename Address>
  bool is_divided(Address address, Be16 port) const {
    return outside_.contains(address) && !services_.is_front(address, port);
  }

  // The sum of a term for each port. Any aligned run of as many ports as there are shards reaches
  // each shard once, and ports that are all even still reach every shard.
  static unsigned fold_both(Ports ports) {
    std::uint32_t both = std::bit_cast<Be32>(ports).value();
    both ^= (both >> 5U & 0x07ff'07ffU) ^ (both >> 10U & 0x003f'003fU);
    return both + (both >> 16U);
  }

  static unsigned pair_term(Be32 a, Be32 b) {
    return (std::uint64_t{a.raw()} + b.raw()) * kMultiplier >> 52U;
  }
  static unsigned pair_term(const Ipv6Address& a, const Ipv6Address& b) {
    return address_term(a) + address_term(b);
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
  PrefixSet inside_;
  PrefixSet outside_;
  Services services_;
  Lines lines_;
};

}  // namespace flowshift
