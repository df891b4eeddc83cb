#include "workers/engine/slow_path/owner.h"

#include <algorithm>
#include <array>
#include <utility>

namespace flowshift {
namespace {

// The packets that the reframer keeps must fit a ring when it is flushed, and must not close the
// readers' window.
ReframerConfig fitted(ReframerConfig reframer, const Config& config) {
  const std::size_t room =
      config.backpressure ? config.window / config.planned_cores() : config.ring_size;
  reframer.capacity = std::clamp<std::size_t>(room / 2, 1, reframer.capacity);
  return reframer;
}

}  // namespace

Owner::Owner(SharedState& shared_state, CoreId self, Executor& executor, RingWriter& ring_writer,
             HoldBuffer& hold_buffer)
    : shared_state_(&shared_state),
      self_(self),
      executor_(&executor),
      ring_writer_(&ring_writer),
      stats_(&shared_state.core_context(self).stats),
      fast_path_(shared_state.caches_actions()
                     ? std::make_unique<FastPath>(shared_state, self, executor)
                     : nullptr),
      lookup_(shared_state, self, executor),
      load_shedder_(shared_state.config, executor),
      keepers_(Keepers::are_needed(shared_state.chains)
                   ? std::make_unique<Keepers>(shared_state, self, executor, ring_writer)
                   : nullptr),
      redirector_(shared_state.config.cluster
                      ? std::make_unique<Redirector>(shared_state, executor.transmitter())
                      : nullptr),
      has_tasks_(!shared_state.tasks.empty()),
      parks_regular_(shared_state.config.serves_priority_first()),
      hold_buffer_(&hold_buffer),
      shard_states_(shared_state.config.shards),
      holding_since_(shared_state.config.shards) {
  releasing_.reserve(shard_states_.size());
  for (std::size_t shard = 0; shard < shard_states_.size(); ++shard) {
    const ShardAssignment& first = shared_state.shard(shard).route;
    if (first.owner != self) continue;
    come_to_rest(shard);
    note_route(shard, !first.stays_on_owner());
  }
  if (const auto& settings = shared_state.config.reframer) {
    reframer_ = std::make_unique<Reframer>(fitted(*settings, shared_state.config), lookup_,
                                           static_cast<Outlet&>(*this));
  }
}

void Owner::admit(Batch packets, Nanos now) {
  if (shards_holding_ == 0) [[likely]] {
    reframer_ ? reframer_->take(packets, now) : dispatch(packets, now, Source::kArrival);
    return;
  }
  std::array<Packet*, kBatch> admitted;
  std::size_t count = 0;
  for (Packet* packet : packets) {
    if (ShardState& shard_state = shard_states_[packet->shard];
        shard_state.phase == Phase::kHoldingAll) {
      if (!hold_buffer_->push(parks_regular_ ? shard_state.urgent : shard_state.held, *packet)) {
        executor_->transmitter().drop_unclassified(*packet, Verdict::kHoldFull);
      }
    } else {
      admitted[count++] = packet;
    }
  }
  if (count != 0) dispatch({admitted.data(), count}, now, Source::kArrival);
}

void Owner::admit_from_ring(Batch packets, Nanos now) {
  FastPath* const fast = fast_path();
  if (fast != nullptr) {
    fast->parse(packets, true);
    packets = fast->forward(now);
  }
  if (!packets.empty()) admit(packets, now);
  if (fast != nullptr) fast->finish();
}

// Whether regular packets wait in the class queue for now. None may overtake those that are there.
bool Owner::queues_regular() const {
  if (!parks_regular_) return false;
  const Ring<Packet>& queue = ring_writer_->ring_to(self_, RingKind::kRegular);
  return !executor_->are_chains_cheap() || queue.done() < queue.pushed();
}

// False only if any regular packet would be dropped at the class queue.
bool Owner::has_room_for_regular() const {
  return !parks_regular_ || shards_diverting_ != 0 || has_tasks_ || keepers_ ||
         ring_writer_->ring_to(self_, RingKind::kRegular).has_room(shared_state_->regular_limit());
}

void Owner::dispatch(Batch packets, Nanos now, Source source) {
  redirector_ ? redirect_or_serve(packets, now, source) : serve(packets, now, source);
}

[[gnu::noinline]] void Owner::redirect_or_serve(Batch packets, Nanos now, Source source) {
  std::array<Packet*, kBatch> room;
  if (const Batch own = redirector_->take_arrivals(packets, room); !own.empty())
    serve(own, now, source);
}

void Owner::admit_released(Batch packets, Nanos now) {
  std::array<Packet*, kBatch> room;
  if (const Batch own = redirector_->take_released(packets, room); !own.empty())
    serve(own, now, Source::kHold);
}

void Owner::serve(Batch packets, Nanos now, Source source) {
  constexpr std::size_t kFewOfAll = 16;
  const bool most_stay = shards_diverting_ <= shard_states_.size() / kFewOfAll && !has_tasks_;
  const bool is_shedding = load_shedder_.is_shedding();
  const bool opens_regular = source != Source::kArrival || (!is_shedding && has_room_for_regular());
  bool found_all = lookup_.resolve(packets, now, most_stay, opens_regular);
  if (is_shedding && load_shedder_.shed(packets)) [[unlikely]]
    found_all = false;
  if (found_all && most_stay && shards_diverting_ == 0 && shards_holding_ == 0 && !keepers_ &&
      !queues_regular()) {
    executor_->run(packets);
  } else if (keepers_) {
    route_by_keepers(packets, now, source);
  } else {
    route(packets, source);
  }
}

void Owner::send_on(Batch packets) {
  keepers_ ? route_by_keepers(packets, shared_state_->core_context(self_).io->now(), Source::kHold)
           : route(packets, Source::kHold);
}

// A keeper comes behind the hold, so that it sees each flow's packets in order.
[[gnu::noinline]] void Owner::route_by_keepers(Batch packets, Nanos now, Source source) {
  const bool may_hold = shards_holding_ != 0 && source != Source::kHold;
  std::array<Packet*, kBatch> offered;
  std::size_t count = 0;
  for (Packet* packet : packets) {
    if (packet->flow != nullptr && !(may_hold && holds(*packet, source))) offered[count++] = packet;
  }
  route(keepers_->offer({offered.data(), count}, now), Source::kHold);
}

void Owner::route(Batch packets, Source source) {
  const bool may_hold = shards_holding_ != 0 && source != Source::kHold;
  const bool is_queueing = queues_regular();
  std::array<Packet*, kBatch> run_here;
  std::size_t count = 0;
  for (Packet* packet : packets) {
    if (packet->flow == nullptr) [[unlikely]]
      continue;
    if (may_hold && holds(*packet, source)) continue;
    const ShardAssignment& its = shared_state_->shard(packet->shard).route;
    const CoreId executor =
        its.stays_on_owner() ? self_ : its.executor(packet->flow->id, packet->priority);
    if (executor == self_ && (!is_queueing || packet->priority) && !has_tasks_) {
      run_here[count++] = packet;
    } else {
      send_to_executor(*packet, executor);
    }
  }
  ring_writer_->flush();
  executor_->run({run_here.data(), count});
}

void Owner::send_to_executor(const Packet& packet, CoreId executor) {
  const std::size_t limit =
      packet.priority ? shared_state_->priority_limit() : shared_state_->regular_limit();
  const CoreId to = has_tasks_ ? shared_state_->tasks.task_for(executor, packet) : executor;
  const RingKind kind =
      packet.priority && parks_regular_ && !has_tasks_ ? RingKind::kPriority : RingKind::kRegular;
  if (!ring_writer_->push(to, kind, packet, Message::kExecute, limit)) {
    executor_->transmitter().drop(packet,
                                  to == self_ ? Verdict::kClassQueueFull : Verdict::kRingFull);
    return;
  }
  packet.flow->ring_position = ring_writer_->last_position(to, kind);
  if (executor != self_) stats_->offloaded.add();
}

bool Owner::holds(Packet& packet, Source source) {
  if (!must_wait(packet, source)) return false;
  ShardState& shard_state = shard_states_[packet.shard];
  if (!hold_buffer_->push(packet.priority && parks_regular_ ? shard_state.urgent : shard_state.held,
                          packet)) {
    executor_->transmitter().drop(packet, Verdict::kHoldFull);
  }
  return true;
}

bool Owner::must_wait(const Packet& packet, Source source) const {
  const Phase phase = shard_states_[packet.shard].phase;
  const Handoff& handoff = shared_state_->handoffs[packet.shard];
  if (source == Source::kUrgent || phase == Phase::kHoldingRegular) {
    return !packet.priority && (handoff.moves_shard() || handoff.reroutes(packet.flow->id, false));
  }
  return phase == Phase::kHoldingRerouted && handoff.reroutes(packet.flow->id, packet.priority);
}

std::size_t Owner::send_delayed(Nanos now) {
  const std::size_t reframed = reframer_ ? reframer_->flush(now) : 0;
  const Batch released = keepers_ ? keepers_->release(now) : Batch();
  if (!released.empty()) route(released, Source::kHold);
  return reframed + released.size();
}

Nanos Owner::next_delayed() const {
  return std::min(reframer_ ? reframer_->next_deadline() : kNever,
                  keepers_ ? keepers_->next_release() : kNever);
}

bool Owner::has_delayed(Flow& flow) const {
  return (reframer_ && reframer_->has_packets_of(flow)) ||
         (keepers_ && keepers_->has_packets_of(flow));
}

void Owner::come_to_rest(ShardId shard) {
  shard_states_[shard].phase = Phase::kOwned;
  shard_states_[shard].may_take_fast_path = true;
  shard_states_[shard].has_stopped_sending = false;
  follow_host_route(shard);
}

void Owner::follow_host_route(ShardId shard) {
  if (!fast_path_ || !shard_states_[shard].may_take_fast_path) return;
  const bool is_served =
      !redirector_ || (follows_host_routes_ && (*shared_state_->config.cluster)[shard].is_served());
  is_served ? fast_path_->open(shard) : fast_path_->close(shard);
}

void Owner::begin_following_host_routes() {
  follows_host_routes_ = true;
  for (std::size_t shard = 0; shard < shard_states_.size(); ++shard) {
    if (may_send(shard)) follow_host_route(shard);
  }
}

void Owner::note_route(ShardId shard, bool diverts) {
  if (std::exchange(shard_states_[shard].diverts, diverts)) --shards_diverting_;
  if (diverts) ++shards_diverting_;
}

void Owner::stop_sending(ShardId shard) {
  shard_states_[shard].has_stopped_sending = true;
  if (reframer_) reframer_->flush();
  if (keepers_) keepers_->pause(shard);
}

void Owner::give_up(ShardId shard) {
  shard_states_[shard].phase = Phase::kElsewhere;
  close_fast_path(shard);
  note_route(shard, false);
}

void Owner::hold(ShardId shard, Nanos now) {
  if (reframer_) reframer_->flush();
  close_fast_path(shard);
  holding_since_[shard] = now;
  shard_states_[shard].may_release_regular = false;
  shard_states_[shard].phase =
      shared_state_->handoffs[shard].moves_shard() ? Phase::kHoldingAll : Phase::kHoldingRerouted;
  ++shards_holding_;
}

// The shard goes on holding, so that new packets queue behind the old ones until none is left.
void Owner::take_over(ShardId shard, Nanos now) {
  shared_state_->shard(shard).route = shared_state_->handoffs[shard].to;
  note_route(shard, !shared_state_->shard(shard).route.stays_on_owner());
  if (keepers_) keepers_->resume(shard);
  releasing_.push_back({.shard = shard});
  ring_writer_->report(Report::Kind::kGranted, shard);
  release_urgent(shard, now);
}

// Lets a batch of the urgent hold go. Those of a shard that has moved are looked up first, and the
// regular ones among them join the other hold.
std::size_t Owner::release_urgent(ShardId shard, Nanos now) {
  ShardState& shard_state = shard_states_[shard];
  const std::size_t count = std::min(shard_state.urgent.size(), kBatch);
  std::array<Packet, kBatch> packets;
  std::array<Packet*, kBatch> batch;
  for (std::size_t i = 0; i < count; ++i) {
    batch[i] = &(packets[i] = hold_buffer_->pop(shard_state.urgent));
  }
  if (count != 0) {
    shard_state.phase == Phase::kHoldingAll ? dispatch({batch.data(), count}, now, Source::kUrgent)
                                            : send_on({batch.data(), count});
  }
  if (parks_regular_ && shard_state.urgent.size() == 0) shard_state.phase = Phase::kHoldingRegular;
  return count;
}

// The shards take turns at the extra packets, so that many releases stall the core no more than
// one.
bool Owner::continue_releasing(Nanos now) {
  std::size_t released = 0;
  ++turns_;
  for (std::size_t i = 0; i < releasing_.size(); ++i) {
    const ShardId shard = releasing_[i].shard;
    std::optional<HoldDrainer>& drainer = releasing_[i].drainer;
    if (!drainer) {
      released += release_urgent(shard, now);
      ShardState& shard_state = shard_states_[shard];
      if (shard_state.urgent.size() != 0 || !shard_state.may_release_regular) continue;
      drainer.emplace(*hold_buffer_, shard_state.held, shared_state_->regular_limit(), now);
    }
    // A lookup can open and end flows, so no packet gets a second. Their entries last meanwhile,
    // since only a shard at rest is swept.
    const bool are_looked_up = shard_states_[shard].phase != Phase::kHoldingAll;
    const CoreSet executors =
        shared_state_->tasks.with_tasks(shared_state_->shard(shard).route.executors(), shard);
    released += drainer->turn(
        i == turns_ % releasing_.size() ? executor_->quantum() : 0, now,
        [&](std::size_t limit, std::size_t count) {
          return ring_writer_->has_room(executors, limit, count);
        },
        [&](Batch packets) {
          are_looked_up ? send_on(packets) : dispatch(packets, now, Source::kHold);
        });
  }
  const std::size_t finished = std::erase_if(releasing_, [&](const Release& release) {
    if (!release.drainer || !release.drainer->is_done()) return false;
    come_to_rest(release.shard);
    --shards_holding_;
    stats_->pauses.record(elapsed(holding_since_[release.shard], now));
    ring_writer_->report(Report::Kind::kHandoffDone, release.shard);
    return true;
  });
  return released + finished != 0;
}

}  // namespace flowshift
