#include "workers/engine/action_cache.h"

#include "workers/net/checksum.h"

namespace flowshift {
namespace {

constexpr std::uint32_t kCounterSetMask = (1U << CachedAction::kCounterSetBits) - 1;

// An incremental update turns a checksum of 0xffff into 0, even if nothing was rewritten. The
// output would then differ from the chain's, so such packets take the slow path.
constexpr std::uint32_t kNegativeZero = 0xffff;

// Checksum::applied_to() for vectors, with a change that has been folded to 16 bits.
template <typename Words>
Words updated(const Words& checksum, const Words& change) {
  const Words sum = (checksum ^ 0xffffU) + change;
  return ~(sum + (sum >> 16U)) & 0xffffU;
}

template <typename Address>
void note_changes(const Tuple<Address>& before, const Tuple<Address>& after, CachedAction& action) {
  Checksum change;
  change.replace(before.source, after.source).replace(before.destination, after.destination);
  action.address_change = ~unsigned{change.field().raw()};
  change.replace(before.ports.source, after.ports.source)
      .replace(before.ports.destination, after.ports.destination);
  action.tuple_change = ~unsigned{change.field().raw()};
}

}  // namespace

ActionCache::ActionCache(SharedState& shared_state, CoreId self, bool has_wide_vectors)
    : shared_state_(&shared_state),
      self_(self),
      chains_(&shared_state.chains),
      services_(&chains_->steering().services()),
      entries_(shared_state.entries()),
      tallies_(shared_state.core_context(self).stats.tallies.data()),
      order_check_(shared_state.core_context(self)),
      shortest_timeout_(to_millis(chains_->shortest_timeout())),
      has_wide_vectors_(has_wide_vectors) {}

BurstMask ActionCache::match(Burst& burst, BurstMask wanted) const {
  return simd::run(has_wide_vectors_, [=, this, &burst]<typename Words> {
    const std::size_t count = burst.packets.size();
    BurstMask hits = 0;
    for (std::size_t i = 0; i < count; i += simd::kLanes<Words>) {
      if ((wanted >> i & first_bits(simd::kLanes<Words>)) != 0) {
        hits |= match_lanes<Words>(burst, i) << i;
      }
    }
    hits &= wanted;
    for_each_bit(hits & burst.ipv6, [&](std::size_t i) {
      if (!has_ipv6_addresses(burst, i)) [[unlikely]]
        hits ^= bit_at(i);
    });
    return hits;
  });
}

// Requests and replies alternate at random, as do TCP and UDP, so nothing here branches on those.
template <typename Words>
BurstMask ActionCache::match_lanes(Burst& burst, std::size_t first) const {
  const auto where = [](const auto& comparison) { return simd::where<Words>(comparison); };
  const auto column = [first](const auto& values) { return simd::load<Words>(&values[first]); };
  const auto words_at = [&](std::size_t offset) {
    return simd::gather<Words>([&](std::size_t lane) {
      return reinterpret_cast<const std::uint8_t*>(burst.action[first + lane]) + offset;
    });
  };
  const auto forward_words = words_at(offsetof(CachedAction, forward));
  const auto reply_words = words_at(offsetof(CachedAction, reply));
  const auto more_words = words_at(offsetof(CachedAction, address_change));
  const TupleLanes<Words> forward{forward_words[0], forward_words[1], forward_words[2]};
  const TupleLanes<Words> reply{reply_words[0], reply_words[1], reply_words[2]};
  const Words& cached_ingress = forward_words[3];
  const Words& stamp = reply_words[3];
  const Words& forward_changes = more_words[0];
  const Words& last_seen = more_words[1];

  const TupleLanes<Words> tuple{column(burst.source), column(burst.destination),
                                column(burst.ports)};
  const Words ip_word = column(burst.ttl_protocol_checksum);
  const Words checksum = column(burst.checksum);
  const Words is_forward = where(tuple.difference_from(forward) == 0);
  const Words is_reply = where(tuple.difference_from(reply) == 0) & ~is_forward;
  const Words has_negative_zero =
      where(ip_word >> 16U == kNegativeZero) | where(checksum == kNegativeZero);

  const Words ingress = column(burst.ingress);
  const Words forward_side = ingress & CachedAction::kSides;
  const Words side = (forward_side & is_forward) | (forward_side << 2U & is_reply);
  const Words differences =
      ((ingress ^ cached_ingress) & ~CachedAction::kSides & ~CachedAction::kClass) |
      ((stamp ^ stamp_) & ~kCounterSetMask) | has_negative_zero;
  // A flow whose time may be up is left to the slow path, which ends it if so.
  const Words is_hit = where(differences == 0) & ~where((cached_ingress & side) == 0) &
                       where(column(burst.time) - last_seen <= shortest_timeout_);

  // A packet leaves with the reverse of the tuple that its answers come with. A reply undoes the
  // forward change, and in ones' complement a complement is a negation.
  const TupleLanes<Words> answer{forward.source ^ reply.source ^ tuple.source,
                                 forward.destination ^ reply.destination ^ tuple.destination,
                                 forward.ports ^ reply.ports ^ tuple.ports};
  const Words changes = forward_changes ^ is_reply;
  simd::scatter<Words>(
      {(ip_word & 0xffffU) | updated(ip_word >> 16U, changes & 0xffffU) << 16U, answer.destination,
       answer.source, answer.ports << 16U | answer.ports >> 16U},
      &burst.new_tuple_row[first]);

  // To UDP, zero means that there is no checksum (RFC 768).
  const Words is_udp = -(ingress & CachedAction::kIsUdp);
  Words new_checksum = updated(checksum, changes >> 16U);
  new_checksum |= is_udp & where(new_checksum == 0) & kNegativeZero;
  new_checksum &= ~(is_udp & where(checksum == 0));

  const Words direction = is_reply >> 31U;
  const Words flow_class = (cached_ingress & CachedAction::kClass) >> CachedAction::kClassShift;
  const Words packet_class =
      Packet::chain_and_flags_for(flow_class >> 1U, flow_class & 1U, direction);
  simd::store(&burst.new_checksum_and_class[first], new_checksum | packet_class << 16U);
  simd::store(&burst.is_reply[first], direction);
  simd::store(&burst.tally[first], (stamp & kCounterSetMask) << 1U | direction);
  return simd::bits_of(is_hit);
}

Endpoint6 ActionCache::member_of(const CachedAction& action, const Tuple6& key) const {
  const Endpoint6 front{.address = key.destination, .port = key.ports.destination};
  return action.member == 0 ? front : services_->member_for(front, action.member - 1);
}

// An action has room only for folded addresses, so the whole ones come from the flow's key.
bool ActionCache::has_ipv6_addresses(const Burst& burst, std::size_t i) const {
  const CachedAction& action = *burst.action[i];
  const Tuple6& key = entries_.flow_of(action).ipv6_key;
  const Tuple6& tuple = burst.tuple6(i);
  if (burst.is_reply[i] == 0) return std::memcmp(&tuple, &key, offsetof(Tuple6, ports)) == 0;
  return tuple.destination == key.source && tuple.source == member_of(action, key).address;
}

void ActionCache::apply(const Burst& burst, BurstMask hits, Counter* shard_counts) const {
  Packet* const* const packets = burst.packets.data();
  Tally* const tallies = tallies_;
  // It reads all that it needs first, since a store to a frame might change anything.
  const auto finish = [&burst, this, packets, tallies, shard_counts](std::size_t i,
                                                                     auto rewrite_tuple) {
    Packet& packet = *packets[i];
    CachedAction& action = *burst.action[i];
    std::uint8_t* const row = burst.tuple_row[i];
    const std::uint32_t is_reply = burst.is_reply[i];
    const std::uint32_t wire_length = burst.wire_length[i];
    const auto* halves = reinterpret_cast<const std::uint8_t*>(&burst.new_checksum_and_class[i]);

    rewrite_tuple(row);
    std::memcpy(row + burst.checksum_at[i], halves, sizeof(Be16));
    packet.set_chain_and_flags(simd::load<std::uint16_t>(halves + sizeof(Be16)));
    action.last_seen = burst.time[i];
    order_check_.check(packet, action.last_sequence[is_reply]);
    shard_counts[burst.shard[i]].add();
    Tally& tally = tallies[burst.tally[i]];
    tally.packets.add();
    tally.bytes.add(wire_length);
    const std::uint32_t pending = action.pending[is_reply] +=
        CachedAction::kOnePacket + wire_length;
    if ((pending & CachedAction::kPendingIsFull) != 0) [[unlikely]]
      shared_state_->credit_pending(self_, action);
  };
  simd::run(has_wide_vectors_, [=, this, &burst]<typename Words> {
    for_each_bit(hits & ~burst.ipv6, burst.packets.size(), [&](std::size_t i) {
      finish(i, [&](std::uint8_t* row) { simd::store(row, burst.new_tuple_row[i]); });
    });
    for_each_bit(hits & burst.ipv6, [&](std::size_t i) {
      finish(i, [&](std::uint8_t* /*row*/) { rewrite_ipv6(burst, i); });
    });
  });
}

void ActionCache::rewrite_ipv6(const Burst& burst, std::size_t i) const {
  const CachedAction& action = *burst.action[i];
  if (action.member == 0) return;
  Tuple6& tuple = burst.tuple6(i);
  if (burst.is_reply[i] != 0) {
    tuple.source = entries_.flow_of(action).ipv6_key.destination;
  } else {
    tuple.destination = member_of(action, tuple).address;
  }
  simd::store(&tuple.ports, std::uint32_t{burst.new_tuple_row[i][3]});
}

bool ActionCache::install(const Packet& packet, std::uint32_t ingress, Flow& flow,
                          Direction direction) const {
  if ((ingress & CachedAction::kHasLongScope) != 0) return false;
  CachedAction& cached = entries_.action_of(flow);
  if (((cached.stamp ^ stamp_) & ~kCounterSetMask) != 0) shared_state_->revoke_action(self_, flow);

  if (flow.has_action()) shared_state_->credit_pending(self_, cached);

  const Chain& chain = (*chains_)[flow.chain];
  CachedAction action = cached;
  const bool fits =
      visit_tuple(packet.data, packet.layout, [&]<typename Address>(Tuple<Address> in) {
        const std::optional out = chain.delegate(
            flow, BasicDelegation<Address>{
                      .tuple = in, .protocol = flow.protocol, .direction = direction});
        if (!out) return false;
        return direction == Direction::kForward ? fit(in, *out, flow, action)
                                                : fit(out->reversed(), in.reversed(), flow, action);
      });
  if (!fits) return false;

  if (!flow.has_action()) {
    const std::optional<CounterSet> counters = chain.counters_of(flow);
    const auto number = counters ? shared_state_->counter_sets.number_of(*counters) : std::nullopt;
    if (!number) return false;
    action.ingress =
        (ingress & ~CachedAction::kSides) | (unsigned{flow.chain} << 1U | unsigned{flow.priority})
                                                << CachedAction::kClassShift;
    action.stamp = stamp_ | *number;
    action.last_seen = flow.last_seen;
    action.last_sequence = flow.last_sequence;
    flow.note_action();
  }
  action.ingress |= (ingress & CachedAction::kSides) << 2 * static_cast<unsigned>(direction);
  cached = action;
  return true;
}

// `before` and `after` are the tuples of a forward packet. Fills in a new action, or checks that an
// existing one makes the same change.
template <typename Address>
bool ActionCache::fit(const Tuple<Address>& before, const Tuple<Address>& after, const Flow& flow,
                      CachedAction& action) const {
  if (!flow.has_action()) {
    action.forward = lanes_of(before);
    action.reply = lanes_of(after.reversed());
    note_changes(before, after, action);
  }
  if constexpr (std::is_same_v<Address, Ipv6Address>) {
    const Endpoint6 target{after.destination, after.ports.destination};
    if (!flow.has_action()) {
      const auto number =
          before == after ? std::nullopt : services_->number_of(target, flow.protocol);
      action.member = number ? *number + 1 : 0;
    }
    if (before != flow.ipv6_key || after.source != before.source ||
        after.ports.source != before.ports.source || member_of(action, before) != target) {
      return false;
    }
  }
  return action.forward == lanes_of(before) && action.reply == lanes_of(after.reversed());
}

}  // namespace flowshift
