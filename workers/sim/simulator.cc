#include "workers/sim/simulator.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "workers/sim/modelled_function.h"
#include "workers/sim/virtual_thread.h"

namespace flowshift {
namespace {

constexpr std::size_t kMostTurnsInterleaved = 12;
// Two assumptions: the filters' part in opening a flow, and how many cache lines a thread has to
// fetch from another's CPU when it takes a core over.
constexpr double kClassifyShareOfOpen = 0.125;
constexpr double kHotLinesOfCore = 40;

}  // namespace

class Simulator::VirtualCore final : public Io {
 public:
  VirtualCore(Simulator& simulator, CoreId id)
      : simulator_(simulator), costs_(simulator.model_.costs), id_(id) {}

  Nanos now() override { return simulator_.callers_time(); }
  Nanos time_of_day() override { return simulator_.nic_->clock().time_of_day(); }
  Nanos time_of(const Packet& packet) override { return SimulatedNic::time_of(packet).timestamp; }
  Nanos flow_time() override {
    return simulator_.replays_ ? simulator_.nic_->clock().flow_time() : now();
  }
  void flow_times(Batch packets, Nanos now, Millis* times) override {
    std::ranges::transform(packets, times, [&](const Packet* packet) {
      return to_millis(simulator_.replays_ ? SimulatedNic::time_of(*packet).flow_time : now);
    });
  }
  bool is_marked(const Packet& packet) override { return SimulatedNic::is_marked(packet); }

  std::size_t receive(QueueId queue, std::span<Packet> packets) override {
    simulator_.readers_[queue] = id_;
    const std::size_t count = simulator_.nic_->receive(queue, packets, now());
    if (count != 0) work(costs_.receive * static_cast<double>(count));
    return count;
  }
  Nanos next_arrival(QueueId queue) override { return simulator_.nic_->visible_from(queue); }
  bool is_nearly_full(QueueId queue) override { return simulator_.nic_->is_nearly_full(queue); }
  std::size_t queue_depth() const override { return simulator_.nic_->queue_depth(); }

  std::size_t transmit(const TxBatch& packets) override {
    work(0);
    simulator_.nic_->transmit(id_, packets, now());
    return packets.size();
  }
  // It costs what a lookup and a transmission do when the tables are all in the cache.
  std::size_t redirect(Batch packets) override {
    const Costs::Lookup& cost = costs_.lookups.front();
    work(cost.per_batch + cost.per_packet * static_cast<double>(packets.size()));
    return transmit(packets);
  }
  bool reshape(const Packet& /*packet*/, const Extent& /*to*/) override { return true; }
  void discard(const Packet& packet) override { simulator_.nic_->discard(packet); }
  bool is_on_wire(std::uint64_t count) override { return simulator_.nic_->on_wire(id_) >= count; }

  void spend(Nanos duration) override { work(static_cast<double>(duration)); }

  void account(Work kind, std::size_t count) override {
    const auto times = static_cast<double>(count);
    switch (kind) {
      case Work::kCacheHit:
        work(simulator_.hit_cost_.per_batch + simulator_.hit_cost_.per_packet * times);
        break;
      case Work::kLookup:
        work(simulator_.lookup_cost_.per_batch + simulator_.lookup_cost_.per_packet * times);
        break;
      case Work::kTagCheck:  // As a lookup whose table is all in the cache.
        work(costs_.lookups.front().per_packet * times);
        break;
      case Work::kClassify:
        work(costs_.open * kClassifyShareOfOpen * times);
        break;
      case Work::kOpen:
        work(costs_.open * (1 - kClassifyShareOfOpen) * times);
        break;
      case Work::kTakeCore:
        work(costs_.claim * kHotLinesOfCore * times);
        break;
      case Work::kRingPush:
        work(costs_.ring_push * times);
        break;
      case Work::kRingPop:
        work(costs_.ring_pop * times);
        break;
    }
  }

  void wake() override { simulator_.notify(id_); }

 private:
  // The agent closes the last flows, and takes no simulated time.
  void work(double nanos) {
    if (simulator_.running_ != nullptr) simulator_.running_->work(nanos);
  }

