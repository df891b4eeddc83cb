#include "workers/engine/slow_path/executor.h"

#include <algorithm>
#include <array>
#include <bit>

namespace flowshift {
namespace {

// The first `count` packets of a batch, and a bit for each reply among them.
struct Group {
  std::size_t count;
  std::uint64_t replies;
};

// A group's replies run after its other packets, so it must end before a packet whose flow has had
// a reply in it. A hash collision may end a group early, which is harmless.
[[gnu::noinline]] Group without_overtaking(Batch packets, Group group) {
  constexpr std::uint64_t kGolden = 0x9e37'79b9'7f4a'7c15;
  std::array<std::uint64_t, 64> replied{};
  for (std::size_t i = 0; i < group.count; ++i) {
    const std::uint64_t hash = std::bit_cast<std::uintptr_t>(packets[i]->flow) * kGolden >> 52U;
    const std::uint64_t is_reply = group.replies >> i & 1U;
    std::uint64_t& word = replied[hash / 64];
    if ((word >> hash % 64 & ~is_reply & 1U) != 0) [[unlikely]]
      return {.count = i, .replies = group.replies & first_bits(i)};
    word |= is_reply << hash % 64;
  }
  return group;
}

// The packets that can go through the first one's chain together. A fragment goes alone.
Group first_group(Batch packets) {
  if (packets.front()->is_fragment) packets = packets.first(1);
  // Most batches have one chain and one direction, and a loop without branches finds that soonest.
  unsigned differences = 0;
  const unsigned usual = packets.front()->chain_and_flags();
#pragma GCC unroll 4
  for (const Packet* packet : packets) differences |= packet->chain_and_flags() ^ usual;
  if ((differences & ~Packet::kPriorityFlag) == 0) {
    const bool are_replies = packets.front()->direction == Direction::kReply;
    return {.count = packets.size(), .replies = are_replies ? first_bits(packets.size()) : 0};
  }

  const unsigned path = packets.front()->chain_and_path();
  Group group{};
  for (const Packet* packet : packets) {
    if (packet->chain_and_path() != path) break;
    group.replies |= std::uint64_t{static_cast<std::uint8_t>(packet->direction)} << group.count++;
  }
  const bool goes_one_way = group.replies == 0 || group.replies == first_bits(group.count);
  return goes_one_way ? group : without_overtaking(packets, group);
}

}  // namespace

Executor::Executor(SharedState& shared_state, CoreId self)
    : shared_state_(&shared_state),
      chains_(&shared_state.chains),
      io_(shared_state.core_context(self).io),
      stats_(&shared_state.core_context(self).stats),
      context_(shared_state.context(self)),
      sampler_(stats_->samples, shared_state.config.shards, shared_state.config.seed + self),
      order_check_(shared_state.core_context(self)),
      transmitter_(shared_state, self) {}

void Executor::run(Batch packets) {
  stats_->executed.add(packets.size());
  std::array<Packet*, kBatch> room;
  while (!packets.empty()) {
    const std::size_t count = std::min(packets.size(), quantum());
    run_and_transmit(packets.first(count), room, true);
    if (!are_chains_cheap()) transmitter_.flush_burst();
    packets = packets.subspan(count);
  }
}

Batch Executor::run_unordered(Batch packets, std::span<Packet*, kBatch> room) {
  stats_->executed.add(packets.size());
  const Batch forwarded = run_and_transmit(packets, room, false);
  if (forwarded.data() != room.data()) std::ranges::copy(forwarded, room.begin());
  return room.first(forwarded.size());
}

// Returns those that the chains forwarded. They leave in the order that they came in.
Batch Executor::run_and_transmit(Batch packets, std::span<Packet*, kBatch> room,
                                 bool checks_order) {
  BurstMask dropped = 0;
  for (std::size_t done = 0; done < packets.size();) {
    Batch rest = packets.subspan(done);
    rest = rest.first(std::clamp<std::size_t>(sampler_.untimed(), 1, rest.size()));
    const auto [count, replies] = first_group(rest);
    dropped |= (sampler_.skip(count) ? run_chain(rest.first(count), replies, checks_order)
                                     : run_timed(rest, replies, checks_order))
               << done;
    done += count;
  }
  packets = select(packets, first_bits(packets.size()) & ~dropped, room);
  if (!packets.empty()) transmitter_.transmit(packets);
  return packets;
}

// This and the next three return the packets that were dropped.
inline BurstMask Executor::run_chain(Batch packets, BurstMask replies, bool checks_order) {
  if (packets.front()->is_fragment) [[unlikely]]
    return run_fragment(packets, checks_order);
  const BurstMask others = first_bits(packets.size()) & ~replies;
  BurstMask dropped = 0;
  if (others != 0) dropped |= run_one_way(packets, others, Direction::kForward, checks_order);
  if (replies != 0) dropped |= run_one_way(packets, replies, Direction::kReply, checks_order);
  return dropped;
}

BurstMask Executor::run_one_way(Batch packets, BurstMask chosen, Direction direction,
                                bool checks_order) {
  std::array<Packet*, kBatch> room;
  const Batch running = select(packets, chosen, room);
  BurstMask dropped = 0;
  const auto drop_one = [&](const Packet& packet, Verdict reason) {
    const std::size_t position = std::ranges::find(packets, &packet) - packets.begin();
    dropped |= bit_at(position);
    transmitter_.drop(packet, reason);
  };
  const Batch forwarded =
      (*chains_)[packets.front()->chain].process(running, room, direction, context_, drop_one);
  for (const Packet* packet : checks_order ? forwarded : Batch()) {
    // An error comes from elsewhere on the path, so it has no place in the flow's order.
    if (!packet->layout.is_related)
      order_check_.check(*packet, packet->flow->last_sequence[static_cast<int>(direction)]);
  }
  return dropped;
}

[[gnu::noinline]] BurstMask Executor::run_fragment(Batch one, bool checks_order) {
  Packet& packet = *one.front();
  const std::uint64_t received = shared_state_->fragment_ids.datagram_of(packet);
  Millis now = 0;
  io_->flow_times(one, io_->now(), &now);
  const BurstMask dropped = run_one_way(one, 1, packet.direction, checks_order);
  if (dropped == 0) shared_state_->fragment_ids.keep_unique(packet, received, now);
  return dropped;
}

[[gnu::noinline]] BurstMask Executor::run_timed(Batch one, BurstMask replies, bool checks_order) {
  const Nanos start = io_->now();
  const BurstMask dropped = run_chain(one, replies, checks_order);
  sampler_.record(*one.front()->flow, one.front()->shard, start, io_->now());
  return dropped;
}

}  // namespace flowshift
