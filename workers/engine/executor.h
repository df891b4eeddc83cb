#pragma once

#include <cstddef>
#include <cstdint>

#include "workers/engine/chain/context.h"
#include "workers/engine/sampler.h"
#include "workers/engine/shared_state.h"

namespace flowshift {

// Where a core's packets end: it runs their chains, transmits or drops them, and counts them.
class Executor {
 public:
  Executor(SharedState& shared_state, CoreId self);

  // At most kBatch packets that have been looked up. All have left when it returns.
  void run(Batch packets);
  // Likewise, while other cores may run the same flows. Returns those that the chains forwarded,
  // whose order is for the caller to check.
  Batch run_unordered(Batch packets, std::span<Packet*, kBatch> room);
  // A frame that takes no chain.
  void pass(Packet& packet);
  // For a packet whose chain and class are set, and for any other.
  void drop(const Packet& packet, Verdict reason);
  void drop_unclassified(const Packet& packet, Verdict reason);

  // How many packets make a short stretch of work, after which the core should look up.
  std::size_t quantum() const { return quantum_; }
  // A whole batch takes so little time that sorting it by class would cost more than it saves.
  bool are_chains_cheap() const { return quantum_ >= kBatch / 2; }
  std::uint64_t transmitted() const { return stats_->packets_out.get(); }
  Context& context() { return context_; }

 private:
  // A bit for each position in a batch.
  using Mask = std::uint64_t;
  static_assert(kBatch <= 64);

  Batch run_and_transmit(Batch packets, std::span<Packet*, kBatch> room, bool checks_order);
  Mask run_chain(Batch packets, Mask replies, bool checks_order);
  Mask run_one_way(Batch packets, Mask chosen, Direction direction, bool checks_order);
  Mask run_fragment(Batch one, bool checks_order);
  Mask run_timed(Batch one, Mask replies, bool checks_order);
  void check_order(Batch packets, Direction direction);
  void transmit(Batch packets);
  void record_departures(Batch packets);

  void discard(const Packet& packet, Verdict reason);

  const SharedState* shared_state_;
  const ChainSet* chains_;
  Io* io_;
  CoreStats* stats_;
  Context context_;
  Sampler sampler_;
  std::size_t quantum_ = kIsMovable ? 1 : kBatch;
};

}  // namespace flowshift
