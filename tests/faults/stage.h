// The real engine and agent on the simulator, under traffic that a test writes.
#pragma once

#include <gmock/gmock.h>

#include <functional>
#include <numeric>

#include "tests/faults/frames.h"
#include "tests/faults/parts.h"
#include "workers/agent/agent.h"
#include "workers/agent/requests.h"
#include "workers/sim/simulator.h"

namespace flowshift::faults {

class Script final : public Traffic {
 public:
  // The tuple of packet `index`, asked for a packet ahead of its arrival.
  std::function<Tuple4(std::uint64_t index)> tuple_at;
  std::uint64_t packets = 0;
  Nanos gap = kMicrosecond;
  // If set, the time before packet `index`, in place of `gap`.
  std::function<Nanos(std::uint64_t index)> gap_before;
  std::vector<Tuple4> sent;

  std::optional<Scheduled> read() override {
    if (offered_ == packets) return std::nullopt;
    frame_ = StampedFrame(tuple_at(offered_), {});
    due_ += gap_before ? gap_before(offered_) : gap;
    ++offered_;
    return Scheduled{.record = {.frame = frame_.bytes(), .wire_length = sizeof(frame_)},
                     .due = due_};
  }
  void write(const Record& record) override {
    sent.push_back(StampedFrame::tuple_of(record.frame));
  }

 private:
  std::uint64_t offered_ = 0;
  Nanos due_ = 0;
  StampedFrame frame_;
};

class Stage {
 public:
  explicit Stage(std::uint32_t cores) {
    config().set_cores(cores);
    config().set_max_flows(10'000);
    config().add_chains()->set_name("edge");
  }

  v1::Config& config() { return *request_.mutable_config(); }
  Script& script() { return *script_; }
  MachineModel machine{.costs = round_costs(), .nic = {.reta = RetaModel{}}, .controller_delay = 0};

  void add_nat() {
    add_function(*config().mutable_chains(0), "nat",
                 {{"inside", "10.0.0.0/8"}, {"addresses", "203.0.113.0/28"}});
  }

  // Deals the shards over the first `cores` cores.
  v1::Plan plan_on(std::uint32_t cores) {
    v1::Plan plan = even_plan(config_from(config()));
    for (int shard = 0; shard < plan.owners_size(); ++shard) plan.set_owners(shard, shard % cores);
    return plan;
  }

  void start() {
    simulator_.emplace(machine, script_);
    agent_.emplace(*simulator_, request_).start({});
  }

  void submit(const v1::Plan& plan) {
    v1::SubmitPlanRequest request;
    *request.mutable_plan() = plan;
    agent_->submit(request);
  }

  void run_until(Nanos time) {
    while (agent_->is_running() && simulator_->now() < time) {
      const Nanos rest = agent_->step();
      if (rest != kNever) simulator_->run_for(std::min(rest, time - simulator_->now()));
    }
  }

  // Every packet must be accounted for, and every buffer back.
  const v1::Telemetry& finish() {
    run_until(kMinute);
    const v1::Telemetry& last = *agent_->telemetry();
    EXPECT_EQ(last.state(), v1::Telemetry::STATE_FINISHED);
    EXPECT_EQ(last.failure().message(), "");
    EXPECT_EQ(last.totals().reordered() != 0, config().scheduling().shared().unordered());
    EXPECT_EQ(last.totals().packets_in(), script_->packets);
    EXPECT_EQ(last.totals().packets_out(), script_->sent.size());
    std::uint64_t dropped = 0;
    for (const auto& [reason, count] : last.totals().dropped()) dropped += count;
    EXPECT_EQ(script_->sent.size() + dropped, script_->packets);
    return last;
  }

  Agent& agent() { return *agent_; }
  const SharedState& shared_state() const { return agent_->shared_state(); }

 private:
  v1::ConfigureRequest request_;
  std::shared_ptr<Script> script_ = std::make_shared<Script>();
  std::optional<Simulator> simulator_;
  std::optional<Agent> agent_;
};

inline Nanos p99_of(const v1::Totals& totals, const std::string& chain, bool priority = false) {
  for (const v1::Latency& latency : totals.latencies()) {
    if (latency.chain() != chain || latency.priority() != priority) continue;
    const auto& counts = latency.histogram().counts();
    std::uint64_t above = std::reduce(counts.begin(), counts.end()) / 100;
    int bucket = counts.size() - 1;
    for (; counts[bucket] <= above; --bucket) above -= counts[bucket];
    return latency.histogram().bounds_ns(bucket);
  }
  return kNever;
}

}  // namespace flowshift::faults
