// Each cost is the difference between two runs that differ in one thing. The runs take turns, and
// the median difference counts, so a drift in the machine's speed cancels.

#include "workers/tools/calibrate/calibration.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <stdexcept>
#include <thread>

#include "workers/base/random.h"
#include "workers/sched/core_thread.h"
#include "workers/sched/topology.h"
#include "workers/tools/rig/rig.h"
#include "workers/tools/rig/series.h"
#include "workers/tools/rig/streams.h"

namespace flowshift {
namespace {

constexpr int kTurns = 7;
constexpr std::size_t kFewFlows = 1000;
constexpr std::size_t kPackets = 300'000;
constexpr std::size_t kSmallBurst = 2;

template <typename Measure>
double median_of(Measure measure) {
  Series series;
  for (int turn = 0; turn < kTurns; ++turn) series.add(measure());
  return std::max(series.median(), 0.0);
}

// The simulated NIC has a RETA, and so its shards come from the dearer hash.
Config behind_a_reta(std::vector<FunctionConfig> functions, std::size_t cores) {
  Config config = one_chain(std::move(functions), cores);
  config.toeplitz_shards = true;
  config.allows_action_cache = false;
  return config;
}

Rig one_core(std::vector<FunctionConfig> functions, std::span<const SmallFrame> frames) {
  const Config config = behind_a_reta(std::move(functions), 1);
  return {config, dealt_evenly(config), frames};
}

Rig one_caching_core(std::vector<FunctionConfig> functions, std::span<const SmallFrame> frames) {
  Config config = behind_a_reta(std::move(functions), 1);
  config.allows_action_cache = true;
  return {config, dealt_evenly(config), frames};
}

std::vector<FunctionConfig> usual_chain() { return {nat_function(), {.type = "monitor"}}; }
double usual_chain_cost(const Costs& costs) {
  return costs.functions.at("nat") + costs.functions.at("monitor");
}

void measure_functions(Costs& costs, std::span<const SmallFrame> frames) {
  Rig bare = one_core({}, frames);
  Rig caching = one_caching_core({}, frames);
  costs.receive = median_of([&] { return caching.play().receiving; });
  costs.poll = median_of([&] {
    constexpr int kPolls = 100'000;
    const Nanos start = thread_cpu_time();
    for (int i = 0; i < kPolls; ++i) bare.engine().core(0).poll();
    return static_cast<double>(thread_cpu_time() - start) / kPolls;
  });

  const auto price = [&](const FunctionConfig& function, double charged_by_itself) {
    Rig rig = one_core({function}, frames);
    costs.functions[function.type] =
        median_of([&] { return rig.play().busy[0] - bare.play().busy[0] - charged_by_itself; });
  };
  price(nat_function(), 0);
  price({.type = "monitor"}, 0);
  price({.type = "synthetic", .arguments_json = R"({"cost": "200ns"})"}, 200);
  price({.type = "firewall", .arguments_json = R"({"default": "allow"})"}, 0);
  price({.type = "policer", .arguments_json = R"({"rate": "1Tbps"})"}, 0);

  std::vector<SmallFrame> to_one_service(frames.begin(), frames.end());
  for (SmallFrame& frame : to_one_service) {
    header_at<Ipv4Header>(&frame[sizeof(EthernetHeader)]).destination = Be32{0xc000'0201};
  }
  Rig balancer = one_core(
      {{.type = "loadbalancer",
        .arguments_json = R"({"address": "192.0.2.1", "backends": ["192.0.2.2", "192.0.2.3"]})"}},
      to_one_service);
  costs.functions["loadbalancer"] =
      median_of([&] { return balancer.play().busy[0] - bare.play().busy[0]; });
}

// The rig's frames cannot grow, so `bras` keeps its built-in cost.
void measure_subscribers(Costs& costs, std::span<const SmallFrame> frames) {
  std::vector<SmallFrame> tagged;
  Random random(1);
  for (const SmallFrame& frame : frames) {
    tagged.push_back(with_tags(
        frame, {.outer = 1, .inner = static_cast<std::uint16_t>(1 + random.below(kFewFlows))}));
  }
  Config config = behind_a_reta({{.type = "qos", .arguments_json = R"({"plans": {"all": "100Gbps"},
      "subscribers": {"outer": 1, "inner": "1-4094"}})"}},
                                1);
  config.chains[0].shard_key = ShardKey::kSubscriber;
  Rig shaped(config, dealt_evenly(config), tagged);
  Rig bare = one_core({}, frames);
  costs.functions["qos"] = median_of([&] { return shaped.play().busy[0] - bare.play().busy[0]; });
  costs.functions["bras"] = Costs::built_in().functions.at("bras");
}

// Short and full segments tell the cost of a packet from that of its bytes.
void measure_ids(Costs& costs) {
  constexpr std::size_t kRules = 2000;
  constexpr std::size_t kShort = 64;
  constexpr std::size_t kFull = 1460;
  const auto cost_of = [](std::size_t payload) {
    const auto with_ids = streams::worker_with_ids(streams::generated_rules(kRules));
    streams::Worker without(one_chain({}));
    std::vector traffic(2, streams::Traffic(payload, 80));
    return median_of([&] {
      return cpu_ns_per_segment(*with_ids, traffic[0]) - cpu_ns_per_segment(without, traffic[1]);
    });
  };
  const double of_short = cost_of(kShort);
  const double per_byte = std::max((cost_of(kFull) - of_short) / (kFull - kShort), 0.0);
  costs.functions["ids"] = std::max(of_short - per_byte * (sizeof(TcpHeader) + kShort), 0.0);
  costs.functions_per_byte["ids"] = per_byte;
}

// Full and small bursts tell the cost of a batch from that of its packets.
Costs::Lookup measure_lookup(const Costs& costs, Rig& rig, std::size_t flows, double in_chain) {
  Series full;
  const double per_poll = median_of([&] {
    const double in_full_bursts = rig.play().busy[0];
    full.add(in_full_bursts);
    return (rig.play({.burst = kSmallBurst}).busy[0] - in_full_bursts) /
           (1.0 / kSmallBurst - 1.0 / kBatch);
  });
  const double rest = full.median() - per_poll / kBatch - costs.receive - in_chain;
  return {.flows = static_cast<double>(flows),
          .per_batch = std::max(per_poll - costs.poll, 0.0),
          .per_packet = std::max(rest, 0.0)};
}

void measure_lookups(Costs& costs, std::size_t flows) {
  const std::vector<SmallFrame> frames = uniform_frames(flows, std::max(kPackets, flows));
  {
    Rig slow = one_core(usual_chain(), frames);
    costs.lookups.push_back(measure_lookup(costs, slow, flows, usual_chain_cost(costs)));
    if (flows == frames.size())
      costs.open = std::max(slow.opening().busy[0] - slow.play().busy[0], 0.0);
  }
  Rig fast = one_caching_core(usual_chain(), frames);
  costs.cache_hits.push_back(measure_lookup(costs, fast, flows, 0));
}

void measure_rings(Costs& costs, std::span<const SmallFrame> frames) {
  Rig alone = one_core(usual_chain(), frames);
  const Config config = behind_a_reta(usual_chain(), 2);
  Rig pair(config, offloading(config, kSlices), frames);
  const double chain = usual_chain_cost(costs);
  costs.ring_push = median_of([&] { return pair.play().busy[0] - (alone.play().busy[0] - chain); });
  costs.ring_pop = median_of([&] { return pair.play().busy[1] - chain - costs.poll / kBatch; });
}

double measure_wake() {
  const CycleClock& clock = CycleClock::calibrated();
  return median_of([&] {
    Doorbell doorbell;
    std::atomic<Nanos> woken = 0;
    doorbell.arm();
    const std::jthread sleeper([&] {
      doorbell.sleep(kSecond);
      woken = clock.now();
    });
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
    const Nanos rung = clock.now();
    doorbell.ring();
    while (woken == 0) {
    }
    return static_cast<double>(elapsed(rung, woken));
  });
}

// Two threads pass one cache line to and fro.
double measure_claim() {
  constexpr std::uint64_t kPasses = 20'000;
  const std::vector<unsigned> cpus = allowed_cpus();
  return median_of([&] {
    alignas(kCacheLine) std::atomic<std::uint64_t> passes = 0;
    std::array<Nanos, 2> took{};
    const auto play = [&](std::uint64_t self) {
      pin_this_thread(cpus[self]);
      Nanos start = 0;
      for (std::uint64_t turn = self; turn < kPasses; turn += 2) {
        while (passes.load() != turn) {
        }
        passes.exchange(turn + 1);
        if (turn == self + 2) start = CycleClock::calibrated().now();
      }
      took[self] = CycleClock::calibrated().now() - start;
    };
    {
      const std::array<std::jthread, 2> players{std::jthread(play, 0), std::jthread(play, 1)};
    }
    return static_cast<double>(took[0]) / kPasses;
  });
}

}  // namespace

Costs calibrate() {
  if (usable_cpus() < 2)
    throw std::runtime_error(
        "calibration needs two CPUs, to measure what it costs to pass a packet between cores");
  Costs costs{.wake = measure_wake(),
              .claim = measure_claim(),
              .timer = static_cast<double>(measure_timer_lateness())};
  const std::vector<SmallFrame> frames = uniform_frames(kFewFlows, kPackets);
  measure_functions(costs, frames);
  measure_subscribers(costs, frames);
  measure_ids(costs);
  measure_rings(costs, frames);
  for (std::size_t flows = kFewFlows; flows <= 1'000'000; flows *= 10)
    measure_lookups(costs, flows);
  return costs;
}

}  // namespace flowshift
