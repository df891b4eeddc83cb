#include <stdexcept>

#include "experiments/benchmarks/scheduling/trial.h"
#include "workers/sched/metronome.h"
#include "workers/sim/simulator.h"

namespace flowshift::benchmarks {
namespace {

constexpr Nanos kUmpireStep = 200 * kMicrosecond;
constexpr Nanos kWindow = 100 * kMillisecond;

class TrialTraffic final : public Traffic {
 public:
  explicit TrialTraffic(Arrivals& arrivals) : arrivals_(&arrivals) {}

  std::optional<Scheduled> read() override {
    const auto arrival = arrivals_->next();
    if (!arrival) return std::nullopt;
    arrivals_->admit(arrival->flow);
    const SmallFrame& frame = Arrivals::frame_of(arrival->flow);
    return Scheduled{.record = {.frame = frame, .wire_length = sizeof(frame)},
                     .due = arrival->time};
  }
  void write(const Record& /*record*/) override {}

 private:
  Arrivals* arrivals_;
};

}  // namespace

Costs no_costs() {
  return {.lookups = {{.flows = 1}}, .functions = {{"audit", 0}, {"synthetic", 0}}};
}

Outcome simulate(const Trial& trial, const Costs& costs, bool has_rss) {
  Config config = trial.config();
  // Queues too long to overflow, as Arrivals takes every packet to be admitted.
  MachineModel model{.costs = costs, .nic = {.queue_size = kNever}};
  if (has_rss) model.nic.reta.emplace();
  Arrivals arrivals(trial.load);
  Simulator simulator(model, std::make_shared<TrialTraffic>(arrivals));
  const std::vector<Io*> ios = simulator.prepare(config);
  Umpire umpire(trial, config, ios, simulator.queue_count());
  simulator.start(umpire.engine());

  const auto* metronome = dynamic_cast<const Metronome*>(simulator.scheduler());
  double estimates = 0;
  double worst_window = 0;
  Latencies before(umpire.engine().shared_state());
  while (simulator.now() < trial.load.duration || !umpire.is_rid_of(arrivals.admitted())) {
    if (simulator.now() > trial.load.duration + kMinute) throw std::runtime_error("packets stuck");
    umpire.step(simulator.now());
    simulator.run_for(kUmpireStep);
    if (metronome != nullptr) estimates += metronome->load(0) * kUmpireStep;
    if (simulator.now() % kWindow != 0) continue;
    const Latencies latest(umpire.engine().shared_state());
    worst_window = std::max(worst_window, (latest - before).percentile_us(99.9));
    before = latest;
  }
  Outcome outcome = umpire.judge(arrivals, 0);
  outcome.mean_load_estimate = estimates / static_cast<double>(simulator.now());
  outcome.worst_window_us = worst_window;
  return outcome;
}

}  // namespace flowshift::benchmarks
