#include "workers/engine/stages/nic_requests.h"

#include <algorithm>

namespace flowshift {
namespace {

// So that packets never wait long behind them.
constexpr std::size_t kRequestsPerPoll = 4;

void consult_functions(const Chain& chain, Flow& flow, Context& context, NicRequest& request) {
  const std::optional<CounterSet> counters = chain.counters_of(flow);
  for (const Direction direction : {Direction::kForward, Direction::kReply}) {
    const auto index = static_cast<std::size_t>(direction);
    if (const NicCount count = request.traffic[index]; count != NicCount{}) {
      chain.credit(flow, direction, count, context);
      if (counters)
        (*counters)[index].share_out(
            count, [&](CounterId id, std::uint64_t amount) { context.count(id, amount); });
    }
    // The first reply changes how long a flow lives, so a core has to see it.
    if (direction == Direction::kReply && !flow.was_answered()) continue;
    if (flow.phase != FlowPhase::kActive || !counters) continue;
    NicRequest::Way& way = request.ways[index];
    way.rewritten = chain.delegate(flow, Delegation{.tuple = way.tuple,
                                                    .protocol = flow.protocol,
                                                    .direction = direction,
                                                    .is_for_nic = true});
  }
  request.idle_limit = flow.phase == FlowPhase::kEnded ? 0 : chain.idle_limit(flow);
}

}  // namespace

std::size_t answer_nic_requests(SharedState& shared_state, CoreId self, const Owner& owner) {
  NicTable::Channel& channel = shared_state.nic->channel(self);
  const std::size_t count = std::min(channel.asked.available(), kRequestsPerPoll);
  for (std::size_t i = 0; i < count; ++i) {
    NicRequest request = channel.asked.peek(0);
    channel.asked.finish(1);
    request.outcome = NicRequest::Outcome::kTryAgain;
    if (owner.is_at_rest(request.shard)) run_nic_request(shared_state, self, request);
    require_room(channel.answered.try_send(request));
  }
  return count;
}

void run_nic_request(SharedState& shared_state, CoreId core, NicRequest& request) {
  const std::optional<std::uint32_t> number =
      shared_state.shard(request.shard).table.find(request.flow);
  if (!number) {
    request.outcome = NicRequest::Outcome::kNoSuchFlow;
    return;
  }
  Flow* const flow = &shared_state.memory.flow(*number);
  // A NIC's key has no address space. It has only untagged frames, and only from one wire.
  if (flow->network != Network::kIpv4 || flow->space != shared_state.chains.spaces().untagged(0) ||
      (flow->protocol != protocol::kTcp && flow->protocol != protocol::kUdp)) {
    request.outcome = NicRequest::Outcome::kUnfit;
    return;
  }
  const bool is_quiet = shared_state.is_quiet_for(core, *flow);
  const bool has_traffic = request.traffic != std::array<NicCount, 2>{};
  if (!is_quiet && (!request.insists || (has_traffic && !request.stays))) {
    request.outcome = NicRequest::Outcome::kTryAgain;
    return;
  }

  CoreContext& core_context = shared_state.core_context(core);
  const Millis now = to_millis(core_context.io->flow_time());
  if (has_traffic) flow->last_seen = now;
  request.ways = {{{.tuple = flow->ipv4.key}, {.tuple = flow->ipv4.alias.reversed()}}};
  request.idle_limit = kNever;
  if (is_quiet) {
    Context context = shared_state.context(core);
    consult_functions(shared_state.chains[flow->chain], *flow, context, request);
  } else {
    request.traffic = {};
  }
  flow->is_on_nic = request.stays;
  request.stays ? shared_state.nic->occupy(request.tag, request.shard, *number)
                : shared_state.nic->vacate(request.tag);
  request.outcome = NicRequest::Outcome::kDone;
  request.protocol = flow->protocol;
  request.chain = flow->chain;
  request.idle = flow->idle_time(now);
}

}  // namespace flowshift
