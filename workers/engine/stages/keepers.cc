#include "workers/engine/stages/keepers.h"

#include <algorithm>
#include <ranges>

namespace flowshift {

class Keepers::Turn final : public Keeper::Turn {
 public:
  Turn(const Keepers& keepers, Nanos time, bool must_flush)
      : Keeper::Turn(time, must_flush, keepers.executor_->context()), keepers_(&keepers) {}

  // A packet that has waited for its turn must not be lost to a full ring.
  bool has_room(ShardId shard) const override {
    const SharedState& shared_state = *keepers_->shared_state_;
    const CoreSet ahead =
        shared_state.tasks.with_tasks(shared_state.shard(shard).route.executors(), shard);
    return keepers_->ring_writer_->has_room(ahead, shared_state.regular_limit(),
                                            keepers_->most_released_);
  }

 private:
  const Keepers* keepers_;
};

Keepers::Keepers(SharedState& shared_state, CoreId self, Executor& executor,
                 const RingWriter& ring_writer)
    : shared_state_(&shared_state),
      self_(self),
      executor_(&executor),
      ring_writer_(&ring_writer),
      most_released_(std::clamp<std::size_t>(shared_state.regular_limit() / 2, 1, kBatch)) {
  for (std::size_t i = 0; i < kBatch; ++i) batch_[i] = &released_[i];
  for (std::size_t chain = 0; chain < shared_state.chains.size(); ++chain) {
    if (Keeper* keeper = by_chain_.emplace_back(shared_state.chains[chain].keeper()))
      all_.push_back(keeper);
  }
}

bool Keepers::are_needed(const ChainSet& chains) {
  return std::ranges::any_of(std::views::iota(std::size_t{0}, chains.size()),
                             [&](std::size_t chain) { return chains[chain].keeper() != nullptr; });
}

Batch Keepers::offer(std::span<Packet*> packets, Nanos now) {
  std::size_t count = 0;
  for (Packet* packet : packets) {
    Keeper* keeper = by_chain_[packet->chain];
    const std::optional<Verdict> verdict =
        keeper != nullptr ? keeper->offer(*packet, now, executor_->context()) : Verdict::kForward;
    if (verdict == Verdict::kForward) {
      packets[count++] = packet;
    } else if (verdict) {
      executor_->transmitter().drop(*packet, *verdict);
    }
  }
  return packets.first(count);
}

// The chains take turns at going first.
Batch Keepers::release(Nanos now) {
  const RxState rx_state =
      shared_state_->core_context(self_).rx_state.load(std::memory_order_relaxed);
  const Turn turn(*this, now, rx_state != RxState::kOpen);
  std::size_t count = 0;
  for (Keeper* keeper : all_) {
    count += keeper->release(turn, std::span(released_).first(most_released_).subspan(count));
  }
  if (count != 0) std::ranges::rotate(all_, all_.begin() + 1);
  return {batch_.data(), count};
}

Nanos Keepers::next_release() const {
  Nanos next = kNever;
  for (const Keeper* keeper : all_) next = std::min(next, keeper->next_release(self_));
  return next;
}

void Keepers::pause(ShardId shard) {
  for (Keeper* keeper : all_) keeper->pause(self_, shard);
}

void Keepers::resume(ShardId shard) {
  for (Keeper* keeper : all_) keeper->resume(self_, shard);
}

bool Keepers::has_packets_of(Flow& flow) const {
  const Keeper* keeper = by_chain_[flow.chain];
  return keeper != nullptr && keeper->has_packets_of(flow);
}

}  // namespace flowshift
