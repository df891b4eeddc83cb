// Changes of chains in the middle of hand-offs, and then a second worker for the rest of the
// traffic: a successor in an upgrade, or a standby after a crash.

#include "tests/faults/parts.h"
#include "tests/faults/stamped_traffic.h"
#include "tests/faults/trial.h"
#include "workers/agent/agent.h"
#include "workers/sim/simulator.h"

namespace flowshift::faults {
namespace {

// A standby must have every flow from before a pause of this length in the traffic.
constexpr Nanos kTimeToReplicate = 2 * kSecond;

struct Arrival {
  std::vector<std::uint8_t> frame;
  Nanos due;
};

// One worker's part of the traffic. All of it is checked on one wire.
class Share final : public Traffic {
 public:
  using Check = std::function<void(const Record&)>;

  Share(std::span<const Arrival> arrivals, Nanos start, Check check)
      : arrivals_(arrivals), start_(start), check_(std::move(check)) {}

  std::optional<Scheduled> read() override {
    if (read_ == arrivals_.size()) return Scheduled{.due = kHour};
    const auto& [frame, due] = arrivals_[read_++];
    return Scheduled{
        .record = {.frame = frame, .wire_length = static_cast<std::uint32_t>(frame.size())},
        .due = due - start_};
  }
  void write(const Record& record) override { check_(record); }

  std::size_t size() const { return arrivals_.size(); }

 private:
  std::span<const Arrival> arrivals_;
  Nanos start_;
  Check check_;
  std::size_t read_ = 0;
};

class LiveSimulator final : public Simulator {
 public:
  using Simulator::Simulator;
  void check_change(const Config& /*config*/) const override {}
};

// The trial fills its queue.
class MemoryStream final : public PeerStream {
 public:
  MemoryStream(MessageQueue& messages, const bool& is_down)
      : messages_(messages), is_down_(is_down) {}

  MessageQueue& messages() override { return messages_; }
  Status status() override { return {.is_down = is_down_, .was_tried = true, .calls = 1}; }
  void hang_up(const std::string& cause) override {
    throw Violation("the standby hung up: " + cause);
  }
  Nanos now() const override { return 0; }

 private:
  MessageQueue& messages_;
  const bool& is_down_;
};

// A worker, and a controller that never lets it rest.
class BusyWorker {
 public:
  BusyWorker(const Scenario& scenario, v1::Config its_config, std::shared_ptr<Share> share,
             const AgentOptions& options, Random& random, Coverage& coverage)
      : config(std::move(its_config)),
        simulator(scenario.machine, share),
        agent(simulator, request_for(config), options),
        scenario_(scenario),
        share_(std::move(share)),
        random_(random),
        coverage_(coverage),
        plan_(agent.telemetry()->plan()) {}

  bool has_read_all() {
    std::uint64_t read = 0;
    for (const QueueStatus& queue : simulator.input().queues) read += queue.delivered;
    return read == share_->size();
  }
  bool is_changing() const { return is_changing_; }

  void step(bool may_change) {
    require(simulator.now() < kPatience, "a change never ended, or a packet never left");
    // Plans come ever more slowly while no packet does, since that may last for seconds.
    const std::uint64_t gone = agent.shared_state().packets_gone();
    if (std::exchange(gone_, gone) != gone) {
      rest_ = scenario_.mean_time_between_plans;
      next_plan_ = std::min(next_plan_, simulator.now() + 3 * rest_);
    }
    if (simulator.now() >= next_plan_) {
      submit_plan();
      next_plan_ = simulator.now() + random_.below(2 * rest_);
      rest_ = std::min(2 * rest_, 200 * kMillisecond);
      wants_change_ = random_.chance(0.08);
    } else if (may_change && !is_changing_ && std::exchange(wants_change_, false)) {
      change_chains();
    }
    const Nanos rest = agent.step();
    if (rest == kNever) return;
    v1::SubmitPlanRequest answer;
    answer.set_tick(agent.telemetry()->tick());
    agent.submit(answer);
    if (v1::ReconfigureResponse outcome; is_changing_ && agent.end_change(outcome)) {
      require(outcome.flows_ended() == 0, "a change ended a flow");
      ++coverage_[outcome.in_place() ? "changes in place" : "changes with a pause"];
      is_changing_ = false;
    }
    simulator.run_for(random_.below(rest + 1));
  }

  void submit_plan() {
    plan_ = random_plan(*agent.telemetry(), plan_, random_);
    if (!config.has_scheduling() && scenario_.seed % 3 == 0)
      plan_ = with_random_reflex(plan_, agent.telemetry()->cores_size(), random_);
    v1::SubmitPlanRequest request;
    *request.mutable_plan() = plan_;
    agent.submit(request);
    coverage_["plans during a change"] += is_changing_ ? 1 : 0;
  }

  v1::Config config;
  LiveSimulator simulator;
  Agent agent;

