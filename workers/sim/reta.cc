#include "workers/sim/reta.h"

namespace flowshift {

SimulatedReta::SimulatedReta(const RetaModel& model, std::size_t size, std::size_t queues,
                             const Nanos& now, Random& random)
    : model_(model), now_(&now), random_(&random), entries_(size) {
  for (std::size_t bucket = 0; bucket < size; ++bucket) entries_[bucket].after = bucket % queues;
}

void SimulatedReta::begin_write(std::vector<RetaEntry> entries) {
  const bool fails = random_->chance(model_.failure_share);
  const double share_changed = fails ? static_cast<double>(random_->below(3)) / 2 : 1;
  returns_at_ = *now_ + model_.write;
  outcome_ = fails ? Outcome::kFailed : Outcome::kWritten;
  for (const auto& [bucket, queue] : entries) {
    if (!random_->chance(share_changed)) continue;
    entries_[bucket] = {.before = queue_of(bucket), .after = queue, .flips_at = flip_time()};
  }
}

Nanos SimulatedReta::flip_time() {
  switch (model_.flip) {
    case RetaModel::Flip::kAtStart:
      break;
    case RetaModel::Flip::kAnyTime:
      return random_->chance(0.5) ? returns_at_ : *now_ + random_->below(model_.write + 1);
    case RetaModel::Flip::kLate:
      return returns_at_ + model_.grace + random_->below(2 * kMillisecond);
  }
  return *now_;
}

}  // namespace flowshift
