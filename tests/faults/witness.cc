// A network function that checks what the engine promises to network functions. Each hook spends
// time in the middle, which is where the simulator may let other cores run.

#include <utility>

#include "tests/faults/frames.h"
#include "tests/faults/ledger.h"
#include "workers/base/random.h"
#include "workers/nf/function.h"

namespace flowshift::faults {
namespace {

class Witness {
 public:
  static constexpr std::array<std::string_view, 1> kKeys{"cost"};

  struct FlowState {
    std::uint64_t flow_plus_one;
    const Flow* entry;
    std::uint64_t opened_by;
    std::uint64_t runs;
  };

  struct ShardState {
    bool is_in_use;
  };

  explicit Witness(Setup& setup)
      : ledger_(current_ledger), cost_(setup.arguments().required("cost").duration(0, kSecond)) {
    setup.allow_lines();
  }

  Verdict open(Opening& opening, FlowState& state, ShardState& shard) const {
    const Stamp stamp = Stamp::of(opening.packet().frame());
    use(shard, opening);
    Ledger::FlowRecord& flow = ledger_->flows[stamp.flow];
    require(state.flow_plus_one == 0, "a new flow's state was not zeroed");
    // One that has ended is closed later, but no packet finds it meanwhile.
    require(flow.entry == nullptr || flow.entry->phase == FlowPhase::kEnded,
            "a flow has two entries");
    flow.entry = &opening.flow();
    state = {.flow_plus_one = stamp.flow + 1, .entry = flow.entry, .opened_by = stamp.serial};
    return Verdict::kForward;
  }

  Verdict process(Packet& packet, FlowState& state, Context& context) const {
    const Stamp stamp = Stamp::of(packet.frame());
    Ledger::FlowRecord& flow = ledger_->flows[stamp.flow];
    require(state.flow_plus_one == stamp.flow + 1, "a packet ran on a freed entry");
    require(std::exchange(flow.running, state.entry) == nullptr, "two cores ran one flow at once");
    // If a flow has ended and its other end begins the next, the two entries run apart.
    std::uint64_t& last_run = flow.last_run[stamp.direction][static_cast<int>(packet.direction)];
    require(std::exchange(last_run, stamp.serial) < stamp.serial || !ledger_->checks_order,
            "a flow ran out of order");
    context.spend(cost_);
    require(++state.runs == ++ledger_->runs[state.opened_by], "a flow lost its state");
    flow.running = nullptr;
    return Verdict::kForward;
  }

  void close(FlowState& state, ShardState& shard, Context& context) const {
    Ledger::FlowRecord& flow = ledger_->flows[std::exchange(state.flow_plus_one, 0) - 1];
    require(flow.running != state.entry, "an entry was freed while its flow ran");
    if (flow.entry == state.entry) flow.entry = nullptr;
    ++ledger_->expired;
    use(shard, context);
  }

 private:
  static void use(ShardState& shard, Context& context) {
    require(!std::exchange(shard.is_in_use, true), "two cores used one shard's table at once");
    context.spend(0);
    shard.is_in_use = false;
  }

  Ledger* ledger_;
  Nanos cost_;
};

// It sees only the packets that take the slow path. By then it must have been credited with all
// earlier ones of their flow, and with no later one.
class CachedWitness {
 public:
  static constexpr auto kKeys = Witness::kKeys;

  struct FlowState {
    Witness::FlowState witness;
    std::array<std::uint64_t, 2> latest;  // By direction: the Stamp::number of its last packet.
  };
  using ShardState = Witness::ShardState;

  explicit CachedWitness(Setup& setup)
      : witness_(setup), ledger_(current_ledger), packets_(setup.counter("packets")) {}

  Verdict open(Opening& opening, FlowState& state, ShardState& shard) const {
    return witness_.open(opening, state.witness, shard);
  }
  void close(FlowState& state, ShardState& shard, Context& context) const {
    witness_.close(state.witness, shard, context);
  }

  Verdict process(Packet& packet, FlowState& state, Context& context) const {
    const std::uint64_t number = Stamp::of(packet.frame()).number;
    const std::uint64_t latest =
        std::exchange(state.latest[static_cast<int>(packet.direction)], number);
    if (latest != 0 && ledger_->checks_order) {
      require(latest < number, "a cached packet overtook one on the slow path");
      require(latest + 1 == number || ledger_->expects_drops,
              "a packet ran before an earlier one was counted");
    }
    context.count(packets_);
    ++ledger_->counted;
    return witness_.process(packet, state.witness, context);
  }

  static bool is_cacheable() { return true; }
  static bool delegate(auto& /*packets*/, const FlowState& /*state*/) { return true; }
  void name_counters(const FlowState& /*state*/, Direction /*direction*/,
                     PacketCounters& counters) const {
    counters.add_packets_to(packets_);
  }
  void credit(FlowState& state, Direction direction, NicCount count, Context& /*context*/) const {
    require(state.witness.flow_plus_one != 0, "a freed entry was credited");
    require(ledger_->flows[state.witness.flow_plus_one - 1].running != state.witness.entry,
            "a flow was credited while it ran");
    state.latest[static_cast<int>(direction)] += count.packets;
    ledger_->counted += count.packets;
  }

 private:
  Witness witness_;
  Ledger* ledger_;
  CounterId packets_;
};

// Keeps no state, so that it may run without order. Its flow's entry must last all the same.
class Bystander {
 public:
  explicit Bystander(Setup& /*setup*/) {}

  Verdict process(Packet& packet, NoState& /*state*/, Context& context) const {
    context.spend(Random(packet.sequence).below(6 * kMicrosecond));
    require(
        packet.flow->match(StampedFrame::tuple_of(packet.frame()), protocol::kUdp, {}).has_value(),
        "a packet ran on a freed entry");
    return Verdict::kForward;
  }
};

const Registration<Witness> kWitness("witness");
const Registration<CachedWitness> kCachedWitness("cached_witness");
const Registration<Bystander> kBystander("bystander");

}  // namespace
}  // namespace flowshift::faults
