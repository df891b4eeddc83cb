#include "workers/sim/simulator.h"

#include <memory>

#include "experiments/benchmarks/benchmarks.h"
#include "workers/sched/cycle_clock.h"
#include "workers/tools/calibrate/calibration.h"
#include "workers/tools/rig/rig.h"
#include "workers/tools/rig/series.h"

namespace flowshift::benchmarks {
namespace {

constexpr int kCalibrations = 5;
constexpr int kComparisons = 3;
// As in the calibration: a longer trace would itself compete with the flows for the cache.
constexpr std::size_t kPackets = 300'000;
constexpr Nanos kStep = 100 * kMicrosecond;

// The frames, round and round.
class EndlessTraffic final : public Traffic {
 public:
  EndlessTraffic(std::span<const SmallFrame> frames, Nanos gap) : frames_(frames), gap_(gap) {}

  std::optional<Scheduled> read() override {
    const SmallFrame& frame = frames_[offered_++ % frames_.size()];
    return Scheduled{.record = {.frame = frame, .wire_length = sizeof(frame)},
                     .due = offered_ * gap_};
  }
  void write(const Record& /*record*/) override { ++sent_; }

  std::uint64_t sent() const { return sent_; }

 private:
  std::span<const SmallFrame> frames_;
  Nanos gap_;
  std::uint64_t offered_ = 0;
  std::uint64_t sent_ = 0;
};

struct Case {
  const char* name;
  Config config;
  Placement placement;
  std::vector<SmallFrame> frames;
};

// In millions of packets a second, once the flows are open.
struct Rates {
  double simulated;
  double of_simulator;
};

Rates simulate(const Case& setting, const Costs& costs, Nanos gap) {
  MachineModel model{.costs = costs, .paced = gap != 0};
  if (setting.placement.readers.size() == setting.config.cores) model.nic.reta.emplace();
  const auto traffic = std::make_shared<EndlessTraffic>(setting.frames, gap);
  Simulator simulator(model, traffic);
  Config config = setting.config;
  const std::vector<Io*> ios = simulator.prepare(config);
  Engine engine(config, ios, setting.placement);
  simulator.start(engine);

  while (traffic->sent() < setting.frames.size()) simulator.run_for(kStep);
  const std::uint64_t sent = traffic->sent();
  const Nanos virtual_start = simulator.now();
  const Nanos real_start = thread_cpu_time();
  while (traffic->sent() < sent + setting.frames.size()) simulator.run_for(kStep);
  const double thousands = 1e3 * static_cast<double>(traffic->sent() - sent);
  return {.simulated = thousands / static_cast<double>(simulator.now() - virtual_start),
          .of_simulator = thousands / static_cast<double>(thread_cpu_time() - real_start)};
}

Case make_case(const char* name, std::size_t cores, bool costly, std::size_t flows) {
  Config config = one_chain({nat_function(), {.type = "monitor"}}, cores);
  if (costly) {
    config.chains[0].functions[1] = {.type = "synthetic", .arguments_json = R"({"cost": "500ns"})"};
  }
  config.toeplitz_shards = true;
  return {.name = name,
          .config = config,
          .placement = dealt_evenly(config),
          .frames = uniform_frames(flows, kPackets)};
}

// No case has a flow count or a synthetic cost that the calibration used.
std::vector<Case> cases() {
  std::vector<Case> all{make_case("1 core, nat + monitor, 3,000 flows", 1, false, 3000),
                        make_case("1 core, nat + monitor, 300,000 flows", 1, false, 300'000),
                        make_case("1 core, nat + 500 ns", 1, true, 3000),
                        make_case("2 cores, nat + monitor, 3,000 flows", 2, false, 3000),
                        make_case("2 cores, nat + monitor, 300,000 flows", 2, false, 300'000),
                        make_case("2 cores, nat + 500 ns", 2, true, 3000),
                        make_case("2 cores, nat + 500 ns, half offloaded", 2, true, 3000)};
  all.back().placement = offloading(all.back().config, kSlices / 2);
  return all;
}

void compare_with_threads() {
  const std::vector<Case> all = cases();
  std::vector<Series> measured(all.size());
  std::vector<Series> simulated(all.size());
  for (int round = 0; round < kCalibrations; ++round) {
    const Costs costs = calibrate();
    for (std::size_t i = 0; i < all.size(); ++i) {
      Rig rig(all[i].config, all[i].placement, all[i].frames);
      Series turns;
      for (int turn = 0; turn < kComparisons; ++turn) turns.add(1e3 / rig.play().wall);
      measured[i].add(turns.median());
      simulated[i].add(simulate(all[i], costs, 0).simulated);
    }
  }
  fmt::print("{:<44}{:>10}{:>10}{:>10}\n", "lossless Mpps", "measured", "simulated", "ratio");
  for (std::size_t i = 0; i < all.size(); ++i) {
    fmt::print("  {:<42}{:10.2f}{:10.2f}{:10.2f}\n", all[i].name, measured[i].median(),
               simulated[i].median(), (simulated[i] / measured[i]).median());
  }
}

void measure_speed() {
  fmt::print("the simulator's own Mpps, nat + 500 ns at 1 Mpps a core (measured)\n");
  for (const std::size_t cores : {2, 8, 64}) {
    const Case setting = make_case("", cores, true, 10'000);
    Series speeds;
    for (int turn = 0; turn < kComparisons; ++turn) {
      speeds.add(simulate(setting, Costs::built_in(), kMicrosecond / cores).of_simulator);
    }
    print_row(fmt::format("{} cores", cores), speeds.median());
  }
}

}  // namespace

void simulator() {
  compare_with_threads();
  measure_speed();
}

}  // namespace flowshift::benchmarks
