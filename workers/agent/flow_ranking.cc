#include "workers/agent/flow_ranking.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <utility>
#include <vector>

namespace flowshift {
namespace {

constexpr double kMemorySeconds = 5;
constexpr double kLargestScale = 1e6;
constexpr std::size_t kFewestRemembered = 16'384;

}  // namespace

FlowRanking::FlowRanking(std::size_t table, bool puts_priority_first)
    : most_remembered_(std::max(4 * table, kFewestRemembered)),
      puts_priority_first_(puts_priority_first) {}

void FlowRanking::advance_to(Nanos now) {
  const Nanos passed = now_ == 0 ? 0 : std::min(elapsed(now_, now), kMinute);
  const double seconds = static_cast<double>(passed) / kSecond;
  now_ = now;
  scale_ *= std::exp(seconds / kMemorySeconds);
  seconds_ += scale_ * seconds;
  if (flows_.size() > most_remembered_) forget_the_lightest();
  if (scale_ < kLargestScale) return;
  for (auto& [id, record] : flows_) {
    record.weight /= scale_;
    record.counted_seconds /= scale_;
    record.variance /= scale_ * scale_;
  }
  seconds_ /= std::exchange(scale_, 1);
}

void FlowRanking::add(const Sample& sample, double share_run) {
  Record& record = flows_[sample.flow];
  const double weight = scale_ * sample.weight / share_run;
  record.weight += weight;
  record.variance += weight * weight;
  record.shard = sample.shard;
  record.priority = sample.priority;
}

void FlowRanking::add_exactly(FlowId id, std::uint64_t packets) {
  Record& record = flows_[id];
  record.weight += scale_ * static_cast<double>(packets);
  record.variance += scale_ * scale_ * static_cast<double>(packets);
  record.counted_seconds = seconds_;
}

void FlowRanking::note_running(FlowId id, bool is_running) {
  Record& record = flows_[id];
  record.is_running = is_running;
  record.counted_seconds = seconds_;
}

bool FlowRanking::place(FlowId id, ShardId shard, v1::NicPlace place) {
  Record& record = flows_[id];
  record.shard = shard;
  record.place = place;
  return record.priority;
}

// By weight alone, or priority flows that have ended would crowd out all others.
void FlowRanking::forget_the_lightest() {
  std::vector<std::pair<double, FlowId>> outside;
  for (const auto& [id, record] : flows_) {
    if (record.place == v1::NIC_PLACE_OUTSIDE) outside.emplace_back(record.weight, id);
  }
  const auto middle = outside.begin() + std::ssize(outside) / 2;
  std::ranges::nth_element(outside, middle);
  std::for_each(outside.begin(), middle, [&](const auto& each) { flows_.erase(each.second); });
}

void FlowRanking::list(std::size_t most, v1::NicLoad& load) const {
  if (seconds_ == 0) return;
  using Ranked = std::pair<std::pair<bool, double>, FlowId>;
  std::map<v1::NicPlace, std::vector<Ranked>> places;
  double running = 0;
  for (const auto& [id, record] : flows_) {
    if (record.is_running) running += rank(record).second;
    // One sample says nothing of a rate, though it does say that a flow has priority.
    const double least = (rank(record).first ? 0.5 : 1.5) * scale_;
    if (record.place != v1::NIC_PLACE_OUTSIDE || (record.is_eligible && record.weight > least)) {
      places[record.place].emplace_back(rank(record), id);
    }
  }
  load.set_run_pps(running);

  for (auto& [place, ranked] : places) {
    const auto heaviest_end =
        ranked.begin() + static_cast<std::ptrdiff_t>(std::min(most, ranked.size()));
    std::ranges::nth_element(ranked, heaviest_end, std::greater());
    const std::ptrdiff_t lightest =
        place == v1::NIC_PLACE_OUTSIDE
            ? 0
            : std::min<std::ptrdiff_t>(heaviest_end - ranked.begin(), ranked.end() - heaviest_end);
    std::nth_element(heaviest_end, heaviest_end + lightest, ranked.end());
    ranked.erase(heaviest_end + lightest, ranked.end());
    for (const auto& [its_rank, id] : ranked) {
      const Record& record = flows_.at(id);
      v1::NicFlow& flow = *load.add_flows();
      flow.set_id(id);
      flow.set_shard(record.shard);
      flow.set_priority(record.priority);
      flow.set_place(place);
      flow.set_pps(static_cast<float>(its_rank.second));
      flow.set_error_pps(static_cast<float>(std::sqrt(record.variance) / seconds_of(record)));
    }
  }
}

}  // namespace flowshift
