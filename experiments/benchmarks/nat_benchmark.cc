// What a packet costs in `nat` on one core, against the number of flows and shards. The variants
// take turns on the same packets, so their ratios hold on a noisy machine.

#include <fmt/core.h>
#include <unistd.h>

#include <fstream>
#include <memory>
#include <stdexcept>

#include "experiments/benchmarks/bench_port.h"
#include "workers/engine/engine.h"

namespace flowshift {
namespace {

constexpr std::size_t kPacketsPerTurn = 2'000'000;
constexpr int kTurns = 15;

double resident_bytes() {
  double pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * static_cast<double>(sysconf(_SC_PAGESIZE));
}

class Variant {
 public:
  Variant(std::size_t shards, bool prefetch, std::span<const SmallFrame> frames) : frames_(frames) {
    const double before = resident_bytes();
    const FunctionConfig nat{
        .type = "nat",
        .arguments_json = R"({"inside": "10.0.0.0/8", "addresses": "203.0.113.0/28"})"};
    engine_ = std::make_unique<Engine>(
        Config{.shards = shards,
               .chains = {{.name = "edge", .functions = {nat}}},
               .prefetch = prefetch},
        std::vector<Io*>{&port_}, Placement{.routes = std::vector<Route>(shards), .readers = {0}});
    play();  // Opens the flows.
    bytes_per_flow_ = (resident_bytes() - before) / static_cast<double>(stats().flows.get());
  }

  void take_turn() { costs_.push_back(play()); }

  double cost() const { return median(costs_); }
  double bytes_per_flow() const { return bytes_per_flow_; }

  // Turn by turn, so that both sides of each ratio saw the same machine.
  double cost_relative_to(const Variant& other) const {
    std::vector<double> ratios(costs_.size());
    std::ranges::transform(costs_, other.costs_, ratios.begin(), std::divides());
    return median(ratios);
  }

 private:
  const CoreStats& stats() const { return engine_->fabric().station(0).stats; }

  double play() {
    Nanos cpu = 0;
    for (auto left = frames_; !left.empty();) {
      const std::size_t count = std::min(left.size(), BenchPort::kCapacity);
      port_.load(left.first(count));
      left = left.subspan(count);
      const Nanos start = thread_cpu_time();
      while (engine_->core(0).poll()) {
      }
      cpu += thread_cpu_time() - start;
      engine_->fabric().station(0).stats.samples.drain([](const Sample& /*unread*/) {});
    }
    if (stats().packets_out.get() != port_.received())
      throw std::runtime_error("packets were lost");
    return static_cast<double>(cpu) / static_cast<double>(frames_.size());
  }

  std::span<const SmallFrame> frames_;
  BenchPort port_;
  std::unique_ptr<Engine> engine_;
  std::vector<double> costs_;
  double bytes_per_flow_;
};

void compare(std::size_t flows) {
  const std::vector<SmallFrame> frames = uniform_frames(flows, kPacketsPerTurn);
  Variant one(1, true, frames);
  Variant sharded(128, true, frames);
  Variant unprefetched(128, false, frames);
  for (int turn = 0; turn < kTurns; ++turn) {
    for (Variant* variant : {&one, &sharded, &unprefetched}) variant->take_turn();
  }
  fmt::print("nat, {} flows (measured)\n", flows);
  fmt::print("  cpu_ns_per_packet, 1 shard                  {:8.1f}\n", one.cost());
  fmt::print("  cpu_ns_per_packet, 128 shards               {:8.1f}\n", sharded.cost());
  fmt::print("  cpu_ns_per_packet, 128 shards, no prefetch  {:8.1f}\n", unprefetched.cost());
  fmt::print("  cost of 128 shards over 1                   {:8.3f}\n",
             sharded.cost_relative_to(one));
  fmt::print("  rate with prefetch over without             {:8.2f}\n",
             unprefetched.cost_relative_to(sharded));
  fmt::print("  resident bytes per flow, 1 shard            {:8.0f}\n", one.bytes_per_flow());
  fmt::print("  resident bytes per flow, 128 shards         {:8.0f}\n", sharded.bytes_per_flow());
}

}  // namespace
}  // namespace flowshift

int main() try {
  flowshift::compare(10'000);
  flowshift::compare(1'000'000);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
