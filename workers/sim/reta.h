#pragma once

#include <cstddef>
#include <vector>

#include "workers/base/random.h"
#include "workers/host/reta.h"
#include "workers/sim/model.h"

namespace flowshift {

class SimulatedReta final : public Reta {
 public:
  // `now` is the simulator's clock.
  SimulatedReta(const RetaModel& model, std::size_t size, std::size_t queues, const Nanos& now,
                Random& random);

  std::size_t size() const override { return entries_.size(); }
  Nanos grace() const override { return model_.grace; }
  Nanos write_time() const override { return model_.write; }
  void begin_write(std::vector<RetaEntry> entries) override;
  Outcome outcome() override { return *now_ < returns_at_ ? Outcome::kPending : outcome_; }

  QueueId queue_of(BucketId bucket) const {
    const Entry& entry = entries_[bucket];
    return *now_ < entry.flips_at ? entry.before : entry.after;
  }

 private:
  struct Entry {
    QueueId before;
    QueueId after;
    Nanos flips_at;
  };

  Nanos flip_time();

  RetaModel model_;
  const Nanos* now_;
  Random* random_;
  std::vector<Entry> entries_;
  Nanos returns_at_ = 0;
  Outcome outcome_ = Outcome::kWritten;
};

}  // namespace flowshift
