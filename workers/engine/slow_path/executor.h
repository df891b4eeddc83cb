#pragma once

#include <cstddef>
#include <cstdint>

#include "workers/engine/order_check.h"
#include "workers/engine/sampler.h"
#include "workers/engine/shared_state.h"
#include "workers/engine/transmitter.h"
#include "workers/nf/context.h"

namespace flowshift {

// Runs packets through their chains, and times a sample of them.
class Executor {
 public:
  Executor(SharedState& shared_state, CoreId self);

  // At most kBatch packets that have been looked up. All have left when it returns.
  void run(Batch packets);
  // As run(), but other cores may run the same flows. Returns those that the chains forwarded,
  // whose order is for the caller to check.
  Batch run_unordered(Batch packets, std::span<Packet*, kBatch> room);
  // How many packets make a short stretch of work, after which the core should check its inputs.
  std::size_t quantum() const { return sampler_.quantum(); }
  // A whole batch takes so little time that sorting it by class would cost more than it saves.
  bool are_chains_cheap() const { return quantum() >= kBatch / 2; }
  Sampler& sampler() { return sampler_; }
  Transmitter& transmitter() { return transmitter_; }
  Context& context() { return context_; }

 private:
  Batch run_and_transmit(Batch packets, std::span<Packet*, kBatch> room, bool checks_order);
  BurstMask run_chain(Batch packets, BurstMask replies, bool checks_order);
  BurstMask run_one_way(Batch packets, BurstMask chosen, Direction direction, bool checks_order);
  BurstMask run_fragment(Batch one, bool checks_order);
  BurstMask run_timed(Batch one, BurstMask replies, bool checks_order);
  const SharedState* shared_state_;
  const ChainSet* chains_;
  Io* io_;
  CoreStats* stats_;
  Context context_;
  Sampler sampler_;
  OrderCheck order_check_;
  Transmitter transmitter_;
};

}  // namespace flowshift
