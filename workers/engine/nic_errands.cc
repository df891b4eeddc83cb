#include "workers/engine/nic_errands.h"

#include <algorithm>

namespace flowshift {
namespace {

// So that packets never wait long behind them.
constexpr std::size_t kErrandsPerPoll = 4;

void consult_functions(const Chain& chain, Flow& flow, Context& context, NicErrand& errand) {
  for (const Direction direction : {Direction::kForward, Direction::kReply}) {
    const auto index = static_cast<std::size_t>(direction);
    if (errand.traffic[index] != NicCount{})
      chain.credit(flow, direction, errand.traffic[index], context);
    // The first reply changes how long a flow lives, so a core has to see it.
    if (direction == Direction::kReply && !flow.was_answered()) continue;
    if (flow.phase != FlowPhase::kActive) continue;
    NicErrand::Way& way = errand.ways[index];
    way.rewritten = chain.delegate(
        flow, {.tuple = way.tuple, .protocol = flow.protocol, .direction = direction});
  }
  errand.idle_limit = flow.phase == FlowPhase::kEnded ? 0 : chain.idle_limit(flow);
}

}  // namespace

std::size_t answer_errands(Fabric& fabric, CoreId self, const Owner& owner) {
  NicDesk::Tray& tray = fabric.nic->tray(self);
  const std::size_t count = std::min(tray.asked.available(), kErrandsPerPoll);
  for (std::size_t i = 0; i < count; ++i) {
    NicErrand errand = tray.asked.peek(0);
    tray.asked.finish(1);
    errand.outcome = NicErrand::Outcome::kTryAgain;
    if (owner.is_at_rest(errand.shard)) run_errand(fabric, self, errand);
    require_room(tray.answered.try_send(errand));
  }
  return count;
}

void run_errand(Fabric& fabric, CoreId core, NicErrand& errand) {
  const std::optional<std::uint32_t> number = fabric.shard(errand.shard).table.find(errand.flow);
  if (!number) {
    errand.outcome = NicErrand::Outcome::kNoSuchFlow;
    return;
  }
  Flow* const flow = &fabric.memory.flow(*number);
  // A NIC's key has no address space. It has only untagged frames, and only from one wire.
  if (flow->network != Network::kIpv4 || flow->space != fabric.chains.spaces().untagged(0) ||
      (flow->protocol != protocol::kTcp && flow->protocol != protocol::kUdp)) {
    errand.outcome = NicErrand::Outcome::kUnfit;
    return;
  }
  const bool is_quiet = fabric.is_quiet_for(core, *flow);
  const bool has_traffic = errand.traffic != std::array<NicCount, 2>{};
  if (!is_quiet && (!errand.insists || (has_traffic && !errand.stays))) {
    errand.outcome = NicErrand::Outcome::kTryAgain;
    return;
  }

  Station& station = fabric.station(core);
  const Millis now = to_millis(station.io->flow_time());
  if (has_traffic) flow->last_seen = now;
  errand.ways = {{{.tuple = flow->ipv4.key}, {.tuple = flow->ipv4.alias.reversed()}}};
  errand.idle_limit = kNever;
  if (is_quiet) {
    Context context(core, *station.io, station.stats.named.data(), station.log);
    consult_functions(fabric.chains[flow->chain], *flow, context, errand);
  } else {
    errand.traffic = {};
  }
  flow->is_on_nic = errand.stays;
  errand.stays ? fabric.nic->occupy(errand.tag, errand.shard, *number)
               : fabric.nic->vacate(errand.tag);
  errand.outcome = NicErrand::Outcome::kDone;
  errand.protocol = flow->protocol;
  errand.chain = flow->chain;
  errand.idle = flow->idle_time(now);
}

}  // namespace flowshift
