#include "modules/qos/shaper.h"

#include <algorithm>
#include <array>
#include <bit>

#include "modules/qos/token_charge.h"

namespace flowshift::qos {

Shaper::Shaper(Setup& setup, const Hierarchy& hierarchy, std::size_t buffers)
    : hierarchy_(&hierarchy),
      backlogs_(setup.config().shards),
      core_states_(setup.config().cores),
      passed_(setup.counter("passed")),
      queued_(setup.counter("queued")),
      queued_us_(setup.counter("queued_us")),
      queue_full_(setup.drop_reason("qos_queue_full")),
      no_buffer_(setup.drop_reason("qos_no_buffer")),
      shed_(setup.drop_reason("qos_shed")),
      store_(buffers, setup.config().planned_cores()) {
  for (CoreState& core_state : core_states_) core_state.shards.reserve(backlogs_.size());
}

std::optional<Verdict> Shaper::offer(Packet& packet, Nanos now, Context& context) {
  Lane& lane = subscriber_of(*packet.flow).lanes[static_cast<std::size_t>(packet.direction)];
  const std::uint32_t bytes = wire_bytes(packet);
  SharedBucket* const shed_limit = hierarchy_->subport(lane).shed_limit;
  if (shed_limit != nullptr && !shed_limit->try_take(context.core(), bytes, now)) return shed_;

  const std::uint8_t its_class = classify(packet);
  // One class may overtake another, so each has an order of its own. Sources are below 64.
  packet.sequence =
      with_source(packet.sequence, source_of(packet.sequence) ^ unsigned{its_class} << 6U);
  if (lane.is_idle() &&
      TokenCharge(*hierarchy_, lane, context.core(), now).pay_at_once(its_class, bytes)) {
    context.count(passed_);
    return Verdict::kForward;
  }
  const std::optional<Verdict> refusal = enqueue(packet, lane, its_class, now, context);
  if (refusal) ++lane.dropped;
  return refusal;
}

// Both versions of IP have the DSCP in their first word.
std::uint8_t Shaper::classify(const Packet& packet) const {
  if (hierarchy_->default_class() == 0) return 0;
  const LinePayload payload(packet.frame(), packet.wire_length, packet.layout);
  if (const auto* word = payload.as<Be16>(ether_type::kIpv4))
    return hierarchy_->class_of(unsigned{word->value()} >> 2U & 63U);
  if (const auto* word = payload.as<Be16>(ether_type::kIpv6))
    return hierarchy_->class_of(unsigned{word->value()} >> 6U & 63U);
  return hierarchy_->default_class();
}

std::optional<Verdict> Shaper::enqueue(const Packet& packet, Lane& lane, std::uint8_t its_class,
                                       Nanos now, Context& context) {
  Store::Queue& queue = lane.queues[its_class];
  if (queue.size >= hierarchy_->pipe(lane).queue_sizes[its_class]) return queue_full_;
  if (!store_.push(context.core(), queue, packet)) return no_buffer_;
  context.count(queued_);
  const bool was_idle = lane.is_idle();
  lane.filled |= 1U << its_class;
  if (was_idle) {
    TokenCharge(*hierarchy_, lane, context.core(), now).pay_next(store_);
    backlogs_[packet.shard].wheel.add(lane, now);
    list(context.core(), packet.shard);
  }
  return std::nullopt;
}

void Shaper::list(CoreId core, ShardId shard) {
  Backlog& backlog = backlogs_[shard];
  if (backlog.is_paused) return;
  CoreState& core_state = core_states_[core];
  if (!std::exchange(backlog.is_listed, true)) core_state.shards.push_back(shard);
  core_state.next_due = std::min(core_state.next_due, backlog.wheel.next_due());
}

// It takes a lane from each shard in turn, so that their cache misses overlap.
std::size_t Shaper::release(const Turn& turn, std::span<Packet> room) {
  const Nanos horizon = turn.is_flush ? kNever - 1 : turn.now;
  CoreState& core_state = core_states_[turn.context.core()];
  if (core_state.next_due > horizon || room.empty()) return 0;

  std::array<ShardId, kBatch> due;
  std::size_t shards = find_due(turn, horizon, std::span(due).first(room.size()));
  std::size_t count = 0;
  // A lane may come out early, and then its visit releases nothing.
  for (std::size_t visits = 0, i = 0; shards != 0 && count < room.size() && visits < 4 * kBatch;
       ++visits) {
    if (i >= shards) i = 0;
    Wheel& wheel = backlogs_[due[i]].wheel;
    if (Lane* lane = wheel.take(horizon)) {
      __builtin_prefetch(wheel.upcoming());
      if (serve(*lane, wheel, turn, room[count])) ++count;
    }
    if (const Nanos next = wheel.next_due(); next > horizon) {
      core_state.next_due = std::min(core_state.next_due, next);
      due[i] = due[--shards];
    } else {
      ++i;
    }
  }
  if (shards != 0) core_state.next_due = 0;
  return count;
}

// Fills `due` from the front, and leaves the time of the core's other shards in its CoreState.
std::size_t Shaper::find_due(const Turn& turn, Nanos horizon, std::span<ShardId> due) {
  CoreState& core_state = core_states_[turn.context.core()];
  core_state.next_due = kNever;
  std::size_t count = 0;
  bool any_is_empty = false;
  std::size_t unseen = core_state.shards.size();
  for (; unseen != 0 && count < due.size(); --unseen) {
    if (++core_state.cursor >= core_state.shards.size()) core_state.cursor = 0;
    const ShardId shard = core_state.shards[core_state.cursor];
    const Nanos next = backlogs_[shard].wheel.next_due();
    if (next == kNever) {
      backlogs_[shard].is_listed = false;
      any_is_empty = true;
    } else if (next <= horizon && turn.has_room(shard)) {
      due[count++] = shard;
    } else {
      core_state.next_due = std::min(core_state.next_due, next);
    }
  }
  if (unseen != 0) core_state.next_due = 0;
  if (any_is_empty)
    std::erase_if(core_state.shards, [&](ShardId shard) { return !backlogs_[shard].is_listed; });
  return count;
}

// True if a packet departs. The lane goes back into the wheel if it has more.
bool Shaper::serve(Lane& lane, Wheel& wheel, const Turn& turn, Packet& departure) {
  TokenCharge charge(*hierarchy_, lane, turn.context.core(), turn.now);
  if (turn.is_flush) {
    lane.chosen = static_cast<std::uint8_t>(std::countr_zero(lane.filled));
    lane.due = turn.now;
  } else if (!charge.pay_next(store_)) {
    wheel.add(lane, turn.now);
    return false;
  }
  Store::Queue& queue = lane.queues[lane.chosen];
  departure = store_.front(queue);
  store_.pop(turn.context.core(), queue);
  if (queue.size == 0) lane.filled &= ~(1U << lane.chosen);
  lane.level = Lane::Level::kOwn;
  // More cores would not shorten the wait for a rate, so it is no part of the latency that SLOs
  // bound.
  const Nanos waited = elapsed(departure.arrival, std::min(lane.due + Wheel::kStep, turn.now));
  turn.context.count(queued_us_, waited / kMicrosecond);
  departure.arrival += waited;
  if (lane.is_idle()) {
    charge.refund();
  } else {
    if (!turn.is_flush) charge.pay_next(store_);
    wheel.add(lane, turn.now);
  }
  return true;
}

void Shaper::pause(CoreId core, ShardId shard) {
  backlogs_[shard].is_paused = true;
  if (std::exchange(backlogs_[shard].is_listed, false))
    std::erase(core_states_[core].shards, shard);
}

void Shaper::resume(CoreId core, ShardId shard) {
  backlogs_[shard].is_paused = false;
  if (backlogs_[shard].wheel.next_due() != kNever) list(core, shard);
}

bool Shaper::has_packets_of(Flow& flow) const {
  return !std::ranges::all_of(subscriber_of(flow).lanes, &Lane::is_idle);
}

}  // namespace flowshift::qos
