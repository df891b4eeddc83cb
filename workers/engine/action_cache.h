#pragma once

#include "workers/engine/burst_parser.h"
#include "workers/engine/order_check.h"

namespace flowshift {

// A burst on its way through the fast path.
struct Burst : ParsedBurst {
  Column<Millis> time;           // See Io::flow_times().
  Column<CachedAction*> action;  // A guess, and never null.

  // What ActionCache::match() has worked out for the packets that have an action.
  Column<simd::Words4> new_tuple_row;
  Column<std::uint32_t> new_checksum_and_class;  // See Packet::chain_and_flags() for the high half.
  Column<std::uint32_t> is_reply;
  Column<std::uint32_t> tally;  // In CoreStats::tallies.
};

// One core's use of the flows' cached actions; see CachedAction. An action holds until the slow
// path looks up a packet of its flow, or any function is adjusted.
class ActionCache {
 public:
  ActionCache(SharedState& shared_state, CoreId self, bool has_wide_vectors);

  // Before each burst.
  void notice_adjustments() { stamp_ = chains_->adjustments() << CachedAction::kCounterSetBits; }

  // Returns those of the `wanted` packets whose flow has an action for them. It changes no packet
  // and no action.
  BurstMask match(Burst& burst, BurstMask wanted) const;
  // Rewrites and counts packets that have matched.
  void apply(const Burst& burst, BurstMask hits, Counter* shard_counts) const;

  // Asks the chain for the action on packets like this one, which must be simple and must have been
  // shown to belong to the flow. No packet of the flow may be waiting for its chain. False if the
  // chain gives no action that fits.
  bool install(const Packet& packet, std::uint32_t ingress, Flow& flow, Direction direction) const;

 private:
  template <typename Words>
  BurstMask match_lanes(Burst& burst, std::size_t first) const;
  bool has_ipv6_addresses(const Burst& burst, std::size_t i) const;
  void rewrite_ipv6(const Burst& burst, std::size_t i) const;
  Endpoint6 member_of(const CachedAction& action, const Tuple6& key) const;

  template <typename Address>
  bool fit(const Tuple<Address>& before, const Tuple<Address>& after, const Flow& flow,
           CachedAction& action) const;

  SharedState* shared_state_;
  CoreId self_;
  const ChainSet* chains_;
  const Services* services_;
  FlowEntries entries_;
  Tally* tallies_;
  OrderCheck order_check_;
  Millis shortest_timeout_;
  bool has_wide_vectors_;
  std::uint32_t stamp_ = 0;
};

}  // namespace flowshift
