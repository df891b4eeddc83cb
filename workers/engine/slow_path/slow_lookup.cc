#include "workers/engine/slow_path/slow_lookup.h"

#include "workers/flow/table_keys.h"
#include "workers/nf/synthetic_packet.h"
#include "workers/nf/tcp_state.h"

namespace flowshift {
namespace {

// Nothing for a packet that shows no TCP flags.
std::optional<TcpSegment> segment_of(const Packet& packet) {
  const std::uint8_t flags = tcp_flags(packet);
  if (flags == 0) return std::nullopt;
  const auto& header = header_at<TcpHeader>(packet.data + packet.layout.transport_offset);
  return TcpSegment{.sequence = header.sequence.value(),
                    .acknowledgement = header.acknowledgement.value(),
                    .flags = flags};
}

}  // namespace

SlowLookup::SlowLookup(SharedState& shared_state, CoreId self, Executor& executor)
    : shared_state_(&shared_state),
      self_(self),
      core_context_(&shared_state.core_context(self)),
      executor_(&executor),
      established_(shared_state.chains),
      entries_(shared_state.memory) {}

[[gnu::noinline]] bool SlowLookup::resolve(Packet& packet, Flow* guess, Millis now) {
  const Verdict verdict = find_or_open(packet, guess, now);
  if (verdict != Verdict::kForward) {
    if (verdict == Verdict::kFlowLimit)
      shared_state_->memory.note_refusal(core_context_->io->flow_time());
    reset_if_lost(packet, verdict);
    executor_->transmitter().drop(packet, verdict);
    packet.flow = nullptr;
    return false;
  }
  packet.is_fragment = packet.layout.fragment != Fragment::kWhole;
  // An error does not keep its flow alive (RFC 5508, REQ-6).
  if (packet.layout.is_related) return true;

  Flow& flow = *packet.flow;
  if (flow.idle_time(now) != 0) flow.last_seen = now;
  if (packet.direction == Direction::kReply) flow.has_reply = true;
  established_.note(packet);
  table_of(packet).note_change(flow);
  return true;
}

// Without a reset, the sender would go on retransmitting for many minutes.
void SlowLookup::reset_if_lost(const Packet& packet, Verdict verdict) const {
  const Nanos until = shared_state_->store->resets_until.load(std::memory_order_relaxed);
  constexpr unsigned kCheckedFlags = unsigned{TcpHeader::kSyn} | TcpHeader::kRst | TcpHeader::kAck;
  if (until != 0 && verdict >= Verdict::kFirstOfFunctions &&
      (tcp_flags(packet) & kCheckedFlags) == TcpHeader::kAck && core_context_->io->now() < until) {
    executor_->context().reject(packet, Rejection::kProhibited);
  }
}

// The next new flow is likely to take the chain of the last, and a wrong guess costs only time.
void SlowLookup::prefetch_open(const Packet& packet) const {
  if (last_opened_ == nullptr || !packet.layout.is_plain) return;
  last_opened_->prefetch(
      {packet, TableKeys(table_of(packet)), shared_state_->chains.spaces().scope_of(packet)});
}

Verdict SlowLookup::find_or_open(Packet& packet, Flow* guess, Millis now) {
  if (packet.layout.network == Network::kLine) return find_line(packet, guess, now);
  // An earlier packet of the batch may have opened the flow since the guess.
  const FlowTable& table = table_of(packet);
  const bool is_new = guess == nullptr && !packet.layout.is_related &&
                      !table.has_unplaced_flows() && table.lacks(packet.hash);
  return is_new ? open(packet, shared_state_->chains.spaces().of(packet), now)
                : find_connection(packet, now);
}

// The guess is mostly right.
Verdict SlowLookup::find_line(Packet& packet, Flow* flow, Millis now) {
  const Tuple4 key = shared_state_->chains.steering().lines().key_of(packet);
  if (flow == nullptr || flow->phase == FlowPhase::kEnded ||
      flow->match(key, Lines::kProtocol, {}) != Direction::kForward) {
    flow = table_of(packet).find(key, Lines::kProtocol, {}).flow;
  }
  if (flow != nullptr && shared_state_->is_former(*flow)) [[unlikely]] {
    carry(packet, *flow);
    if (flow->phase == FlowPhase::kEnded) flow = nullptr;
  }
  if (flow == nullptr) {
    if (const Verdict verdict = open(packet, {}, now); verdict != Verdict::kForward) return verdict;
    flow = packet.flow;
  }
  attach(packet, *flow, packet.layout.is_downstream ? Direction::kReply : Direction::kForward);
  return Verdict::kForward;
}

Verdict SlowLookup::find_connection(Packet& packet, Millis now) {
  AddressSpace space = shared_state_->chains.spaces().of(packet);
  Match found = search(packet, space, now);
  if (found.flow == nullptr && packet.layout.is_related) {
    // An error about no known flow is a packet like any other.
    packet.layout.is_related = false;
    found = search(packet, space, now);
  }
  if (found.flow != nullptr && !packet.layout.is_related &&
      shared_state_->chains[found.flow->chain].inside().is_reflected(packet, *found.flow,
                                                                     found.direction)) {
    space.is_reflected = 1;
    found = search(packet, space, now);
  }
  if (found.flow == nullptr) return open(packet, space, now);
  attach(packet, *found.flow, found.direction);

  // An error may come from any hop, and providers give theirs private addresses.
  if (!packet.layout.is_related && shared_state_->chains[packet.chain].inside().is_spoofed(
                                       packet, found.flow, found.direction)) {
    return Verdict::kSpoofedSource;
  }
  const std::optional<TcpSegment> segment = segment_of(packet);
  if (found.flow->phase != FlowPhase::kActive) choose_rival(packet, segment, now);
  const bool is_control = segment && segment->has(TcpSegment::kControl);
  return is_control ? follow_tcp(packet, *segment, now) : Verdict::kForward;
}

// It ends a flow that has timed out instead of returning it, even if the FlowAger has not reached
// it yet.
SlowLookup::Match SlowLookup::search(const Packet& packet, AddressSpace space, Millis now) {
  const FlowTable& table = table_of(packet);
  while (true) {
    Match found = find_carried(packet, space);
    if (found.flow == nullptr && table.has_unplaced_flows()) {
      found = place_restored_flow(packet, space, now);
    }
    if (found.flow == nullptr) return found;
    shared_state_->revoke_action(self_, *found.flow);
    shared_state_->store->keep_if_passive(*found.flow, now);
    if (found.flow->phase != FlowPhase::kActive)
      end_if_idle(packet, table.rival_of(*found.flow), now);
    if (!end_if_idle(packet, *found.flow, now)) return found;
  }
}

SlowLookup::Match SlowLookup::find_carried(const Packet& packet, AddressSpace space) const {
  while (true) {
    const Match found = find(packet, space);
    if (found.flow == nullptr || !shared_state_->is_former(*found.flow)) return found;
    carry(packet, *found.flow);
  }
}

void SlowLookup::carry(const Packet& packet, Flow& flow) const {
  shared_state_->carrier.load(std::memory_order_relaxed)->carry(self_, packet.shard, flow);
}

[[gnu::flatten]] SlowLookup::Match SlowLookup::find(const Packet& packet,
                                                    AddressSpace space) const {
  return shared_state_->chains.steering().visit_key(
      packet.frame(), packet.layout, [&](const auto& tuple, std::uint8_t protocol) {
        return table_of(packet).find(tuple, protocol, space);
      });
}

SlowLookup::Match SlowLookup::place_restored_flow(const Packet& packet, AddressSpace space,
                                                  Millis now) {
  const Match found = find_carried(packet, AddressSpace::unknown());
  if (found.flow == nullptr ||
      !shared_state_->chains.could_have_begun_on_link_of(packet, *found.flow, found.direction)) {
    return {};
  }
  if (table_of(packet).place(*found.flow, space, now)) return found;
  core_context_->note_ended_flow_in(packet.shard);
  return {};
}

bool SlowLookup::end_if_idle(const Packet& packet, Flow& flow, Millis now) {
  const Nanos idle = flow.idle_time(now);
  if (idle <= shared_state_->chains.shortest_timeout() || flow.is_on_nic ||
      !shared_state_->is_done(flow.ring_position) ||
      idle <= shared_state_->chains[flow.chain].idle_limit(flow)) {
    return false;
  }
  // None is freed during a hand-off, so in a long one the same flows could end again and again
  // until they filled the table. A replay that sweeps in steps stops its clock before that.
  constexpr std::size_t kMostEnded = 32;
  if (table_of(packet).ended_flows() >= kMostEnded && !shared_state_->config.sweeps_in_steps())
    return false;
  end(packet, flow, Ending::kIdle, now);
  return true;
}

void SlowLookup::end(const Packet& packet, Flow& flow, Ending ending, Millis now) {
  table_of(packet).end(flow, ending, now);
  core_context_->note_ended_flow_in(packet.shard);
}

// Two connections share a tuple. The newer gets only the segments of its handshake, until that is
// complete and ends the older.
void SlowLookup::choose_rival(Packet& packet, const std::optional<TcpSegment>& segment,
                              Millis now) {
  FlowTable& table = table_of(packet);
  Flow* older = packet.flow;
  Flow* newer = &table.rival_of(*older);
  if (older->phase == FlowPhase::kTentative) std::swap(older, newer);
  const auto direction_in = [&](const Flow& flow) {
    return shared_state_->chains.steering().visit_key(
        packet.frame(), packet.layout, [&](const auto& tuple, std::uint8_t protocol) {
          return flow.match(tuple, protocol, flow.space);
        });
  };

  if (const auto direction = direction_in(*newer); direction && segment) {
    const TcpHistory& history = table.history_of(*newer);
    const bool is_complete = history.is_completed_by(*segment, *direction);
    if (is_complete) end(packet, *older, Ending::kReplaced, now);
    if (is_complete || history.is_of_handshake(*segment, *direction)) {
      attach(packet, *newer, *direction);
      return;
    }
  }
  if (const auto direction = direction_in(*older)) attach(packet, *older, *direction);
}

Verdict SlowLookup::follow_tcp(Packet& packet, const TcpSegment& segment, Millis now) {
  TcpHistory& history = table_of(packet).history_of(*packet.flow);
  if (history.is_new_connection(segment, packet.direction, packet.flow->has_reply)) {
    return reopen(packet, now);
  }
  history.note(segment, packet.direction);
  return Verdict::kForward;
}

// The new connection is judged as any other is. If it is refused, the old one goes on.
Verdict SlowLookup::reopen(Packet& packet, Millis now) {
  FlowTable& table = table_of(packet);
  Flow& previous = *packet.flow;
  if (previous.phase == FlowPhase::kTentative) {
    end(packet, previous, Ending::kReplaced, now);
    return find_connection(packet, now);
  }
  if (previous.phase == FlowPhase::kContested) {
    end(packet, table.rival_of(previous), Ending::kReplaced, now);
  }
  // If only one direction passes here, no handshake will be seen to complete.
  const bool is_over =
      !previous.has_reply || table.history_of(previous).is_closed_for(packet.direction);
  const Verdict verdict = open(packet, previous.space, now, &previous);
  if (verdict != Verdict::kForward) return verdict;
  table.make_rivals(previous, *packet.flow);
  if (is_over) end(packet, previous, Ending::kReplaced, now);
  return verdict;
}

// Sets the chain and class of a flow's first packet, so that a drop is counted under them too.
Verdict SlowLookup::classify(Packet& packet) const {
  const ChainSet& chains = shared_state_->chains;
  // A later fragment has no ports for a filter to see, yet its flow would be that of its first.
  const auto with_ports = [&](const auto& tuple) {
    return chains.class_of(
        SyntheticPacket(tuple, packet.layout.protocol, packet, Direction::kForward).packet());
  };
  const auto [chain, priority] = packet.layout.inherits_ports
                                     ? visit_tuple(packet.data, packet.layout, with_ports)
                                     : chains.class_of(packet);
  packet.chain = chain;
  packet.priority = priority;
  packet.direction = Direction::kForward;
  if (chain == chains.size()) return Verdict::kNoChain;
  if (!packet.layout.is_ip()) return Verdict::kForward;
  packet.priority = priority || core_context_->io->is_marked(packet);
  return chains[chain].inside().is_spoofed(packet, nullptr, Direction::kForward)
             ? Verdict::kSpoofedSource
             : Verdict::kForward;
}

[[gnu::flatten]] Verdict SlowLookup::open(Packet& packet, AddressSpace space, Millis now,
                                          const Flow* previous) {
  core_context_->io->account(Work::kClassify, 1);
  if (const Verdict verdict = classify(packet); verdict != Verdict::kForward) return verdict;
  if (!opens_regular_ && !packet.priority) return Verdict::kShed;
  core_context_->io->account(Work::kOpen, 1);
  const std::uint32_t number =
      entries_.take(packet.priority || !shared_state_->config.serves_priority_first());
  if (number == kNoFlow) return Verdict::kFlowLimit;

  const ChainSet& chains = shared_state_->chains;
  Flow& flow = shared_state_->memory.flow(number);
  const auto set_key = [&](const auto& tuple, std::uint8_t protocol) {
    flow.set_key(tuple);
    flow.protocol = protocol;
    flow.id = flow_id_of(shared_state_->hasher(tuple, protocol, space));
  };
  if (packet.layout.network == Network::kLine) {
    set_key(chains.steering().lines().key_of(packet), Lines::kProtocol);
    flow.network = Network::kIpv4;
  } else {
    chains.steering().visit_key(packet.frame(), packet.layout, set_key);
    flow.network = packet.layout.network;
  }
  flow.space = space;
  flow.chain = packet.chain;
  flow.priority = packet.priority;
  flow.began_inside = chains.sides().is_wire() && !chains.sides().is_outside(packet.port);
  flow.last_seen = now;

  FlowTable& table = table_of(packet);
  const Chain& chain = chains[flow.chain];
  const TableKeys keys(table);
  Opening opening(executor_->context(), packet, flow, keys, chains.steering(), previous);
  Verdict verdict = chain.open(opening, flow);
  table.count_opening();
  if (verdict == Verdict::kForward && !table.insert(number)) {
    chain.abandon(opening, flow);
    verdict = Verdict::kFlowLimit;
  }
  last_opened_ = verdict == Verdict::kForward ? &chain : nullptr;
  if (verdict != Verdict::kForward) {
    entries_.put_back(number);
    return verdict;
  }

  if (flow.protocol == protocol::kTcp) {
    TcpHistory& history = shared_state_->memory.annex(number).tcp = {};
    if (const auto segment = segment_of(packet)) history.note(*segment, Direction::kForward);
  }
  if (shared_state_->is_carrying()) [[unlikely]]
    shared_state_->memory.marks(number).generation = shared_state_->generation;
  core_context_->stats.flows.add();
  attach(packet, flow, Direction::kForward);
  return verdict;
}

}  // namespace flowshift
