#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "workers/engine/cluster/redirector.h"
#include "workers/engine/fast_path.h"
#include "workers/engine/handoff/hold_buffer.h"
#include "workers/engine/handoff/hold_drainer.h"
#include "workers/engine/handoff/ring_writer.h"
#include "workers/engine/shared_state.h"
#include "workers/engine/slow_path/executor.h"
#include "workers/engine/slow_path/lookup.h"
#include "workers/engine/stages/keepers.h"
#include "workers/engine/stages/load_shedder.h"
#include "workers/engine/stages/reframer.h"

namespace flowshift {

// A core as the owner of shards: it looks packets up and sends each to its flow's executor, and it
// holds back those that a hand-off affects.
class Owner final : Reframer::Outlet {
 public:
  Owner(SharedState& shared_state, CoreId self, Executor& executor, RingWriter& ring_writer,
        HoldBuffer& hold_buffer);
  Owner(const Owner&) = delete;
  Owner& operator=(const Owner&) = delete;

  // At most kBatch packets of shards that this core owns, or is about to.
  void admit(Batch packets, Nanos now);
  // The same for packets that the fast path has yet to see.
  void admit_from_ring(Batch packets, Nanos now);
  LoadShedder& load_shedder() { return load_shedder_; }

  // Null if it has none, or while regular packets wait in the class queue.
  FastPath* fast_path() const { return queues_regular() ? nullptr : fast_path_.get(); }
  // Until the shard next comes to rest here.
  void close_fast_path(ShardId shard) {
    shard_states_[shard].may_take_fast_path = false;
    if (fast_path_) fast_path_->close(shard);
  }

  // In a cluster, for a shard that may send: opens or closes its fast path after a change of its
  // HostRoute.
  void follow_host_route(ShardId shard);
  // Once, on the core. An Owner may be built while other cores still change the routes.
  void begin_following_host_routes();
  void admit_released(Batch packets, Nanos now);

  // The steps of a hand-off. The new owner holds, takes over, and releases the regular flows. The
  // old one stops sending, and later gives up.
  void hold(ShardId shard, Nanos now);
  void stop_sending(ShardId shard);
  void give_up(ShardId shard);
  void take_over(ShardId shard, Nanos now);
  void release_regular(ShardId shard) { shard_states_[shard].may_release_regular = true; }

  // Lets some held packets go, and reports each hand-off that has none left. True if any went.
  bool continue_releasing(Nanos now);
  bool is_releasing() const { return !releasing_.empty(); }

  // The Reframer and the chains' keepers delay packets that have been looked up.
  bool may_delay() const { return reframer_ || keepers_; }
  // Returns how many went.
  std::size_t send_delayed(Nanos now);
  Nanos next_delayed() const;
  bool has_delayed(Flow& flow) const;

  // Owned here, with no hand-off towards this core under way.
  bool is_at_rest(ShardId shard) const { return shard_states_[shard].phase == Phase::kOwned; }
  // The same, and no hand-off has fenced its packets off yet.
  bool may_send(ShardId shard) const {
    return is_at_rest(shard) && !shard_states_[shard].has_stopped_sending;
  }

 private:
  enum class Phase : std::uint8_t {
    kOwned,
    kElsewhere,
    kHoldingAll,       // The shard is moving here: there may be no table to look in yet.
    kHoldingRerouted,  // Only flows that change executor wait.
    kHoldingRegular,   // Its priority packets have left the hold.
  };

  struct ShardState {
    HoldBuffer::Queue held;
    // Where priority goes first, a packet that has it, or may have it, waits here instead.
    HoldBuffer::Queue urgent;
    Phase phase = Phase::kElsewhere;
    bool may_release_regular = false;
    bool may_take_fast_path = false;
    bool has_stopped_sending = false;
    bool diverts = false;  // It is owned here, and its route names another core.
  };

  struct Release {
    ShardId shard;
    std::optional<HoldDrainer> drainer;  // Once no packet is urgent, and regular ones may go.
  };

  enum class Source : std::uint8_t { kArrival, kUrgent, kHold };

  bool queues_regular() const;
  bool has_room_for_regular() const;
  void dispatch(Batch packets, Nanos now, Source source);
  void redirect_or_serve(Batch packets, Nanos now, Source source);
  void serve(Batch packets, Nanos now, Source source);
  void send_on(Batch packets) override;
  void route_by_keepers(Batch packets, Nanos now, Source source);
  void route(Batch packets, Source source);
  void come_to_rest(ShardId shard);
  void note_route(ShardId shard, bool diverts);
  void send_to_executor(const Packet& packet, CoreId executor);
  bool holds(Packet& packet, Source source);
  bool must_wait(const Packet& packet, Source source) const;
  std::size_t release_urgent(ShardId shard, Nanos now);

  SharedState* shared_state_;
  CoreId self_;
  Executor* executor_;
  RingWriter* ring_writer_;
  CoreStats* stats_;
  std::unique_ptr<FastPath> fast_path_;
  Lookup lookup_;
  LoadShedder load_shedder_;
  std::unique_ptr<Reframer> reframer_;  // It is empty while any shard is holding.
  std::unique_ptr<Keepers> keepers_;
  std::unique_ptr<Redirector> redirector_;  // In a cluster.
  bool follows_host_routes_ = false;
  bool has_tasks_;
  bool parks_regular_;
  HoldBuffer* hold_buffer_;
  std::vector<ShardState> shard_states_;
  std::vector<Nanos> holding_since_;
  std::size_t shards_holding_ = 0;
  std::size_t shards_diverting_ = 0;
  std::vector<Release> releasing_;  // Reserved for all shards.
  std::size_t turns_ = 0;
};

}  // namespace flowshift
