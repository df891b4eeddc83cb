// Variants take turns on the same packets, so their ratios hold on a noisy machine.
#pragma once

#include <fmt/core.h>

#include <string_view>

namespace flowshift::benchmarks {

// What shards, prefetching, the Reframer and back-pressure do to `nat` on one core.
void nat();
// How time and memory grow from 1 to 10 million flows.
void flows();
// What a second core gains, and what moving shards between the two costs.
void cores();
// The longest that growth or expiry keeps a core from its packets.
void stalls();
// The longest that a change of chains does.
void live_change();
// What a standby costs, for new flows and for established ones.
void replication();
// How many connections `nat` sets up in a second on one core.
void nat_setup();
// What endpoint-independent mapping costs established flows, on one core and on two.
void nat_mapping();
// What a routed hop with a full table costs over a wire.
void routing();
// What 10,000 rules cost over one, and a set of 100,000 addresses over one of 10.
void firewall();
// What `ids` costs on one core, against Vectorscan alone.
void ids();
// `qos` beside DPDK's rte_sched, in rate and in memory.
void qos();
// How long a move holds a shard's packets, and what offloading a packet costs.
void handoff();
// How close the simulator comes to real threads, and how fast it runs.
void simulator();
// How fast a pipe carries frames between two threads, and how many share a notification.
void pipes();
// What a buffer arena is backed by and costs, its modelled IOTLB misses, and its placement.
void arena();
// The schedulers against their targets, and what each uses and delays as the load grows.
void schedulers_simulated();
void schedulers_measured();
void schedulers_by_load();

inline void print_row(std::string_view label, double value) {
  fmt::print("  {:<52}{:10.2f}\n", label, value);
}

}  // namespace flowshift::benchmarks