  Simulator& simulator_;
  const Costs& costs_;
  CoreId id_;
};

Simulator::Simulator(MachineModel model, std::shared_ptr<Traffic> traffic)
    : model_(std::move(model)), traffic_(std::move(traffic)) {}

Simulator::~Simulator() = default;

std::vector<Io*> Simulator::prepare(Config& config) {
  traffic_->configure(config);
  replays_ = config.replay_speed.has_value();
  const std::size_t queues = SimulatedNic::queues_for(model_.nic, config.planned_cores());
  std::optional<std::size_t> window;
  if (!model_.paced) window = SharedState::make_lossless(config, queues);
  config.toeplitz_shards = model_.nic.reta && !model_.nic.reta->foreign_hash;
  config.allows_action_cache = !model_.costs.cache_hits.empty();
  price_functions(config);

  random_ = Random(config.seed);
  nic_ = std::make_unique<SimulatedNic>(model_.nic, config, window, *traffic_, now_, random_);
  scheduler_.reset();
  threads_.clear();
  readers_.assign(queues, std::nullopt);
  cores_.clear();
  std::vector<Io*> ios;
  ios.reserve(config.cores);
  for (const CoreId id : core_ids(config.cores)) {
    ios.push_back(cores_.emplace_back(std::make_unique<VirtualCore>(*this, id)).get());
  }
  return ios;
}

void Simulator::price_functions(Config& config) {
  warnings_.clear();
  if (!model_.nic.reta) {
    warnings_.emplace_back(
        "the simulated port has no RETA, so the core that receives a packet passes it to its "
        "shard's owner");
  }
  for (const ChainConfig& chain : config.chains) {
    for (const FunctionConfig& function : chain.functions) {
      if (model_.costs.functions.contains(function.type)) continue;
      warnings_.push_back(
          fmt::format("the cost model does not list '{}', so it takes no time", function.type));
    }
  }
  config.wrap_function = [costs = model_.costs](std::unique_ptr<Function> function,
                                                const std::string& type) {
    const auto cost_in = [&](const std::map<std::string, double>& table) {
      return table.contains(type) ? table.at(type) : 0;
    };
    const Nanos cost = std::llround(cost_in(costs.functions));
    const double byte_cost = cost_in(costs.functions_per_byte);
    if (cost != 0 || byte_cost != 0)
      function = std::make_unique<ModelledFunction>(std::move(function), cost, byte_cost);
    return function;
  };
}

void Simulator::start(Engine& engine) {
  engine_ = &engine;
  threads_.clear();
  scheduler_.reset();
  host_of_scheduler_ = std::make_unique<VirtualThreads>(*this);
  scheduler_ = make_scheduler(engine, *host_of_scheduler_);
  const Config& config = engine.shared_state().config;
  next_turns_.assign(scheduler_ ? config.scheduling.threads : config.cores, 0);
  for (const ThreadId id : core_ids(next_turns_.size())) {
    threads_.push_back(std::make_unique<VirtualThread>(*this, id));
  }
  nic_->start(engine.shared_state());
}

void Simulator::run_for(Nanos duration) {
  const SharedState& shared_state = engine_->shared_state();
  std::size_t flows = 0;
  for (std::size_t shard = 0; shard < shared_state.config.shards; ++shard) {
    flows += shared_state.shard(shard).table.size();
  }
  lookup_cost_ = Costs::interpolate(model_.costs.lookups, flows);
  hit_cost_ = Costs::interpolate(model_.costs.cache_hits, flows);
  for (const Nanos until = now_ + duration; take_turn(until);) {
  }
}

void Simulator::run_until(Nanos time) {
  nic_->read_more();
  while (take_turn(time)) {
  }
}

Nanos Simulator::next_event() const {
  return std::min(std::ranges::min(next_turns_), nic_->next_event());
}

// Moves the clock to the next event and handles it. False once the clock is at `until`.
bool Simulator::take_turn(Nanos until) {
  const auto first = std::ranges::min_element(next_turns_);
  now_ = std::max(now_, std::min({*first, nic_->next_event(), until}));
  nic_->catch_up([&](QueueId queue, Nanos time) {
    announced_arrival_ = time;
    if (const std::optional<CoreId> reader = readers_[queue])
      notify(engine_->shared_state().reflex.thread_of(*reader));
    announced_arrival_ = kNever;
  });
  if (now_ >= until) return false;
  if (*first <= now_) threads_[first - next_turns_.begin()]->take_turn();
  return true;
}

Nanos Simulator::callers_time() const {
  if (announced_arrival_ != kNever) return announced_arrival_;
  return running_ != nullptr ? running_->now() : now_;
}

// Before the start there is nobody to wake: every thread begins with a turn.
void Simulator::notify(CoreId core) {
  if (scheduler_) {
    scheduler_->notify(core);
  } else if (!threads_.empty()) {
    threads_[core]->wake_at(callers_time());
  }
}

// The running thread is not among those that can take a turn, so this is as if it lost its CPU.
void Simulator::interleave() {
  const Nanos until = now_ + 100 * kMicrosecond;
  for (auto turns = random_.below(kMostTurnsInterleaved); turns != 0 && take_turn(until); --turns) {
  }
}

void Simulator::halt() {
  if (const std::size_t leaked = nic_->finish(); leaked != 0) {
    failure_ = {.message = fmt::format("{} packet buffers were never freed", leaked)};
  }
  traffic_->close(engine_->shared_state());
}

InputStatus Simulator::input() {
  InputStatus status = nic_->status();
  status.warnings.insert(status.warnings.begin(), warnings_.begin(), warnings_.end());
  if (failure_) status.failure = failure_;
  return status;
}

}  // namespace flowshift
