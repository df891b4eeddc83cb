#include "workers/engine/nic_errands.h"

#include <algorithm>

namespace flowshift {
namespace {

// So that packets never wait long behind them.
constexpr std::size_t kErrandsPerPoll = 4;

NicErrand::Way way_of(const Chain& chain, Flow& flow, Direction direction) {
  const bool is_reply = direction == Direction::kReply;
  const Tuple4 tuple = is_reply ? flow.ipv4.alias.reversed() : flow.ipv4.key;
  // The first reply changes how long a flow lives, so a core has to see it.
  if (is_reply && !flow.was_answered()) return {.tuple = tuple};
  return {.tuple = tuple,
          .rewritten = chain.delegate(
              flow, {.tuple = tuple, .protocol = flow.protocol, .direction = direction})};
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
  Flow* const flow = number ? &fabric.memory.flow(*number) : nullptr;
  if (flow == nullptr || flow->network != Network::kIpv4 ||
      (flow->protocol != protocol::kTcp && flow->protocol != protocol::kUdp)) {
    errand.outcome = number ? NicErrand::Outcome::kUnfit : NicErrand::Outcome::kNoSuchFlow;
    return;
  }
  if (!fabric.is_quiet_for(core, *flow)) {
    errand.outcome = NicErrand::Outcome::kTryAgain;
    return;
  }

  Station& station = fabric.station(core);
  Context context(core, *station.io, station.stats.named.data(), station.log);
  const Chain& chain = fabric.chains[flow->chain];
  const Millis now = to_millis(station.io->now());
  for (const Direction direction : {Direction::kForward, Direction::kReply}) {
    const auto index = static_cast<std::size_t>(direction);
    if (const NicCount count = errand.traffic[index]; count.packets != 0 || count.bytes != 0) {
      chain.credit(*flow, direction, count, context);
      flow->last_seen = now;
    }
    errand.ways[index] = way_of(chain, *flow, direction);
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
