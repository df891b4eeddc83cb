#include "workers/agent/replication/flow_follower.h"

#include "workers/agent/saved_layout.h"

namespace flowshift {

void FlowFollower::switch_to(SharedState& shared_state) {
  shared_state_ = &shared_state;
  if (flows_) refused_ += flows_->take_refused();
  if (flows_) renew_flows();
}

bool FlowFollower::post(MessageQueue& messages) try {
  has_copy_ |= std::exchange(ends_copy_, false);
  if (flows_) refused_ += flows_->take_refused();
  if (!posted_.empty()) applied_until_ = posted_.back()->time_ns();
  posted_.clear();
  return post_next(messages);
} catch (const std::invalid_argument&) {
  flows_.reset();
  next_.reset();
  is_copying_ = has_copy_ = false;
  throw;
}

// A head or a mark holds for all that follows it, so it begins a job.
bool FlowFollower::post_next(MessageQueue& messages) {
  constexpr std::size_t kBytesPerJob = std::size_t{2} << 20U;
  for (std::size_t bytes = 0; bytes < kBytesPerJob;) {
    if (!next_) next_ = messages.pop();
    if (!next_) break;
    if (bytes != 0 && (next_->has_head() || next_->mark() != v1::FlowChanges::MARK_UNSPECIFIED))
      break;
    const v1::FlowChanges& message = *posted_.emplace_back(std::move(next_));
    if (message.has_head()) read_head(message);
    if (!flows_) continue;
    choose_ports(message);

    if (message.mark() == v1::FlowChanges::MARK_COPY_BEGINS) {
      ++copy_;
      is_copying_ = true;
      refused_ = 0;
      has_copy_ = false;
    } else if (message.mark() == v1::FlowChanges::MARK_COPY_ENDS &&
               std::exchange(is_copying_, false)) {
      const bool is_same_run =
          std::exchange(copied_run_, message.started_ns()) == message.started_ns();
      ends_copy_ = true;
      return flows_->post_sweep(is_same_run ? PassiveFlows::Leftovers::kEnd
                                            : PassiveFlows::Leftovers::kKeepOwn);
    }
    flows_->add(message.records(), copied_run_ == 0);
    bytes += message.records().size();
  }
  return flows_ && flows_->post_records();
}

void FlowFollower::read_head(const v1::FlowChanges& message) {
  if (message.started_ns() == started_)
    throw std::invalid_argument("worker.peer names this worker itself");
  layout_ = layout_in(message);
  renew_flows();
}

void FlowFollower::renew_flows() {
  flows_ =
      std::make_unique<PassiveFlows>(*shared_state_, layout_, [this](ShardId) { return copy_; });
}

// The worker that started later uses the half of the NAT ports that the other does not.
void FlowFollower::choose_ports(const v1::FlowChanges& message) const {
  if (message.started_ns() < started_)
    *shared_state_->config.prefers_upper_ports = !message.prefers_upper_ports();
}

}  // namespace flowshift
