#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "modules/qos/hierarchy.h"
#include "modules/qos/store.h"
#include "modules/qos/wheel.h"
#include "workers/nf/keeper.h"

namespace flowshift::qos {

// Queues the packets that may not go at once, and releases them when they have paid.
class Shaper final : public Keeper {
 public:
  Shaper(Setup& setup, const Hierarchy& hierarchy, std::size_t buffers);

  void place_state(std::size_t offset) override { offset_ = offset; }
  std::optional<Verdict> offer(Packet& packet, Nanos now, Context& context) override;
  std::size_t release(const Turn& turn, std::span<Packet> room) override;
  Nanos next_release(CoreId core) const override { return core_states_[core].next_due; }
  void pause(CoreId core, ShardId shard) override;
  void resume(CoreId core, ShardId shard) override;
  bool has_packets_of(Flow& flow) const override;

 private:
  // It belongs to the shard's owner.
  struct alignas(kCacheLine) Backlog {
    bool is_paused = false;
    bool is_listed = false;  // In its owner's CoreState.
    Wheel wheel;
  };

  // One core's shards that have packets waiting, and are not paused.
  struct alignas(kCacheLine) CoreState {
    std::vector<ShardId> shards;  // Reserved for all.
    std::size_t cursor = 0;
    Nanos next_due = kNever;  // Never later than the earliest of them.
  };

  Subscriber& subscriber_of(Flow& flow) const {
    return *reinterpret_cast<Subscriber*>(flow.at(offset_));
  }
  std::uint8_t classify(const Packet& packet) const;
  std::optional<Verdict> enqueue(const Packet& packet, Lane& lane, std::uint8_t its_class,
                                 Nanos now, Context& context);
  void list(CoreId core, ShardId shard);
  std::size_t find_due(const Turn& turn, Nanos horizon, std::span<ShardId> due);
  bool serve(Lane& lane, Wheel& wheel, const Turn& turn, Packet& departure);

  const Hierarchy* hierarchy_;
  std::size_t offset_ = 0;
  std::vector<Backlog> backlogs_;
  std::vector<CoreState> core_states_;
  CounterId passed_;
  CounterId queued_;
  CounterId queued_us_;
  Verdict queue_full_;
  Verdict no_buffer_;
  Verdict shed_;
  Store store_;
};

}  // namespace flowshift::qos
