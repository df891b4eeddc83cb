// The engine runs on a set clock, so each poll does the same work in every run. The least that a
// poll took over the runs leaves out interrupts and the hypervisor, which count as CPU time too.

#include <algorithm>
#include <stdexcept>
#include <vector>

#include "experiments/benchmarks/benchmarks.h"
#include "experiments/benchmarks/memory_io.h"
#include "workers/engine/engine.h"
#include "workers/sched/cycle_clock.h"
#include "workers/tools/rig/workload.h"

namespace flowshift::benchmarks {
namespace {

constexpr std::size_t kOpenedFlows = 10'000'000;
constexpr int kStallRuns = 3;

class TimedPolls final : public MemoryIo {
 public:
  TimedPolls(const Config& config, std::span<const SmallFrame> frames)
      : engine_(config, {this}, dealt_evenly(config)) {
    waiting_ = frames;
  }

  // Each returns the CPU time of every poll.
  std::vector<Nanos> open_all() {
    return poll_while([&] { return !waiting_.empty(); });
  }
  std::vector<Nanos> expire_all() {
    if (open_flows() != kOpenedFlows) throw std::runtime_error("flows were refused or ended early");
    clock_ += 4 * kHour;
    return poll_while([&] { return open_flows() != 0; });
  }

  void discard(const Packet& /*packet*/) override {}

 private:
  template <typename Condition>
  std::vector<Nanos> poll_while(Condition goes_on) {
    std::vector<Nanos> times;
    while (goes_on()) {
      clock_ += 30 * kMicrosecond;
      // As the agent does, on its own thread.
      if (times.size() % 64 == 0) engine_.shared_state().memory.prepare_for_growth();
      const Nanos start = thread_cpu_time();
      engine_.core(0).poll();
      times.push_back(thread_cpu_time() - start);
    }
    return times;
  }

  std::size_t open_flows() const {
    const SharedState& shared_state = engine_.shared_state();
    std::size_t flows = 0;
    for (std::size_t shard = 0; shard < shared_state.config.shards; ++shard) {
      flows += shared_state.shard(shard).table.size();
    }
    return flows;
  }

  Engine engine_;
};

class Stalls {
 public:
  void add(const std::vector<Nanos>& times) {
    if (least_.empty()) least_ = times;
    if (least_.size() != times.size()) throw std::runtime_error("the runs differ");
    std::ranges::transform(least_, times, least_.begin(), std::ranges::min);
    worst_ = std::max(worst_, std::ranges::max(times));
  }

  void print(std::string_view what) {
    std::ranges::sort(least_);
    const auto row = [&](std::string_view label, Nanos time) {
      print_row(fmt::format("{}: {}", what, label), static_cast<double>(time) / kMicrosecond);
    };
    row("median poll in us", least_[least_.size() / 2]);
    row("longest poll in us", least_.back());
    row("longest with the machine's noise", worst_);
  }

 private:
  std::vector<Nanos> least_;
  Nanos worst_ = 0;
};

}  // namespace

void stalls() {
  const std::vector<SmallFrame> frames = uniform_frames(kOpenedFlows, kOpenedFlows);
  Config config = one_chain({nat_function("198.18.0.0/22")});
  config.max_flows = kOpenedFlows;
  Stalls growth;
  Stalls expiry;
  for (int run = 0; run < kStallRuns; ++run) {
    TimedPolls polls(config, frames);
    growth.add(polls.open_all());
    expiry.add(polls.expire_all());
  }
  fmt::print("nat opens 10 million flows, and then all expire at once (measured)\n");
  growth.print("growth");
  expiry.print("expiry");
}

}  // namespace flowshift::benchmarks
