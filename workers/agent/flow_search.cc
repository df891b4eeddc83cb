#include "workers/agent/flow_search.h"

#include <stdexcept>

#include "workers/base/text.h"

namespace flowshift {
namespace {

constexpr int kUsualFlowLimit = 100;
constexpr unsigned kMostFlowsListed = 1000;

void describe_state(const Chain& chain, Flow& flow, google::protobuf::Struct& functions) {
  for (const auto& [function, fields] : chain.describe(flow)) {
    auto& state = *(*functions.mutable_fields())[function].mutable_struct_value()->mutable_fields();
    for (const auto& [name, value] : fields) {
      if (const auto* number = std::get_if<std::uint64_t>(&value)) {
        state[name].set_number_value(static_cast<double>(*number));
      } else {
        state[name].set_string_value(valid_utf8(std::get<std::string>(value)));
      }
    }
  }
}

void describe_place(const Flow& flow, const ShardAssignment& route, v1::Flow& message) {
  message.set_slice(slice_of(flow.id));
  message.set_threshold(route.threshold);
  message.set_owner(route.owner);
  message.set_core(route.executor(flow.id, flow.priority));
  if (std::ranges::count(route.pins(), flow.id, &Pin::flow) != 0) {
    message.set_cause(v1::Flow::CAUSE_PINNED);
  } else if (message.core() != route.owner) {
    message.set_cause(v1::Flow::CAUSE_OFFLOADED);
  }
}

LineId line_named(std::string_view text) {
  const std::size_t dot = std::min(text.find('.'), text.size() - 1);
  const auto outer = LineId::tag_in(text.substr(0, dot));
  const auto inner = LineId::tag_in(text.substr(dot + 1));
  if (!outer || !inner)
    throw std::invalid_argument("subscriber: must be two VLAN tags, as in 100.7");
  return {.outer = *outer, .inner = *inner};
}

}  // namespace

FlowSearch::FlowSearch(const v1::ListFlowsRequest& request, v1::ListFlowsResponse& response,
                       FlowScan::Action action)
    : action_(action),
      limit_(request.limit() == 0 ? kUsualFlowLimit : static_cast<int>(request.limit())),
      response_(&response) {
  if (request.limit() > kMostFlowsListed)
    throw std::invalid_argument("limit: must be at most 1000");
  if (request.endpoints_size() > 2)
    throw std::invalid_argument("endpoints: must be at most two, one for each end of a flow");
  if (request.port() > 0xffff) throw std::invalid_argument("port: must be at most 65535");
  if (request.protocol() > 0xff) throw std::invalid_argument("protocol: must be at most 255");
  for (const std::string& text : request.endpoints())
    query_.endpoints.push_back(parse_endpoint(text));
  if (request.has_port()) query_.port = Be16{static_cast<std::uint16_t>(request.port())};
  if (request.has_protocol()) query_.protocol = request.protocol();
  if (!request.subscriber().empty()) query_.line = line_named(request.subscriber()).key();
  if (request.has_id()) query_.id = request.id();
  if (request.has_shard()) only_shard_ = request.shard();
}

bool FlowSearch::advance(SharedState& shared_state, const Placement& placement, Nanos now) {
  FlowScan& flow_scan = shared_state.flow_scan;
  // It may be one that an earlier search gave up on.
  if (flow_scan.asked.load(std::memory_order_acquire) != FlowScan::kNobody) return false;
  if (!has_asked_) {
    const std::size_t lines =
        round_up(shared_state.chains.flow_size(), sizeof(Flow)) / sizeof(Flow);
    flow_scan.query = query_;
    flow_scan.action = action_;
    flow_scan.copies.assign(limit_ + 1, {.lines = std::vector<Flow>(lines)});
  } else if (ended_ += flow_scan.ended; flow_scan.is_answered) {
    collect(shared_state,
            shared_state.config.replay_speed ? shared_state.core_context(0).io->flow_time() : now);
    ++shard_;
  }
  const auto is_of_interest = [&] {
    return only_shard_.value_or(shard_) == shard_ && shared_state.shard(shard_).table.size() != 0;
  };
  while (shard_ < shared_state.config.shards && !is_of_interest()) ++shard_;
  if (shard_ == shared_state.config.shards || response_->truncated()) {
    flow_scan.copies = std::vector<FlowScan::Copy>();
    return true;
  }

  const CoreId owner = placement.routes[shard_].owner;
  has_asked_ = true;
  flow_scan.shard = static_cast<ShardId>(shard_);
  flow_scan.cursor = flow_scan.found = flow_scan.ended = 0;
  flow_scan.asked.store(owner, std::memory_order_release);
  shared_state.wake(owner);
  return false;
}

void FlowSearch::collect(SharedState& shared_state, Nanos now) {
  FlowScan& flow_scan = shared_state.flow_scan;
  for (FlowScan::Copy& copy : std::span(flow_scan.copies).first(flow_scan.found)) {
    if (response_->flows_size() == limit_) {
      response_->set_truncated(true);
      return;
    }
    Flow& flow = copy.lines.front();
    const Chain& chain = shared_state.chains[flow.chain];
    v1::Flow& message = *response_->add_flows();
    message.set_id(flow.id);
    message.set_chain(chain.name());
    message.set_protocol(flow.protocol);
    flow.visit_key([&](const auto& key) {
      message.set_source(to_string(key.source));
      message.set_source_port(key.ports.source.value());
      message.set_destination(to_string(key.destination));
      message.set_destination_port(key.ports.destination.value());
    });
    if (Lines::is_line(flow)) message.set_subscriber(Lines::line_of(flow).text());
    message.set_vlan(flow.space.vlan_text());
    message.set_pppoe_session(flow.space.pppoe_session());
    message.set_priority(flow.priority);
    message.set_on_nic(flow.is_on_nic);
    message.set_idle_ns(flow.idle_time(to_millis(now)));
    message.set_shard(flow_scan.shard);
    describe_place(flow, flow_scan.route, message);
    if (copy.has_state) describe_state(chain, flow, *message.mutable_functions());
  }
}

}  // namespace flowshift
