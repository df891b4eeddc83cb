#include "experiments/benchmarks/benchmarks.h"
#include "workers/tools/rig/rig.h"
#include "workers/tools/rig/series.h"

namespace flowshift::benchmarks {
namespace {

constexpr std::size_t kPacketsPerTurn = 2'000'000;
constexpr int kNatTurns = 15;

struct Variant {
  Variant(std::span<const SmallFrame> frames, void (*change)(Config&))
      : config(one_chain({nat_function()})) {
    change(config);
    rig = std::make_unique<Rig>(config, dealt_evenly(config), frames);
  }

  Config config;
  std::unique_ptr<Rig> rig;
  Series costs;
};

void compare(std::size_t flows) {
  const std::vector<SmallFrame> frames = uniform_frames(flows, kPacketsPerTurn);
  Variant usual(frames, [](Config& /*config*/) {});
  Variant one(frames, [](Config& config) { config.shards = 1; });
  Variant reframed(frames, [](Config& config) { config.reframer.emplace(); });
  Variant throttled(frames, [](Config& config) { config.backpressure = true; });
  for (int turn = 0; turn < kNatTurns; ++turn) {
    for (Variant* variant : {&one, &usual, &reframed, &throttled}) {
      variant->costs.add(variant->rig->play().busy[0]);
    }
  }
  fmt::print("nat, {} flows (measured)\n", flows);
  print_row("cpu_ns_per_packet", usual.costs.median());
  print_row("cost of 128 shards over 1", (usual.costs / one.costs).median());
  print_row("rate with the reframer over without", (usual.costs / reframed.costs).median());
  print_row("rate with back-pressure over without", (usual.costs / throttled.costs).median());
}

}  // namespace

void nat() {
  for (const std::size_t flows : {32, 10'000, 1'000'000}) compare(flows);
}

}  // namespace flowshift::benchmarks
