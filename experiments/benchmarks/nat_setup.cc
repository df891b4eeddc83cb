#include <array>
#include <numeric>
#include <string>

#include "experiments/benchmarks/benchmarks.h"
#include "workers/tools/rig/rig.h"
#include "workers/tools/rig/series.h"

namespace flowshift::benchmarks {
namespace {

constexpr std::size_t kConnections = 1'000'000;
constexpr int kSetupTurns = 7;
constexpr const char* kDependent = "address_and_port_dependent";
constexpr const char* kIndependent = "endpoint_independent";

// Enough addresses for each connection to have a port of its own.
Config setup_config(std::string_view mapping, std::size_t cores = 1) {
  const std::string arguments = fmt::format(
      R"({{"inside": "10.0.0.0/8", "addresses": "203.0.113.0/26", "mapping": "{}"}})", mapping);
  return one_chain({{.type = "nat", .arguments_json = arguments}}, cores);
}

// Each turn has a new engine, so it pays for growing its tables and first touching their memory.
struct SetupCosts {
  void add_turn(std::span<const SmallFrame> frames) {
    Rig rig(config, dealt_evenly(config), frames);
    first.add(rig.opening().busy[0]);
    later.add(rig.play().busy[0]);
  }

  std::string name;
  Config config;
  Series first;
  Series later;
};

// A NIC spreads packets by their five-tuples. So under independent mapping, where a host's flows
// share a shard, half of them arrive at the other of two cores.
void compare_mappings(std::size_t flows, std::size_t cores) {
  const std::vector<SmallFrame> frames = uniform_frames(flows, 2 * kConnections);
  const Config by_flow = setup_config(kDependent, cores);
  Rig dependent(by_flow, dealt_evenly(by_flow), frames);
  Rig independent(setup_config(kIndependent, cores), dealt_evenly(by_flow), frames);
  Rig unsteered(setup_config(kIndependent, cores), dealt_evenly(by_flow), frames);
  unsteered.load(frames, dependent.engine().shared_state().chains.steering());
  const auto cost = [](const Rig::Timing& timing) {
    return std::reduce(timing.busy.begin(), timing.busy.end());
  };
  Series of_dependent;
  Series of_independent;
  Series of_unsteered;
  for (int turn = 0; turn < 2 * kSetupTurns + 1; ++turn) {
    of_dependent.add(cost(dependent.play()));
    of_independent.add(cost(independent.play()));
    of_unsteered.add(cost(unsteered.play()));
  }
  fmt::print("nat, {} established flows on {} cores (measured)\n", flows, cores);
  print_row("cpu_ns_per_packet, dependent mapping", of_dependent.median());
  print_row("cost of independent mapping over dependent", (of_independent / of_dependent).median());
  print_row("the same, with queues chosen by five-tuple", (of_unsteered / of_dependent).median());
}

}  // namespace

void nat_mapping() {
  for (const std::size_t cores : {1, 2}) {
    for (const std::size_t flows : {10'000, 1'000'000}) compare_mappings(flows, cores);
  }
}

void nat_setup() {
  const std::vector<SmallFrame> frames = uniform_frames(kConnections, kConnections);
  std::array variants{SetupCosts{.name = kDependent, .config = setup_config(kDependent)},
                      SetupCosts{.name = kIndependent, .config = setup_config(kIndependent)}};
  for (int turn = 0; turn < kSetupTurns; ++turn) {
    for (SetupCosts& variant : variants) variant.add_turn(frames);
  }
  for (const SetupCosts& variant : variants) {
    fmt::print("nat, {} new connections, {} (measured)\n", kConnections, variant.name);
    print_row("cpu ns for a first packet", variant.first.median());
    print_row("million connections a second", 1000 / variant.first.median());
    print_row("cost of a first packet over a later one", (variant.first / variant.later).median());
  }
}

}  // namespace flowshift::benchmarks
