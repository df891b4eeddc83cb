#include "workers/state/succession.h"

#include "workers/state/counts.h"

namespace flowshift {

Inheritance succeed(SharedState& former, LogWriter& former_logs, SharedState& next,
                    LogWriter& next_logs) {
  const CoreContext& core_context = former.core_context(0);
  const Nanos time = core_context.io->time_of_day();
  former.revoke_all_actions();
  former_logs.stop(time);
  FlowImporter importer(next, next_logs, FormerLayout::of(former));
  for (std::size_t shard = 0; shard < former.config.shards; ++shard) {
    const FlowTable& table = former.shard(shard).table;
    table.for_each([&](Flow& old) {
      const bool is_passive = former.store->is_passive(old);
      FunctionSet taken;
      const Flow* flow = importer.adopt(
          {.flow = old, .states = old.at(Flow::kStateOffset), .is_passive = is_passive}, taken);
      if (flow != nullptr) {
        const std::uint32_t number = next.memory.number_of(*flow);
        next.memory.annex(number).tcp = table.history_of(old);
        if (is_passive) {
          next.store->changes[importer.resumer().shard_of_keys(old)].make_passive(
              number, former.memory.marks(former.memory.number_of(old)).copy);
        }
      }
      Closing closing(former.context_for(0, old), static_cast<ShardId>(shard), old,
                      Ending::kShutdown, time);
      former.chains[old.chain].close(closing, old, taken);
      if (core_context.is_log_behind()) former_logs.drain();
    });
  }
  former_logs.drain();
  next.store->peer_heard = former.store->peer_heard.load();
  next.store->resets_until = former.store->resets_until.load();
  carry_core_counts(former, next, importer.resumer().chain_map());
  carry_named_counts(former, next, importer.resumer().chain_map());
  Inheritance tally;
  importer.add_to(tally);
  return tally;
}

}  // namespace flowshift
