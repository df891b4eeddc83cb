#include "workers/engine/stages/inspector.h"

#include <algorithm>
#include <cstring>

namespace flowshift {
namespace {

template <typename Address>
bool has_end(const Tuple<Address>& tuple, const Endpoint<Address>& wanted) {
  const auto is_at = [&](const Address& address, Be16 port) {
    return address == wanted.address && (wanted.port == Be16{0} || port == wanted.port);
  };
  return is_at(tuple.source, tuple.ports.source) ||
         is_at(tuple.destination, tuple.ports.destination);
}

bool has_end(const Flow& flow, const Endpoint4& wanted) {
  return flow.network == Network::kIpv4 &&
         (has_end(flow.ipv4.key, wanted) || has_end(flow.ipv4.alias, wanted));
}

bool has_end(const Flow& flow, const Endpoint6& wanted) {
  return flow.network == Network::kIpv6 && has_end(flow.ipv6_key, wanted);
}

bool has_port(const Flow& flow, Be16 port) {
  const auto has = [&](const auto& tuple) {
    return tuple.ports.source == port || tuple.ports.destination == port;
  };
  return flow.visit_key(has) || (flow.has_alias && has(flow.ipv4.alias));
}

}  // namespace

bool FlowQuery::matches(const Flow& flow) const {
  const bool is_line = Lines::is_line(flow);
  if (line && (!is_line || Lines::line_of(flow).key() != line)) return false;
  if (is_line && (port || !endpoints.empty())) return false;
  return id.value_or(flow.id) == flow.id && protocol.value_or(flow.protocol) == flow.protocol &&
         (!port || has_port(flow, *port)) &&
         std::ranges::all_of(endpoints, [&](const auto& endpoint) {
           return std::visit([&](const auto& each) { return has_end(flow, each); }, endpoint);
         });
}

void answer_flow_scan(SharedState& shared_state, CoreId self, const Owner& owner) {
  FlowScan& flow_scan = shared_state.flow_scan;
  flow_scan.is_answered = owner.is_at_rest(flow_scan.shard);
  if (flow_scan.is_answered) {
    Shard& shard = shared_state.shard(flow_scan.shard);
    flow_scan.route = shard.route;
    flow_scan.cursor = shard.table.visit_segment(flow_scan.cursor, [&](Flow& flow) {
      if (flow_scan.found == flow_scan.copies.size() || !flow_scan.query.matches(flow)) return;
      shared_state.revoke_action(self, flow);
      if (flow_scan.action == FlowScan::Action::kEnd) {
        if (Lines::is_line(flow)) return;
        CoreContext& core_context = shared_state.core_context(self);
        shard.table.end(flow, Ending::kCleared, to_millis(core_context.io->flow_time()));
        core_context.note_ended_flow_in(flow_scan.shard);
        ++flow_scan.ended;
        return;
      }
      FlowScan::Copy& copy = flow_scan.copies[flow_scan.found++];
      copy.has_state = shared_state.is_quiet_for(self, flow);
      std::memcpy(copy.lines.front().at(0), flow.at(0),
                  copy.has_state ? shared_state.chains.flow_size() : kCacheLine);
    });
    if (flow_scan.cursor != 0 && flow_scan.found != flow_scan.copies.size()) return;
  }
  flow_scan.asked.store(FlowScan::kNobody, std::memory_order_release);
}

}  // namespace flowshift
