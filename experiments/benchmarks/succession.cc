// What a change of chains and a standby cost the thread that forwards. One thread plays every part,
// and only its time in a core's polls counts.

#include <stdexcept>

#include "experiments/benchmarks/benchmarks.h"
#include "experiments/benchmarks/memory_io.h"
#include "workers/agent/replication/flow_follower.h"
#include "workers/agent/replication/flow_publisher.h"
#include "workers/sched/cycle_clock.h"
#include "workers/state/live_succession.h"
#include "workers/tools/rig/series.h"
#include "workers/tools/rig/streams.h"
#include "workers/tools/rig/workload.h"

namespace flowshift::benchmarks {
namespace {

constexpr std::size_t kLiveFlows = 1'000'000;
constexpr Nanos kAgentPeriod = 200 * kMicrosecond;

Config gateway(int denied_port, bool replicates, const streams::IdsRules* ids = nullptr) {
  const std::string rules =
      fmt::format(R"({{"default": "allow", "rules": [{{"deny": "dst port {}"}}]}})", denied_port);
  Config config =
      one_chain({{.type = "firewall", .arguments_json = rules}, nat_function("203.0.113.0/24")});
  if (ids != nullptr) config.chains[0].functions.push_back(ids->function());
  config.max_flows = 2 * kLiveFlows;
  if (replicates) config.prefers_upper_ports = std::make_shared<std::atomic<bool>>();
  return config;
}

// Its clock goes as fast as its packets come.
class OneCore final : public MemoryIo {
 public:
  OneCore(Config config, Nanos start) : config_(std::move(config)) {
    clock_ = start;
    engine_ = std::make_unique<Engine>(config_, std::vector<Io*>{this}, dealt_evenly(config_));
    if (!config_.replicates_flows()) return;
    publisher = std::make_unique<FlowPublisher>(state());
    follower = std::make_unique<FlowFollower>(state(), start);
  }

  SharedState& state() { return engine_->shared_state(); }

  // Returns the polls' CPU time. `standby` follows meanwhile.
  Nanos play(std::span<const SmallFrame> frames, Nanos gap, OneCore* standby = nullptr) {
    const Nanos before = busy;
    while (!frames.empty()) {
      waiting_ = frames.first(std::min<std::size_t>(frames.size(), kAgentPeriod / gap));
      frames = frames.subspan(waiting_.size());
      step();
      if (standby != nullptr) standby->step();
    }
    return busy - before;
  }

  void step() {
    clock_ += kAgentPeriod;
    const Nanos start = thread_cpu_time();
    while (!waiting_.empty() || state().jobs.is_running()) engine_->core(0).poll();
    const Nanos polled = thread_cpu_time();
    busy += polled - start;
    if (publisher) {
      publisher->collect();
      if (!feed || !follower->post(feed->queue)) publisher->post(clock_);
    }
    busy_aside += thread_cpu_time() - polled;
    state().memory.prepare_for_growth();
    if (publisher) state().memory.prepare_marks();
  }

  // Every poll finds a full burst. Returns the longest time for which none was read.
  Nanos change_to(const Config& config, std::span<const SmallFrame> frames) {
    auto next = std::make_unique<Engine>(config, std::vector<Io*>{this}, dealt_evenly(config),
                                         offer_store_of(state()));
    LiveSuccession succession(state(), next->shared_state());
    engine_.swap(next);
    Nanos longest = 0;
    const auto timed = [&](auto work) {
      const Nanos start = thread_cpu_time();
      work();
      clock_ += thread_cpu_time() - start;
      longest = std::max(longest, thread_cpu_time() - start);
    };
    timed([&] { succession.begin(); });
    while (!succession.is_done()) {
      if (waiting_.empty()) waiting_ = frames;
      timed([&] { engine_->core(0).poll(); });
    }
    if (succession.finish().kept != kLiveFlows) throw std::runtime_error("flows were lost");
    return longest;
  }

  void discard(const Packet& /*packet*/) override { throw std::runtime_error("a packet was lost"); }
  Nanos time_of_day() override { return clock_; }

  std::unique_ptr<FlowPublisher> publisher;
  std::unique_ptr<FlowFollower> follower;
  std::shared_ptr<FlowFeed> feed;
  Nanos busy = 0;
  Nanos busy_aside = 0;  // The agent's.

 private:
  Config config_;
  std::unique_ptr<Engine> engine_;
};

// Each flow once.
std::vector<SmallFrame> live_frames() { return uniform_frames(kLiveFlows, kLiveFlows); }

}  // namespace

void live_change() {
  fmt::print(
      "a change of one rule before a NAT and an IDS, at a million flows and full load "
      "(measured)\n");
  const std::vector<SmallFrame> frames = live_frames();
  const streams::IdsRules ids(R"(alert ip any any -> any any (content:"attack"; sid:1;))");
  OneCore worker(gateway(1, false, &ids), kSecond);
  for (int pass = 0; pass < 2; ++pass) worker.play(frames, 100);
  Series holds;
  Series durations;
  for (int port = 2; port < 11; ++port) {
    const Nanos start = worker.now();
    holds.add(static_cast<double>(worker.change_to(gateway(port, false, &ids), frames)) /
              kMicrosecond);
    durations.add(static_cast<double>(worker.now() - start) / kMillisecond);
  }
  print_row("longest that packets wait, in us", holds.median());
  print_row("until all flows are carried over, in ms", durations.median());

  Config larger = gateway(1, false, &ids);
  larger.chains[0].functions.push_back({.type = "monitor", .arguments_json = "{}"});
  const std::size_t size = worker.state().entries().size;
  const Nanos hold = worker.change_to(larger, frames);
  if (worker.state().entries().size == size) throw std::runtime_error("the entries did not grow");
  print_row("longest wait if a function is added, in us", static_cast<double>(hold) / kMicrosecond);
}

void replication() {
  fmt::print("a standby, without the network (measured)\n");
  const std::vector<SmallFrame> frames = live_frames();
  OneCore alone(gateway(1, false), kSecond);
  OneCore active(gateway(1, true), kSecond);
  OneCore standby(gateway(1, true), 2 * kSecond);
  standby.feed = active.publisher->subscribe();
  const auto per_flow = [](Nanos time) { return static_cast<double>(time) / kLiveFlows; };

  constexpr Nanos kGapOfNewFlows = kSecond / 500'000;
  print_row("ns per new flow: core alone", per_flow(alone.play(frames, kGapOfNewFlows)));
  print_row("ns per new flow: core with a standby",
            per_flow(active.play(frames, kGapOfNewFlows, &standby)));
  print_row("ns per new flow: its agent", per_flow(active.busy_aside));
  print_row("ns per new flow: the standby's core", per_flow(standby.busy));
  print_row("ns per new flow: its agent", per_flow(standby.busy_aside));

  Series ratios;
  for (int turn = 0; turn < 41; ++turn) {
    const auto without = static_cast<double>(alone.play(frames, 100));
    ratios.add(static_cast<double>(active.play(frames, 100)) / without);
    while (standby.feed->queue.bytes() != 0) standby.step();
  }
  std::uint64_t copies = 0;
  for (const ChangeList& list : standby.state().store->changes) copies += list.passive_flows();
  if (copies != kLiveFlows) throw std::runtime_error("the standby lacks flows");
  print_row("established flows: CPU time with over without", ratios.median());
}

}  // namespace flowshift::benchmarks