 private:
  static v1::ConfigureRequest request_for(const v1::Config& wanted) {
    v1::ConfigureRequest request;
    *request.mutable_config() = wanted;
    return request;
  }

  void change_chains() {
    v1::Chain& chain = *config.mutable_chains(0) = scenario_.config.chains(0);
    if (random_.chance(0.5))
      add_function(chain, "ballast", {{"bytes", std::to_string(random_.below(600)).c_str()}});
    if (scenario_.seed % 2 == 1 && !config.has_scheduling())
      config.set_priority_match(config.priority_match().empty() ? "udp port 53" : "");
    config.set_flow_timeout_ns(config.flow_timeout_ns() - kSecond);
    coverage_["changes amid hand-offs"] += agent.is_settled() ? 0 : 1;
    const std::size_t size = agent.shared_state().entries().size;
    agent.change(std::make_unique<EngineInstance>(agent.plan_change(config).value(),
                                                  offer_store_of(agent.shared_state())));
    const SharedState& next = agent.shared_state();
    coverage_["moves to larger entries"] +=
        next.borrowed_store && next.entries().size > size ? 1 : 0;
    is_changing_ = true;
  }

  const Scenario& scenario_;
  std::shared_ptr<Share> share_;
  Random& random_;
  Coverage& coverage_;
  v1::Plan plan_;
  Nanos next_plan_ = 0;
  Nanos rest_ = scenario_.mean_time_between_plans;
  std::uint64_t gone_ = 0;
  bool wants_change_ = false;
  bool is_changing_ = false;
};

class SuccessionTrial {
 public:
  SuccessionTrial(const Scenario& scenario, Coverage& coverage)
      : scenario_(scenario),
        coverage_(coverage),
        ledger_(ledger_for(scenario)),
        traffic_(scenario, ledger_),
        random_(~scenario.seed),
        seen_as_(scenario.flows) {
    current_ledger = &ledger_;
    while (arrivals_.size() < scenario.packets) {
      const Traffic::Scheduled packet = traffic_.read().value();
      arrivals_.push_back(
          {.frame = {packet.record.frame.begin(), packet.record.frame.end()}, .due = packet.due});
    }
    split_ = arrivals_.size() / 2 + random_.below(arrivals_.size() / 4);
  }

  std::uint64_t run() {
    random_.chance(0.5) ? upgrade() : crash();
    return ledger_.digest ^ second_->simulator.now();
  }

 private:
  std::unique_ptr<BusyWorker> make_worker(const v1::Config& config,
                                          std::span<const Arrival> arrivals, Nanos start,
                                          const AgentOptions& options) {
    const auto check = [this](const Record& record) { check_on_wire(record); };
    return std::make_unique<BusyWorker>(scenario_, config,
                                        std::make_shared<Share>(arrivals, start, check), options,
                                        random_, coverage_);
  }
  std::span<const Arrival> first_share() const { return std::span(arrivals_).first(split_); }
  std::span<const Arrival> second_share() const { return std::span(arrivals_).subspan(split_); }

  void check_on_wire(const Record& record) {
    if (has_crashed_ && Stamp::of(record.frame).serial <= split_) return;
    traffic_.write(record);
    const Stamp stamp = Stamp::of(record.frame);
    if (stamp.direction != 0 || ledger_.flows[stamp.flow].openings > 1) return;
    const Tuple4 tuple = StampedFrame::tuple_of(record.frame);
    require(std::exchange(seen_as_[stamp.flow], tuple).value_or(tuple) == tuple,
            "a flow's translation changed");
  }

  void upgrade() {
    first_ = make_worker(scenario_.config, first_share(), 0, {.is_upgradable = true});
    first_->agent.start({});
    if (random_.chance(0.3)) {
      follow_until(arrivals_[split_ / 3].due);
      require(first_->agent.pause_for_successor(*feed_).has_value(), "a complete feed fell behind");
      first_->agent.resume_without_successor();
      feed_.reset();
      ++coverage_["failed upgrades"];
    }
    follow_until(arrivals_[split_ - 1].due);
    while (!first_->has_read_all()) feed_successor();
    coverage_["upgrades amid hand-offs"] += first_->agent.is_settled() ? 0 : 1;
    const v1::Handover handover = first_->agent.pause_for_successor(*feed_).value();
    while (const FlowMessage message = feed_->queue.pop()) second_->agent.inherit(*message);
    second_->agent.inherit(handover);
    require(second_->agent.restored()->ended == 0, "an upgrade lost a flow");
    first_->agent.leave_to_successor();
    require(!first_->agent.telemetry()->has_failure(), "the former worker kept a packet");
    second_->agent.start({});
    finish();
    require(ledger_.sent == scenario_.packets, "a packet was lost");
    check_counts();
  }

