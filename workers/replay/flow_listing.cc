#include "workers/replay/flow_listing.h"

#include "workers/nf/json_line.h"

namespace flowshift {
namespace {

template <typename Key>
JsonLine describe(const Key& key, Flow& flow, const Chain& chain, std::size_t shard) {
  JsonLine functions;
  for (const auto& [function, fields] : chain.describe(flow)) {
    JsonLine state;
    for (const auto& field : fields) {
      std::visit([&](const auto& value) { state.add(field.first, value); }, field.second);
    }
    functions.add(function, state);
  }
  JsonLine record;
  record.add("version", 1)
      .add("chain", chain.name())
      .add("protocol", flow.protocol)
      .add("source", to_string(key.source))
      .add("source_port", key.ports.source.value())
      .add("destination", to_string(key.destination))
      .add("destination_port", key.ports.destination.value())
      .add("class", flow.priority ? "priority" : "regular")
      .add("shard", shard)
      .add("functions", functions);
  record.add_tags(flow.space);
  if (Lines::is_line(flow)) record.add("subscriber", Lines::line_of(flow).text());
  return record;
}

}  // namespace

void list_flows(const SharedState& shared_state, std::ostream& out) {
  shared_state.revoke_all_actions();
  for (std::size_t shard = 0; shard < shared_state.config.shards; ++shard) {
    shared_state.shard(shard).table.for_each([&](Flow& flow) {
      const Chain& chain = shared_state.chains[flow.chain];
      out << flow.visit_key(
          [&](const auto& key) { return describe(key, flow, chain, shard).text(); });
    });
  }
}

}  // namespace flowshift
