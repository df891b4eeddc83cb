#include "workers/state/counts.h"

namespace flowshift {
namespace {

void carry_core(const CoreStats& from, CoreStats& to) {
  for (const auto counter :
       {&CoreStats::packets_out, &CoreStats::bytes_out, &CoreStats::dropped, &CoreStats::executed,
        &CoreStats::cached, &CoreStats::offloaded, &CoreStats::redirected, &CoreStats::reordered,
        &CoreStats::input_reordered, &CoreStats::flows, &CoreStats::evicted, &CoreStats::busy_ns}) {
    (to.*counter).add((from.*counter).get());
  }
  for (const auto counter : {&PollSums::polls, &PollSums::packets, &PollSums::squared_packets,
                             &PollSums::nanos, &PollSums::packet_nanos}) {
    (to.polls.*counter).add((from.polls.*counter).get());
  }
  to.pauses.merge(from.pauses);
}

void carry_queue(const ReceiveQueue& from, ReceiveQueue& to) {
  for (const auto counter :
       {&ReceiveQueue::strays, &ReceiveQueue::packets, &ReceiveQueue::busy_ns}) {
    (to.*counter).add((from.*counter).get());
  }
  for (std::size_t i = 0; i < from.shard_packets.size(); ++i) {
    to.shard_packets[i].add(from.shard_packets[i].get());
  }
}

void carry_class(const SharedState& former, const CoreStats& from, std::size_t from_row,
                 const SharedState& next, CoreStats& to, std::size_t to_row) {
  to.latencies[to_row].merge(from.latencies[from_row]);
  const CounterRegistry& counter_registry = next.chains.counter_registry();
  const std::vector<std::string>& reasons = former.chains.counter_registry().reasons();
  for (std::size_t i = 0; i < reasons.size(); ++i) {
    if (const auto entry = counter_registry.find("", reasons[i])) {
      to.class_drops[to_row][counter_registry.entries()[*entry].reason_index].add(
          from.class_drops[from_row][i].get());
    }
  }
}

}  // namespace

void carry_core_counts(const SharedState& former, SharedState& next, const ChainMap& chain_map) {
  for (std::size_t queue = 0; queue < former.queue_count(); ++queue) {
    carry_queue(former.queue(queue), next.queue(queue));
  }
  for (std::size_t i = 0; i < former.scheduler_stats.threads.size(); ++i) {
    for (const auto counter : ThreadStats::kCounters)
      (next.scheduler_stats.threads[i].*counter)
          .add((former.scheduler_stats.threads[i].*counter).get());
  }
  next.reflex.take_over_from(former.reflex);
  next.scheduler_stats.most_lent.set(former.scheduler_stats.most_lent.get());
  for (const CoreId core : core_ids(former.config.cores)) {
    const CoreStats& from = former.core_context(core).stats;
    CoreStats& to = next.core_context(core).stats;
    carry_core(from, to);
    carry_class(former, from, from.latencies.size() - 1, next, to, to.latencies.size() - 1);
    for (std::size_t old = 0; old < former.chains.size(); ++old) {
      const auto& chain = chain_map.of_chain(old);
      if (!chain) continue;
      for (const bool priority : {false, true}) {
        carry_class(former, from, CoreStats::latency_index(old, priority), next, to,
                    CoreStats::latency_index(chain->id, priority));
      }
    }
  }
}

void carry_named_counts(const SharedState& former, SharedState& next, const ChainMap& chain_map) {
  const auto& names = former.chains.counter_registry().entries();
  const std::vector<std::uint64_t> totals = former.counter_totals();
  std::ranges::fill(next.former_counts, 0);
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (totals[i] == 0) continue;
    const auto number = chain_map.of_counter(names[i].function, names[i].name);
    if (number) next.former_counts[*number] += totals[i];
  }
}

}  // namespace flowshift
