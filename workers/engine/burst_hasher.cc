#include "workers/engine/burst_hasher.h"

namespace flowshift {
namespace {

template <typename Words>
Words member_row_of(const Words& address, unsigned shift) {
  return (address ^ address >> 16U) * 0x9e37'79b1U >> shift;
}

template <typename Words>
Words are_in(const PrefixSet& prefixes, const Words& addresses) {
  Words found{};
  for (const Prefix4& prefix : prefixes.ipv4) {
    found |= simd::where<Words>((addresses & prefix.mask.raw()) == prefix.network.raw());
  }
  return found;
}

}  // namespace

BurstHasher::BurstHasher(const SharedState& shared_state, bool has_wide_vectors)
    : steering_(&shared_state.chains.steering()),
      hasher_(shared_state.hasher),
      has_wide_vectors_(has_wide_vectors) {
  constexpr std::size_t kRowsPerMember = 16;
  constexpr std::size_t kMostRows = 16'384;
  const std::vector members = steering_->services().members_and_fronts<Be32>();
  members_.resize(
      std::bit_ceil(std::clamp<std::size_t>(kRowsPerMember * members.size(), 2, kMostRows)));
  member_shift_ = 32 - std::countr_zero(members_.size());
  for (const auto& [member, front] : members) {
    members_[member_row_of(member.address.raw(), member_shift_)] = {
        member.address.raw(), member.port.raw(), front.address.raw(), front.port.raw()};
  }
}

void BurstHasher::hash(ParsedBurst& burst) {
  simd::run(has_wide_vectors_, [this, &burst]<typename Words> {
    constexpr std::size_t kLanes = simd::kLanes<Words>;
    const std::size_t count = burst.packets.size();
    BurstMask doubtful = 0;
    for (std::size_t i = 0; i < count; i += kLanes)
      doubtful |= replace_members<Words>(burst, i) << i;
    doubtful &= ~burst.ipv6;
    for (std::size_t i = 0; i < count && burst.ipv6 != 0; i += kLanes) {
      if ((burst.ipv6 >> i & first_bits(kLanes)) != 0) doubtful |= fold_ipv6<Words>(burst, i) << i;
    }
    for_each_bit(doubtful & burst.simple, [&](std::size_t i) { replace_any_member(burst, i); });

    const FlowHasher hasher = hasher_;
    for (std::size_t i = 0; i < count; i += kLanes) {
      const TupleLanes<Words> key{.source = simd::load<Words>(&source_[i]),
                                  .destination = simd::load<Words>(&burst.destination[i]),
                                  .ports = simd::load<Words>(&ports_[i])};
      simd::store(&burst.tag[i],
                  hasher.low_half(key, simd::load<Words>(&scope_[i])) | FlowIndex::tag_of(0));
      simd::store(&burst.shard[i], steering_->ungrouped_shard_of(key));
    }
    if (steering_->is_grouped()) assign_groups<Words>(burst);
  });
}

// Requests and answers alternate at random, so this does not branch on one packet's source. Returns
// the packets that may be from a member which the rows lack.
template <typename Words>
BurstMask BurstHasher::replace_members(const ParsedBurst& burst, std::size_t first) {
  const auto ingress = simd::load<Words>(&burst.ingress[first]);
  auto source = simd::load<Words>(&burst.source[first]);
  auto ports = simd::load<Words>(&burst.ports[first]);
  auto is_doubtful = simd::where<Words>(steering_->services().may_be_folded_member<Be32>(source));
  if (simd::bits_of(is_doubtful) != 0) {
    std::array<std::uint32_t, simd::kLanes<Words>> rows;
    simd::store(rows.data(), member_row_of(source, member_shift_));
    const auto [member, member_port, front, front_port] =
        simd::gather<Words>([&](std::size_t lane) { return &members_[rows[lane]]; });
    const auto is_member =
        is_doubtful & simd::where<Words>(source == member) &
        simd::where<Words>((member_port == 0) | (member_port == (ports & 0xffffU)));
    source ^= is_member & (member ^ front);
    ports ^= is_member & (member_port ^ front_port);
    is_doubtful &= ~is_member;
  }
  simd::store(&source_[first], source);
  simd::store(&ports_[first], ports);
  simd::store(&scope_[first], CachedAction::scope_in(ingress));
  return simd::bits_of(is_doubtful);
}

// From here on an IPv6 packet passes for IPv4, with its addresses folded. Returns those that may be
// from a member.
template <typename Words>
BurstMask BurstHasher::fold_ipv6(ParsedBurst& burst, std::size_t first) {
  const auto ingress = simd::load<Words>(&burst.ingress[first]);
  const auto is_ipv6 = simd::where<Words>((ingress & CachedAction::kIsIpv6) != 0);
  const auto replace = [&](Column<std::uint32_t>& column, const Words& words) {
    simd::store(&column[first], (simd::load<Words>(&column[first]) & ~is_ipv6) | (words & is_ipv6));
  };
  const auto source =
      simd::gather<Words>([&](std::size_t lane) { return &burst.tuple6(first + lane).source; });
  const auto destination = simd::gather<Words>(
      [&](std::size_t lane) { return &burst.tuple6(first + lane).destination; });
  const Words folded_source = source[0] ^ source[1] ^ source[2] ^ source[3];
  replace(burst.source, folded_source);
  replace(burst.destination, destination[0] ^ destination[1] ^ destination[2] ^ destination[3]);
  replace(source_, folded_source);
  replace(ports_, simd::load<Words>(&burst.ports[first]));
  replace(scope_, CachedAction::scope_in(ingress) ^
                      (hasher_.salt_of(source) + hasher_.salt_of(destination)));
  const Services& services = steering_->services();
  return simd::bits_of(
      is_ipv6 & simd::where<Words>(services.may_be_folded_member<Ipv6Address>(folded_source)));
}

[[gnu::noinline]] void BurstHasher::replace_any_member(const ParsedBurst& burst, std::size_t i) {
  const std::uint32_t scope = CachedAction::scope_in(burst.ingress[i]);
  const auto note_key = [&](auto key) {
    steering_->services().replace_member(key.source, key.ports.source,
                                         static_cast<std::uint8_t>(scope));
    source_[i] = lanes_of(key).source;
    ports_[i] = lanes_of(key).ports;
    scope_[i] = scope ^ hasher_.salt_of(key);
  };
  if ((burst.ipv6 & bit_at(i)) != 0) {
    note_key(burst.tuple6(i));
  } else {
    note_key(
        std::bit_cast<Tuple4>(std::array{burst.source[i], burst.destination[i], burst.ports[i]}));
  }
}

// Steering::shard_of() for a burst. Requests and replies alternate at random, so vectors sort them.
template <typename Words>
void BurstHasher::assign_groups(ParsedBurst& burst) const {
  const bool knows_port_owners = !steering_->has_borrowed_ports() && steering_->services().empty();
  Column<std::uint32_t> hosts;
  BurstMask by_host = 0;
  BurstMask doubtful = 0;
  for (std::size_t i = 0; i < burst.packets.size(); i += simd::kLanes<Words>) {
    const auto source = simd::load<Words>(&source_[i]);
    const auto destination = simd::load<Words>(&burst.destination[i]);
    const Words from_inside = are_in(steering_->grouped_addresses(), source);
    const Words has_host = from_inside ^ are_in(steering_->grouped_addresses(), destination);
    const Words is_reply =
        knows_port_owners ? are_in(steering_->divided_addresses(), destination) : Words{};
    simd::store(&hosts[i], (source & from_inside) | (destination & ~from_inside));
    simd::store(&burst.shard[i], steering_->port_terms(simd::load<Words>(&ports_[i]) >> 16U));
    by_host |= simd::bits_of(has_host) << i;
    doubtful |= simd::bits_of(~(has_host | is_reply)) << i;
  }
  const BurstMask ipv4 = burst.simple & ~burst.ipv6;
  for_each_bit(by_host & ipv4, burst.packets.size(), [&](std::size_t i) {
    burst.shard[i] = steering_->shard_of_host(std::bit_cast<Be32>(hosts[i]));
  });
  if (((doubtful & ipv4) | burst.ipv6) != 0) assign_singly(burst, doubtful & ipv4);
}

[[gnu::noinline, gnu::flatten]] void BurstHasher::assign_singly(ParsedBurst& burst,
                                                                BurstMask ipv4) const {
  for_each_bit(ipv4, [&](std::size_t i) {
    burst.shard[i] = steering_->shard_of(
        std::bit_cast<Tuple4>(std::array{source_[i], burst.destination[i], ports_[i]}));
  });
  for_each_bit(burst.ipv6, [&](std::size_t i) {
    const auto protocol = static_cast<std::uint8_t>(CachedAction::scope_in(burst.ingress[i]));
    burst.shard[i] = steering_->shard_of(steering_->services().fronted(burst.tuple6(i), protocol));
  });
}

}  // namespace flowshift
