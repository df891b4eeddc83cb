#include <utility>

#include "experiments/benchmarks/benchmarks.h"
#include "workers/agent/coordinator.h"
#include "workers/tools/rig/rig.h"
#include "workers/tools/rig/series.h"

namespace flowshift::benchmarks {
namespace {

constexpr int kTurns = 15;

// One shard, which goes back and forth between two cores under traffic.
class Shuttle {
 public:
  explicit Shuttle(std::size_t flows)
      : rig_(config(), placement_, uniform_frames(flows, 100'000)),
        coordinator_(rig_.engine().shared_state(), placement_) {}

  // The median pause, in microseconds.
  double take_turn(Nanos gap) {
    Series pauses;
    rig_.play({.gap = gap}, [&] {
      coordinator_.step();
      if (!coordinator_.is_idle()) return;
      const Nanos paused = total_pause() - std::exchange(paused_before_, total_pause());
      if (paused != 0) pauses.add(static_cast<double>(paused) / kMicrosecond);
      placement_.routes[0].owner ^= 1U;
      coordinator_.aim_for(placement_);
      coordinator_.step();
    });
    return pauses.median();
  }

 private:
  static Config config() {
    Config config = one_chain({nat_function()}, 2);
    config.shards = 1;
    return config;
  }

  Nanos total_pause() {
    const SharedState& shared_state = rig_.engine().shared_state();
    return shared_state.core_context(0).stats.pauses.sum() +
           shared_state.core_context(1).stats.pauses.sum();
  }

  // The second queue is empty, but its reader takes part in each move.
  Placement placement_{.routes = {ShardAssignment{}}, .readers = {0, 1}};
  Rig rig_;
  Coordinator coordinator_;
  Nanos paused_before_ = 0;
};

void compare_pauses() {
  Shuttle light(100);
  Shuttle heavy(100'000);
  Series light_pauses;
  Series heavy_pauses;
  for (int turn = 0; turn < kTurns; ++turn) {
    light_pauses.add(light.take_turn(kMicrosecond));
    heavy_pauses.add(heavy.take_turn(kMicrosecond));
  }
  fmt::print("moving a shard that carries 1 Mpps through nat (measured)\n");
  print_row("pause in us, 100 flows", light_pauses.median());
  print_row("pause in us, 100,000 flows", heavy_pauses.median());
  print_row("pause with 100,000 flows over 100", (heavy_pauses / light_pauses).median());
}

void measure_offloading() {
  const std::vector<SmallFrame> frames = uniform_frames(10'000, 1'000'000);
  const Config one = one_chain({nat_function()});
  const Config two = one_chain({nat_function()}, 2);
  Rig alone(one, dealt_evenly(one), frames);
  Rig pair(two, offloading(two, kSlices), frames);
  Series at_home;
  Series extra;
  for (int turn = 0; turn < kTurns; ++turn) {
    const double usual = alone.play().busy[0];
    const Rig::Timing offloaded = pair.play();
    at_home.add(usual);
    extra.add(offloaded.busy[0] + offloaded.busy[1] - usual);
  }
  fmt::print("offloading nat, 10,000 flows (measured)\n");
  print_row("cpu_ns_per_packet on the owner alone", at_home.median());
  print_row("extra ns per offloaded packet, over both cores", extra.median());
}

}  // namespace

void handoff() {
  compare_pauses();
  measure_offloading();
}

}  // namespace flowshift::benchmarks
