#include "experiments/benchmarks/scheduling/trial.h"

#include <cmath>
#include <numeric>
#include <stdexcept>

#include "workers/nf/function.h"

namespace flowshift::benchmarks {
namespace {

constexpr std::size_t kTrialFlows = 10'000;
constexpr Nanos kTimeBetweenMoves = 5 * kMillisecond;

std::uint64_t audited(std::uint64_t state, std::uint64_t sequence) {
  return Random(state ^ sequence).next();
}

// Its counter is the sum of all flows' states.
class Audit {
 public:
  struct FlowState {
    std::uint64_t digest;
  };

  explicit Audit(Setup& setup) : sum_(setup.counter("sum")) {}

  Verdict process(Packet& packet, FlowState& flow, Context& context) const {
    const std::uint64_t next = audited(flow.digest, packet.sequence);
    context.count(sum_, next - std::exchange(flow.digest, next));
    return Verdict::kForward;
  }

 private:
  CounterId sum_;
};

const Registration<Audit> kAudit("audit");

Placement dealt_to_planned(const Config& config, std::size_t queues) {
  Placement placement = dealt_evenly({.cores = config.planned_cores(), .shards = config.shards});
  placement.readers.resize(queues);
  return placement;
}

}  // namespace

Arrivals::Arrivals(Load load) : load_(std::move(load)), random_(load_.seed), states_(kTrialFlows) {}

std::optional<Arrivals::Arrival> Arrivals::next() {
  while (time_ < static_cast<double>(load_.duration)) {
    const double millisecond_ends = (std::floor(time_ / kMillisecond) + 1) * kMillisecond;
    const double rate = load_.rate(static_cast<Nanos>(time_));
    time_ += rate == 0 ? kSecond : -std::log(random_.fraction()) * kSecond / rate;
    if (time_ < millisecond_ends) {
      return Arrival{.time = static_cast<Nanos>(time_),
                     .flow = static_cast<std::uint32_t>(random_.below(kTrialFlows))};
    }
    time_ = millisecond_ends;
  }
  return std::nullopt;
}

const SmallFrame& Arrivals::frame_of(std::uint32_t flow) {
  static const std::vector<SmallFrame> frames = uniform_frames(kTrialFlows, kTrialFlows);
  return frames[flow];
}

std::uint64_t Arrivals::admit(std::uint32_t flow) {
  states_[flow] = audited(states_[flow], admitted_);
  return admitted_++;
}

std::uint64_t Arrivals::sum_of_states() const {
  return std::reduce(states_.begin(), states_.end());
}

Config Trial::config() const {
  Config made = one_chain({{.type = "synthetic", .arguments_json = work}}, cores);
  if (!scheduling.unordered) made.chains[0].functions.push_back({.type = "audit"});
  made.max_flows = 2 * kTrialFlows;
  made.batch = batch;
  made.scheduling = scheduling;
  lay_out_cores(made);
  return made;
}

Latencies::Latencies(const SharedState& shared_state) : counts_(Histogram::kBuckets) {
  for (const CoreId core : core_ids(shared_state.config.cores)) {
    const Histogram& histogram = shared_state.core_context(core).stats.latencies.front();
    for (std::size_t i = 0; i < counts_.size(); ++i) counts_[i] += histogram.count(i);
    sum_ += histogram.sum();
  }
}

Latencies Latencies::operator-(const Latencies& earlier) const {
  Latencies since = *this;
  std::ranges::transform(counts_, earlier.counts_, since.counts_.begin(), std::minus());
  since.sum_ -= earlier.sum_;
  return since;
}

double Latencies::percentile_us(double percent) const {
  double left = static_cast<double>(std::reduce(counts_.begin(), counts_.end())) * percent / 100;
  std::size_t bucket = 0;
  for (; left > static_cast<double>(counts_[bucket]); ++bucket)
    left -= static_cast<double>(counts_[bucket]);
  return static_cast<double>(Histogram::bound_of(bucket)) / kMicrosecond;
}

double Latencies::mean_us() const {
  return static_cast<double>(sum_) / kMicrosecond /
         static_cast<double>(std::reduce(counts_.begin(), counts_.end()));
}

Umpire::Umpire(const Trial& trial, const Config& config, const std::vector<Io*>& ios,
               std::size_t queues)
    : trial_(&trial),
      placement_(dealt_to_planned(config, queues)),
      engine_(config, ios, placement_),
      coordinator_(engine_.shared_state(), placement_) {}

void Umpire::step(Nanos now) {
  const SharedState& shared_state = engine_.shared_state();
  for (const CoreId core : core_ids(shared_state.config.cores)) {
    shared_state.core_context(core).stats.samples.drain([](const Sample& /*unread*/) {});
  }
  // Two shards trade places, so that the load stays even.
  if (trial_->migrates && now >= next_move_) {
    next_move_ = now + kTimeBetweenMoves;
    std::vector<ShardAssignment>& routes = placement_.routes;
    std::swap(routes[random_.below(routes.size())], routes[random_.below(routes.size())]);
    coordinator_.aim_for(placement_);
  }
  coordinator_.step(now);
}

std::uint64_t Umpire::sum(const std::function<std::uint64_t(const CoreStats&)>& count) const {
  std::uint64_t total = 0;
  for (const CoreId core : core_ids(engine_.shared_state().config.cores))
    total += count(engine_.shared_state().core_context(core).stats);
  return total;
}

bool Umpire::is_rid_of(std::uint64_t packets) const {
  return packets ==
         sum([](const CoreStats& stats) { return stats.packets_out.get() + stats.dropped.get(); });
}

Outcome Umpire::judge(const Arrivals& arrivals, std::uint64_t missed) const {
  const SharedState& shared_state = engine_.shared_state();
  const std::uint64_t dropped = sum([](const CoreStats& stats) { return stats.dropped.get(); });
  const std::uint64_t late = sum([](const CoreStats& stats) { return stats.reordered.get(); });
  if (const auto counter = shared_state.chains.counter_registry().find("edge/audit", "sum")) {
    if (late != 0) throw std::runtime_error("a flow was reordered");
    const auto states = sum([&](const CoreStats& stats) { return stats.named[*counter].get(); });
    if (dropped == 0 && states != arrivals.sum_of_states())
      throw std::runtime_error("the flows' states differ from those of a run in order");
  }
  if (trial_->migrates && coordinator_.moves().shard == 0)
    throw std::runtime_error("no shard moved");

  const auto ratio = [](std::uint64_t part, std::uint64_t whole) {
    return whole == 0 ? 0 : static_cast<double>(part) / static_cast<double>(whole);
  };
  const SchedulerStats& sheet = shared_state.scheduler_stats;
  return {.latencies = Latencies(shared_state),
          .lost_share = ratio(dropped + missed, arrivals.admitted() + missed),
          .reordered_share = ratio(late, arrivals.admitted()),
          .moves = coordinator_.moves().shard,
          .mean_vacation_us = ratio(sheet.sum(&ThreadStats::vacation_ns),
                                    sheet.sum(&ThreadStats::vacations) * kMicrosecond),
          .cores_held = ratio(sheet.sum(&ThreadStats::held_ns), trial_->load.duration)};
}

}  // namespace flowshift::benchmarks
