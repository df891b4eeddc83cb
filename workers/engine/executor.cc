#include "workers/engine/executor.h"

#include <algorithm>
#include <array>
#include <bit>

namespace flowshift {
namespace {

constexpr std::size_t kMaxQuantum = 128;

// The first `count` packets of a batch, and a bit for each reply among them.
struct Group {
  std::size_t count;
  std::uint64_t replies;
};

constexpr std::uint64_t first_bits(std::size_t count) { return ~std::uint64_t{0} >> (64 - count); }

// A group's replies run after its other packets, so it must end before a packet whose flow has had
// a reply in it. A few groups end early for nothing.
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
      context_(self, *io_, stats_->named.data(), shared_state.core_context(self).log),
      sampler_(stats_->samples, shared_state.config.shards, shared_state.config.seed + self) {}

void Executor::run(Batch packets) {
  stats_->executed.add(packets.size());
  std::array<Packet*, kBatch> room;
  while (!packets.empty()) {
    const std::size_t count = std::min(packets.size(), quantum_);
    run_and_transmit(packets.first(count), room, kIsMovable);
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
  Mask dropped = 0;
  for (std::size_t done = 0; done < packets.size();) {
    Batch rest = packets.subspan(done);
    if (kIsMovable) rest = rest.first(std::clamp<std::size_t>(sampler_.untimed(), 1, rest.size()));
    const auto [count, replies] = first_group(rest);
    dropped |=
        (!kIsMovable || sampler_.skip(count) ? run_chain(rest.first(count), replies, checks_order)
                                             : run_timed(rest, replies, checks_order))
        << done;
    done += count;
  }
  if (dropped != 0) [[unlikely]] {
    std::size_t count = 0;
    for (Mask left = first_bits(packets.size()) & ~dropped; left != 0; left &= left - 1) {
      room[count++] = packets[std::countr_zero(left)];
    }
    packets = room.first(count);
  }
  if (!packets.empty()) transmit(packets);
  return packets;
}

// This and the next three return the packets that were dropped.
inline Executor::Mask Executor::run_chain(Batch packets, Mask replies, bool checks_order) {
  if (packets.front()->is_fragment) [[unlikely]]
    return run_fragment(packets, checks_order);
  const Mask others = first_bits(packets.size()) & ~replies;
  Mask dropped = 0;
  if (others != 0) dropped |= run_one_way(packets, others, Direction::kForward, checks_order);
  if (replies != 0) dropped |= run_one_way(packets, replies, Direction::kReply, checks_order);
  return dropped;
}

Executor::Mask Executor::run_one_way(Batch packets, Mask chosen, Direction direction,
                                     bool checks_order) {
  std::array<Packet*, kBatch> room;
  Batch running = packets;
  if (chosen != first_bits(packets.size())) {
    std::size_t count = 0;
    for (; chosen != 0; chosen &= chosen - 1) room[count++] = packets[std::countr_zero(chosen)];
    running = {room.data(), count};
  }
  Mask dropped = 0;
  const auto drop_one = [&](const Packet& packet, Verdict reason) {
    const std::size_t position = std::ranges::find(packets, &packet) - packets.begin();
    dropped |= Mask{1} << position;
    drop(packet, reason);
  };
  const Batch forwarded =
      (*chains_)[packets.front()->chain].process(running, room, direction, context_, drop_one);
  if (checks_order) check_order(forwarded, direction);
  return dropped;
}

[[gnu::noinline]] Executor::Mask Executor::run_fragment(Batch one, bool checks_order) {
  Packet& packet = *one.front();
  const std::uint64_t received = shared_state_->fragment_ids.datagram_of(packet);
  Millis now = 0;
  io_->flow_times(one, io_->now(), &now);
  const Mask dropped = run_one_way(one, 1, packet.direction, checks_order);
  if (dropped == 0) shared_state_->fragment_ids.keep_unique(packet, received, now);
  return dropped;
}

[[gnu::noinline]] Executor::Mask Executor::run_timed(Batch one, Mask replies, bool checks_order) {
  const Nanos start = io_->now();
  const Mask dropped = run_chain(one, replies, checks_order);
  sampler_.record(*one.front(), start, io_->now());
  quantum_ = std::clamp<std::size_t>(kQuantum / (sampler_.typical_cost() + 1), 1, kMaxQuantum);
  return dropped;
}

void Executor::check_order(Batch packets, Direction direction) {
#pragma GCC unroll 4
  for (const Packet* each : packets) {
    const Packet& packet = *each;
    // An error comes from elsewhere on the path, so it has no place in the flow's order.
    if (packet.layout.is_related) [[unlikely]]
      continue;
    std::uint64_t& latest = packet.flow->last_sequence[static_cast<int>(direction)];
    if (was_overtaken(packet.sequence, latest)) [[unlikely]] {
      (io_->came_out_of_order(packet) ? stats_->input_reordered : stats_->reordered).add();
    } else {
      latest = packet.sequence;
    }
  }
}

void Executor::pass(Packet& packet) {
  packet.chain = static_cast<ChainId>(chains_->size());
  packet.priority = packet.turns_back = packet.is_fragment = false;
  packet.direction = Direction::kForward;
  transmit(std::array{&packet});
}

void Executor::transmit(Batch packets) {
  const Batch sent = packets.first(io_->transmit(packets));
  if constexpr (kIsMovable) record_departures(sent);
  stats_->packets_out.add(sent.size());
  for (const Packet* refused : packets.subspan(sent.size())) drop(*refused, Verdict::kTransmitFull);
}

// Neighbours often came in one burst and took one chain, and are then recorded at once.
void Executor::record_departures(Batch packets) {
  const Nanos now = io_->now();
  std::uint64_t bytes = 0;
  while (!packets.empty()) {
    const Nanos arrival = packets.front()->arrival;
    const ChainId chain = packets.front()->chain;
    std::size_t alike = 0;
    std::size_t with_priority = 0;
#pragma GCC unroll 4
    for (const Packet* packet : packets) {
      if (packet->arrival != arrival || packet->chain != chain) break;
      bytes += packet->wire_length;
      with_priority += static_cast<std::size_t>(packet->priority);
      ++alike;
    }
    for (const bool priority : {false, true}) {
      if (const std::size_t count = priority ? with_priority : alike - with_priority; count != 0) {
        stats_->latencies[CoreStats::latency_index(chain, priority)].record(elapsed(arrival, now),
                                                                            count);
      }
    }
    packets = packets.subspan(alike);
  }
  stats_->bytes_out.add(bytes);
}

[[gnu::noinline]] void Executor::drop(const Packet& packet, Verdict reason) {
  shared_state_->count_for_class(context_.core(), packet, reason);
  discard(packet, reason);
}

[[gnu::noinline]] void Executor::drop_unclassified(const Packet& packet, Verdict reason) {
  shared_state_->count_for_likely_class(context_.core(), packet, reason, io_->is_marked(packet));
  discard(packet, reason);
}

void Executor::discard(const Packet& packet, Verdict reason) {
  io_->discard(packet);
  stats_->named[static_cast<std::size_t>(reason)].add();
  stats_->dropped.add();
}

}  // namespace flowshift
