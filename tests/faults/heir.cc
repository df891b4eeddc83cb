// Network functions whose state must come through changes of chains and of workers.

#include <algorithm>
#include <utility>

#include "tests/faults/ledger.h"
#include "workers/nf/function.h"

namespace flowshift::faults {
namespace {

// Counts each flow's packets, also those that take the fast path.
class Heir {
 public:
  static constexpr bool kResumesInAnyOrder = true;
  static constexpr std::array<std::string_view, 1> kKeys{"cost"};

  struct FlowState {
    std::uint32_t flow_plus_one;
    std::uint32_t packets;
    bool is_running;
  };

  explicit Heir(Setup& setup)
      : ledger_(current_ledger),
        cost_(setup.arguments().required("cost").duration(0, kSecond)),
        packets_(setup.counter("packets")) {}

  Verdict open(Opening& opening, FlowState& state, NoState& /*shard*/) const {
    const Stamp stamp = Stamp::of(opening.packet().frame());
    ++ledger_->flows.at(stamp.flow).openings;
    state.flow_plus_one = stamp.flow + 1;
    return Verdict::kForward;
  }
  bool resume(Opening& /*opening*/, FlowState& state, NoState& /*shard*/) const {
    require(state.flow_plus_one != 0, "a flow was resumed without its state");
    require(!state.is_running, "a flow was copied while it ran");
    return true;
  }

  Verdict process(Packet& packet, FlowState& state, Context& context) const {
    require(state.flow_plus_one == Stamp::of(packet.frame()).flow + 1,
            "a packet ran on another flow's state");
    require(!std::exchange(state.is_running, true), "two cores ran one flow at once");
    context.spend(cost_);
    context.count(packets_);
    ++state.packets;
    state.is_running = false;
    return Verdict::kForward;
  }

  static bool is_cacheable() { return true; }
  static bool delegate(auto& /*packets*/, const FlowState& /*state*/) { return true; }
  void name_counters(const FlowState& /*state*/, Direction /*direction*/,
                     PacketCounters& counters) const {
    counters.add_packets_to(packets_);
  }
  void credit(FlowState& state, Direction /*direction*/, NicCount count,
              Context& /*context*/) const {
    state.packets += count.packets;
  }

  Fields describe(const FlowState& state) const {
    return {{"flow", state.flow_plus_one - 1}, {"packets", state.packets}};
  }

 private:
  Ledger* ledger_;
  Nanos cost_;
  CounterId packets_;
};

// Makes entries larger, and checks that all of its bytes stay together.
class Ballast {
 public:
  static constexpr std::array<std::string_view, 1> kKeys{"bytes"};

  struct FlowState {
    std::byte filling;
  };

  explicit Ballast(Setup& setup) : bytes_(setup.arguments().required("bytes").integer(0, 1000)) {}

  std::size_t extra_state() const { return bytes_; }

  Verdict process(Packet& packet, FlowState& state, Context& /*context*/) const {
    const std::span bytes(extra_state_of(state), bytes_);
    require(std::cmp_equal(std::ranges::count(bytes, state.filling), bytes_),
            "a part of a flow's state was lost");
    state.filling = static_cast<std::byte>(Stamp::of(packet.frame()).serial);
    std::ranges::fill(bytes, state.filling);
    return Verdict::kForward;
  }

 private:
  std::size_t bytes_;
};

const Registration<Heir> kHeir("heir");
const Registration<Ballast> kBallast("ballast");

}  // namespace
}  // namespace flowshift::faults
