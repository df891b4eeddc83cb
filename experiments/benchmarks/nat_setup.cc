#include <array>
#include <string>

#include "experiments/benchmarks/benchmarks.h"
#include "workers/tools/rig/rig.h"
#include "workers/tools/rig/series.h"

namespace flowshift::benchmarks {
namespace {

constexpr std::size_t kConnections = 1'000'000;
constexpr int kSetupTurns = 7;

// Enough addresses for each connection to have a port of its own.
Config setup_config(ShardKey key) {
  Config config =
      one_chain({{.type = "nat",
                  .arguments_json = R"({"inside": "10.0.0.0/8", "addresses": "203.0.113.0/26"})"}});
  config.chains[0].shard_key = key;
  return config;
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

}  // namespace

void nat_setup() {
  const std::vector<SmallFrame> frames = uniform_frames(kConnections, kConnections);
  std::array variants{
      SetupCosts{.name = "five_tuple", .config = setup_config(ShardKey::kFiveTuple)},
      SetupCosts{.name = "inside_address", .config = setup_config(ShardKey::kInsideAddress)}};
  for (int turn = 0; turn < kSetupTurns; ++turn) {
    for (SetupCosts& variant : variants) variant.add_turn(frames);
  }
  for (const SetupCosts& variant : variants) {
    fmt::print("nat, {} new connections, by {} (measured)\n", kConnections, variant.name);
    print_row("cpu ns for a first packet", variant.first.median());
    print_row("million connections a second", 1000 / variant.first.median());
    print_row("cost of a first packet over a later one", (variant.first / variant.later).median());
  }
}

}  // namespace flowshift::benchmarks
