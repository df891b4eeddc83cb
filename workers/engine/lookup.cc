#include "workers/engine/lookup.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "workers/base/stagger.h"
#include "workers/engine/chain/tcp_state.h"

namespace flowshift {

namespace {

// Below this, few accesses leave the cache. Beyond the next, most miss the TLB too.
constexpr std::size_t kCachedTables = std::size_t{4} << 20U;
constexpr std::size_t kVastTables = std::size_t{512} << 20U;

// With its own tuple as its key. One comparison covers the three fields.
bool is_plain_and_untagged(const Layout& layout) {
  const auto word_of = [](const Layout& each) {
    std::uint32_t word = 0;
    std::memcpy(&word, reinterpret_cast<const std::byte*>(&each) + offsetof(Layout, network_offset),
                sizeof(word));
    return word;
  };
  static constexpr Layout kFields{.network_offset = 0xff, .is_plain = true, .has_other_key = true};
  static constexpr Layout kWanted{.network_offset = sizeof(EthernetHeader), .is_plain = true};
  return (word_of(layout) & word_of(kFields)) == word_of(kWanted);
}

}  // namespace

Lookup::Lookup(SharedState& shared_state, CoreId self, Executor& executor)
    : shortest_timeout_(to_millis(shared_state.chains.shortest_timeout())),
      shared_state_(&shared_state),
      io_(shared_state.core_context(self).io),
      channel_(shared_state.nic ? &shared_state.nic->channel(self) : nullptr),
      slow_(shared_state, self, executor) {
  for (std::size_t port = 0; port < ingress_.size(); ++port) {
    const auto bit = [&](Direction direction) -> std::uint8_t {
      return Flow::side_bit(shared_state.chains.sides().is_outside(port), direction);
    };
    ingress_[port] = {.untagged = scope_of(0, shared_state.chains.spaces().untagged(port)),
                      .side_bits = {bit(Direction::kForward), bit(Direction::kReply)}};
  }
}

// Takes only the usual case: a packet in the middle of a connection, like one that SlowLookup has
// checked. This one is for untagged IPv4.
template <bool kExpectsReplies>
[[gnu::always_inline]] inline bool Lookup::confirm_guess(Packet& packet, Flow* flow,
                                                         Millis now) const {
  const Layout& layout = packet.layout;
  if (flow == nullptr) [[unlikely]]
    return false;
  if (!is_plain_and_untagged(layout)) [[unlikely]]
    return confirm_any_guess(packet, *flow, now);
  const Ingress& ingress = ingress_[packet.port];
  const PlainPacket plain(packet);
  const std::uint64_t differences = (flow->ipv4_scope() ^ ingress.untagged ^ layout.protocol) |
                                    (plain.tcp_flags() & TcpSegment::kControl);
  if (differences != 0 || now - flow->last_seen > shortest_timeout_) [[unlikely]]
    return false;

  const TupleWords tuple(plain.ip().source, layout.ports);
  const bool is_forward = tuple.equals(flow->ipv4.key);
  if (!kExpectsReplies && is_forward) [[likely]] {
    if ((flow->checked_sides & ingress.side_bits[0]) == 0) return false;
    attach(packet, *flow, Direction::kForward);
  } else {
    // Requests and replies alternate at random, so a branch on the direction would miss.
    const unsigned direction = is_forward ? 0 : 1;
    const unsigned fits = 1 - direction + static_cast<unsigned>(tuple.answers(flow->ipv4.alias));
    if (fits * (flow->checked_sides & ingress.side_bits[direction]) == 0) [[unlikely]]
      return false;
    attach(packet, *flow, static_cast<Direction>(direction));
  }
  flow->last_seen = now;
  return true;
}

// The same for IPv6, for tagged frames, and for a service's members.
[[gnu::noinline, gnu::flatten]] bool Lookup::confirm_any_guess(Packet& packet, Flow& flow,
                                                               Millis now) const {
  const Layout& layout = packet.layout;
  const Ingress& ingress = ingress_[packet.port];
  if (!can_take_short_cut(layout) || (tcp_flags(packet) & TcpSegment::kControl) != 0 ||
      now - flow.last_seen > shortest_timeout_ || flow.network != layout.network ||
      scope_of(flow.protocol, flow.space) != shared_state_->chains.spaces().scope_of(packet)) {
    return false;
  }
  // A member's address is no part of the key, so an earlier packet does not vouch for it.
  if (layout.has_other_key &&
      shared_state_->chains[flow.chain].inside().checks_sources_on(packet.port))
    return false;
  const std::optional<Direction> direction =
      visit_tuple(packet.data, layout, [&](const auto& tuple) {
        const Services& services = shared_state_->chains.steering().services();
        return flow.usual_direction_of(
            layout.has_other_key ? services.fronted(tuple, layout.protocol) : tuple);
      });
  if (!direction || (flow.checked_sides & ingress.side_bits[static_cast<int>(*direction)]) == 0)
    return false;
  attach(packet, flow, *direction);
  flow.last_seen = now;
  return true;
}

// A tag spares the index. The key is compared all the same, and the rest are looked up as ever.
[[gnu::noinline]] bool Lookup::resolve_by_tag(Batch packets, Nanos now, bool run_here) {
  const FlowEntries entries = shared_state_->memory.entries();
  io_->flow_times(packets, now, times_.data());
  std::array<Packet*, kBatch> rest;
  std::size_t count = 0;
  // One that waits may end or open a flow, which those after it have to see.
  bool is_in_turn = true;
  for (std::size_t i = 0; i < packets.size(); ++i) {
    Packet& packet = *packets[i];
    if (const std::uint64_t tag = packet.tag; NicTag::is_one(tag)) {
      const auto number = shared_state_->nic->flow_number(tag, packet.shard);
      packet.flow = number ? &entries[*number] : nullptr;
      const bool is_true = number && packet.flow->match(tuple4_of(packet.data, packet.layout),
                                                        packet.layout.protocol, packet.flow->space);
      (is_true ? channel_->good_tags : channel_->bad_tags).add();
      if (is_in_turn && confirm_guess<true>(packet, packet.flow, times_[i])) continue;
      if (is_true && (tcp_flags(packet) & (unsigned{TcpHeader::kRst} | TcpHeader::kSyn)) != 0) {
        channel_->resets.try_send(NicTag::from(tag).slot);
        is_in_turn = false;
      }
      packet.hash = 0;  // Any will do: a wrong guess ends in a full search.
    }
    rest[count++] = &packet;
  }
  io_->account(Work::kTagCheck, packets.size() - count);
  return resolve_by_hash({rest.data(), count}, now, run_here);
}

bool Lookup::resolve_by_hash(Batch packets, Nanos now, bool run_here) {
  io_->account(Work::kLookup, packets.size());
  io_->flow_times(packets, now, times_.data());
  if (!shared_state_->config.prefetch) [[unlikely]]
    return resolve_one_by_one(packets);
  if (!run_here) {
    const bool found_all = resolve_staggered<false, true>(packets);
    if (shared_state_->tasks.empty()) prefetch_own_states(packets);
    return found_all;
  }
  const bool found_all = recent_replies_ != 0 ? resolve_staggered<true, true>(packets)
                                              : resolve_staggered<true, false>(packets);
  if (found_all && !packets.empty()) {
    recent_replies_ = recent_replies_ << 1U | static_cast<unsigned>(packets.back()->direction);
  }
  return found_all;
}

// A lookup waits for memory twice: for the bucket, then for the entry. So each of its three steps
// runs some packets ahead of the next, and those waits overlap with each other and with the work.
template <bool kWithState, bool kExpectsReplies>
bool Lookup::resolve_staggered(Batch packets) {
  const Shard* const shards = &shared_state_->shard(0);
  const FlowEntries entries = shared_state_->memory.entries();
  std::array<const FlowIndex::Bucket*, kBatch> buckets;
  std::array<Flow*, kBatch> guesses;
  bool found_all = true;

  const auto locate = [&](std::size_t i) {
    const Packet& packet = *packets[i];
    __builtin_prefetch(buckets[i] = &shards[packet.shard].table.bucket_of(packet.hash));
  };
  const auto guess = [&](std::size_t i) {
    const Packet& packet = *packets[i];
    Flow* flow = FlowTable::likely_flow(entries, *buckets[i], packet.hash);
    if (flow == nullptr && buckets[i]->spilled != 0) [[unlikely]] {
      const FlowIndex::Bucket& next = shards[packet.shard].table.bucket_of(packet.hash, 1);
      flow = FlowTable::likely_flow(entries, next, packet.hash);
    }
    guesses[i] = flow;
    if (flow != nullptr) entries.prefetch<kWithState>(*flow);
  };
  const auto confirm = [&](std::size_t i) {
    Packet& packet = *packets[i];
    if (confirm_guess<kExpectsReplies>(packet, guesses[i], times_[i])) [[likely]]
      return;
    packet.flow = guesses[i];
    if (!slow_.resolve(packet, times_[i])) found_all = false;
  };
  const std::size_t bytes = shared_state_->memory.bytes_in_use();
  if (bytes < kCachedTables || bytes > kVastTables) {
    stagger_in_groups(packets.size(), locate, guess, confirm);
  } else {
    stagger(packets.size(), locate, guess, confirm);
  }
  return found_all;
}

// The state of a flow that runs elsewhere is left in that core's cache.
void Lookup::prefetch_own_states(Batch packets) const {
  const FlowEntries entries = shared_state_->memory.entries();
  for (const Packet* packet : packets) {
    if (packet->flow != nullptr &&
        slice_of(packet->flow->id) >= shared_state_->shard(packet->shard).route.threshold) {
      entries.prefetch_state(*packet->flow);
    }
  }
}

// To measure what prefetching gains.
bool Lookup::resolve_one_by_one(Batch packets) {
  const FlowEntries entries = shared_state_->memory.entries();
  bool found_all = true;
  for (std::size_t i = 0; i < packets.size(); ++i) {
    Packet& packet = *packets[i];
    const FlowIndex::Bucket& bucket =
        shared_state_->shard(packet.shard).table.bucket_of(packet.hash);
    packet.flow = FlowTable::likely_flow(entries, bucket, packet.hash);
    if (!confirm_guess<true>(packet, packet.flow, times_[i]) && !slow_.resolve(packet, times_[i]))
      found_all = false;
  }
  return found_all;
}

}  // namespace flowshift