  // A new successor has a copy by that time, or as soon after it as it can.
  void follow_until(Nanos time) {
    const Nanos start = random_.below(time + 1);
    while (first_->simulator.now() < start || first_->is_changing())
      first_->step(first_->simulator.now() < start);
    second_ = make_worker(first_->config, second_share(), arrivals_[split_].due,
                          {.is_upgradable = true, .is_successor = true});
    feed_ = first_->agent.feed_successor();
    while (first_->simulator.now() < time || !feed_->is_complete()) feed_successor();
  }
  void feed_successor() {
    first_->step(false);
    while (const FlowMessage message = feed_->queue.pop()) second_->agent.inherit(*message);
  }

  void crash() {
    const std::size_t replicated = random_.below(split_);
    for (Arrival& later : std::span(arrivals_).subspan(replicated)) later.due += kTimeToReplicate;
    const auto following = [this](MessageQueue& messages) {
      return AgentOptions{.peer = PeerOptions{.follow = [this, &messages] {
                            return std::make_unique<MemoryStream>(messages, has_crashed_);
                          }}};
    };
    first_ = make_worker(scenario_.config, first_share(), 0, following(to_first_));
    second_ = make_worker(scenario_.config, second_share(), 0, following(to_second_));
    for (BusyWorker* each : {first_.get(), second_.get()}) each->agent.start({});
    feed_ = first_->agent.watch_flows();
    // The first packet of the standby's share must find the other worker dead.
    const Nanos end = arrivals_[split_ - 1].due;
    while (first_->simulator.now() < end) {
      first_->step(true);
      while (const FlowMessage message = feed_->queue.pop()) {
        auto copy = std::make_shared<v1::FlowChanges>(*message);
        copy->set_started_ns(1);  // The two clocks began at the same time.
        to_second_.push(std::move(copy));
      }
      while (second_->simulator.now() + kLongestStep < std::min(first_->simulator.now(), end))
        second_->step(second_->simulator.now() + kLongestChange < end);
    }
    has_crashed_ = true;
    coverage_["crashes amid hand-offs"] += first_->agent.is_settled() ? 0 : 1;
    finish();

    for (const Arrival& arrival : second_share())
      require(ledger_.was_sent[Stamp::of(arrival.frame).serial], "the standby lost a packet");
    for (const Arrival& arrival : first_share().first(replicated)) {
      require(ledger_.flows[Stamp::of(arrival.frame).flow].openings <= 1,
              "a crash lost an old flow");
      ++coverage_["packets of copied flows"];
    }
  }

  void finish() {
    BusyWorker& worker = *second_;
    while (!worker.has_read_all() || worker.is_changing()) worker.step(!worker.has_read_all());
    worker.agent.stop();
    while (worker.agent.is_running()) worker.step(false);
    require(!worker.agent.telemetry()->has_failure(), "the second worker kept a packet");
    coverage_["cached packets"] += worker.agent.telemetry()->totals().cached_packets();
  }

  void check_counts() const {
    const SharedState& state = second_->agent.shared_state();
    std::uint64_t counted = 0;
    for (std::size_t shard = 0; shard < state.config.shards; ++shard) {
      state.shard(shard).table.for_each([&](Flow& flow) {
        const Fields fields = state.chains[flow.chain].describe(flow).at("heir");
        const auto& record = ledger_.flows.at(std::get<std::uint64_t>(fields.at("flow")));
        const auto packets = std::get<std::uint64_t>(fields.at("packets"));
        require(record.openings == 1, "a flow began again");
        require(packets == record.offered[0] + record.offered[1], "a flow's state missed a packet");
        counted += packets;
      });
    }
    const auto& functions = second_->agent.telemetry()->totals().functions();
    require(functions.at("chain/heir").values().at("packets") == counted,
            "a function's counter differs from the counts in its flows");
  }

  static constexpr Nanos kLongestStep = 2 * kMillisecond;
  static constexpr Nanos kLongestChange = 300 * kMillisecond;

  const Scenario& scenario_;
  Coverage& coverage_;
  Ledger ledger_;
  StampedTraffic traffic_;
  Random random_;
  std::vector<Arrival> arrivals_;
  std::size_t split_;                           // The second worker has the packets from there on.
  std::vector<std::optional<Tuple4>> seen_as_;  // By flow.
  MessageQueue to_first_;
  MessageQueue to_second_;
  bool has_crashed_ = false;
  std::unique_ptr<BusyWorker> first_;
  std::unique_ptr<BusyWorker> second_;
  std::shared_ptr<FlowFeed> feed_;
};

}  // namespace

std::uint64_t run_succession_trial(const Scenario& scenario, Coverage& coverage) {
  // Never destroyed after a violation, for the reason that run_trial() gives.
  auto* trial = new SuccessionTrial(scenario, coverage);
  const std::uint64_t digest = trial->run();
  delete trial;
  return digest;
}

}  // namespace flowshift::faults
