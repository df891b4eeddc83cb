#include <malloc.h>
#include <unistd.h>

#include <fstream>
#include <future>

#include "experiments/benchmarks/benchmarks.h"
#include "workers/agent/coordinator.h"
#include "workers/base/random.h"
#include "workers/sched/cycle_clock.h"
#include "workers/tools/rig/rig.h"
#include "workers/tools/rig/series.h"

namespace flowshift::benchmarks {
namespace {

constexpr std::size_t kDrawnPackets = 4'000'000;
constexpr int kScaleTurns = 21;

double resident_bytes() {
  malloc_trim(0);
  double pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * static_cast<double>(sysconf(_SC_PAGESIZE));
}

// Its flows are open, and its packets are drawn from them evenly.
class BusyNat {
 public:
  BusyNat(std::size_t flows, std::size_t cores)
      : placement_(dealt_evenly(config(flows, cores))), rig_(open(flows, cores)) {}

  Rig& rig() { return *rig_; }
  const Placement& placement() const { return placement_; }
  double bytes() const { return bytes_; }

 private:
  static Config config(std::size_t flows, std::size_t cores) {
    Config config = one_chain({nat_function("198.18.0.0/22")}, cores);
    config.max_flows = std::max(config.max_flows, flows);
    return config;
  }

  std::unique_ptr<Rig> open(std::size_t flows, std::size_t cores) {
    const std::vector<SmallFrame> firsts = uniform_frames(flows, flows);
    const double before = resident_bytes();
    auto rig = std::make_unique<Rig>(config(flows, cores), placement_, firsts);
    rig->load({});
    bytes_ = resident_bytes() - before;

    Random random(1);
    std::vector<SmallFrame> drawn(kDrawnPackets);
    for (SmallFrame& frame : drawn) frame = firsts[random.below(flows)];
    rig->load(drawn);
    return rig;
  }

  Placement placement_;
  double bytes_ = 0;
  std::unique_ptr<Rig> rig_;
};

// Sends one shard after another to the other core, and each back with the next move.
class Mover {
 public:
  explicit Mover(BusyNat& nat)
      : placement_(nat.placement()), coordinator_(nat.rig().engine().shared_state(), placement_) {}

  void step(Nanos period) {
    coordinator_.step();
    const Nanos now = CycleClock::calibrated().now();
    if (period == kNever || now < due_ || !coordinator_.is_idle()) return;
    due_ = std::max(due_ + period, now);
    placement_.routes[moves_++ / 2 % placement_.routes.size()].owner ^= 1U;
    coordinator_.aim_for(placement_);
    coordinator_.step();
  }
  std::size_t moves() const { return moves_; }
  bool is_home() const { return moves_ % 2 == 0; }

 private:
  Placement placement_;
  Coordinator coordinator_;
  Nanos due_ = 0;
  std::size_t moves_ = 0;
};

void compare_cores(std::size_t flows) {
  BusyNat one(flows, 1);
  BusyNat twin(flows, 1);
  BusyNat two(flows, 2);
  Mover mover(two);
  const auto total = [](const Rig::Timing& timing) { return timing.busy[0] + timing.busy[1]; };
  Series alone;
  Series alone_busy;
  Series both_busy;
  Series apart;
  Series together;
  Series at_rest;
  Series moving;
  Series move_rates;
  for (int turn = 0; turn < kScaleTurns; ++turn) {
    const Rig::Timing single = one.rig().play();
    alone.add(single.wall);
    alone_busy.add(single.busy[0]);
    const Rig::Timing both = two.rig().play();
    together.add(both.wall);
    both_busy.add(total(both));
    auto other = std::async(std::launch::async, [&] { return twin.rig().play().wall; });
    const double own = one.rig().play().wall;
    apart.add(std::max(own, other.get()) / 2);

    at_rest.add(total(two.rig().play({}, [&] { mover.step(kNever); })));
    const std::size_t before = mover.moves();
    const Rig::Timing moved = two.rig().play({}, [&] { mover.step(10 * kMillisecond); });
    moving.add(total(moved));
    move_rates.add(static_cast<double>(mover.moves() - before) * kSecond / moved.wall /
                   kDrawnPackets);
    two.rig().play({}, [&] { mover.step(mover.is_home() ? kNever : 0); });
  }
  fmt::print("nat on two cores, {} flows (measured)\n", flows);
  print_row("Mpps on one core", 1000 / alone.median());
  print_row("rate of two cores over one", (alone / together).median());
  print_row("rate of two engines that share nothing, over one", (alone / apart).median());
  print_row("CPU time on two cores over one", (both_busy / alone_busy).median());
  print_row("shard moves a second", move_rates.median());
  print_row("CPU time with those moves over without", (moving / at_rest).median());
}

}  // namespace

void flows() {
  BusyNat few(1'000'000, 1);
  BusyNat many(10'000'000, 1);
  Series few_costs;
  Series many_costs;
  for (int turn = 0; turn < kScaleTurns; ++turn) {
    few_costs.add(few.rig().play().busy[0]);
    many_costs.add(many.rig().play().busy[0]);
  }
  fmt::print("nat, from 1 to 10 million flows (measured)\n");
  print_row("cpu_ns_per_packet, 1 million", few_costs.median());
  print_row("cpu_ns_per_packet, 10 million", many_costs.median());
  print_row("time per packet grows by", (many_costs / few_costs).median());
  print_row("resident bytes per flow, 1 million", few.bytes() / 1e6);
  print_row("resident memory grows by", many.bytes() / few.bytes());
}

void cores() {
  compare_cores(1000);
  compare_cores(1'000'000);
}

}  // namespace flowshift::benchmarks
