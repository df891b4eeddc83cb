#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "workers/base/counter.h"
#include "workers/base/histogram.h"
#include "workers/base/reservation.h"
#include "workers/base/ring.h"
#include "workers/base/time.h"
#include "workers/engine/counter_sets.h"
#include "workers/nf/counter_registry.h"
#include "workers/nf/types.h"

namespace flowshift {

// One packet's time in its chain, standing for `weight` packets.
struct Sample {
  FlowId flow;
  std::uint32_t nanos;
  std::uint16_t weight;
  ShardId shard : 14;
  bool priority : 1;
  bool cached : 1;  // It took the fast path, so `nanos` is the mean of its burst.
};

// Counters that share no cache line with the next allocation, which is another core's.
inline std::vector<Counter> padded_counters(std::size_t count) {
  return std::vector<Counter>(count + kCacheLine / sizeof(Counter));
}

// Sums over the polls that found work; see PollFit.
struct PollSums {
  // Longer ones say more about interruptions than about packets.
  static constexpr Nanos kLongest = 50 * kMicrosecond;

  void record(std::uint64_t count, Nanos time) {
    if (time > kLongest) return;
    polls.add();
    packets.add(count);
    squared_packets.add(count * count);
    nanos.add(time);
    packet_nanos.add(count * time);
  }

  Counter polls;
  Counter packets;
  Counter squared_packets;
  Counter nanos;
  Counter packet_nanos;
};

// Written by one core, read by the control thread.
struct alignas(kCacheLine) CoreStats {
  static constexpr std::size_t kSampleBacklog = 4096;

  CoreStats(const CounterRegistry& counter_registry, std::size_t chains, std::size_t counter_sets)
      : named(padded_counters(counter_registry.entries().size())),
        tallies(2 * counter_sets + kCacheLine / sizeof(Tally)),
        latencies(2 * chains + 1),
        class_drops(latencies.size(), padded_counters(counter_registry.reasons().size())) {}

  // Frames that take no chain use the index after the last chain's.
  static std::size_t latency_index(std::size_t chain, bool priority) {
    return 2 * chain + (priority ? 1 : 0);
  }

  Counter packets_out;
  Counter bytes_out;
  Counter dropped;
  Counter executed;
  Counter cached;  // Of `executed`, by the fast path.
  Counter offloaded;
  Counter redirected;  // Of `packets_out`, to another host.
  Counter reordered;
  Counter input_reordered;
  Counter flows;
  Counter evicted;
  // The host adds to these two for the core's own thread, whichever cores that polls.
  alignas(kCacheLine) Counter busy_ns;
  PollSums polls;
  alignas(kCacheLine) std::vector<Counter> named;  // See CounterRegistry.
  std::vector<Tally> tallies;  // By the number of a CounterSet, and then by direction.
  std::vector<Histogram> latencies;
  // By latency_index(), and then by CounterRegistry::reasons().
  std::vector<std::vector<Counter>> class_drops;
  Histogram pauses;  // How long each hand-off held its flows.
  Ring<Sample> samples{kSampleBacklog};
};

}  // namespace flowshift
