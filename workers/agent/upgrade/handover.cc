// The Agent's part in an upgrade, on both sides.

#include <fmt/core.h>

#include "workers/agent/agent.h"
#include "workers/agent/saved_layout.h"
#include "workers/agent/state_file.h"

namespace flowshift {

std::shared_ptr<FlowFeed> Agent::feed_successor() {
  if (!is_running() || !replication_) throw OutOfTurn("the worker is not running");
  std::shared_ptr<FlowFeed> feed = replication_->publisher().subscribe();
  feed->wants_every_packet = true;
  return feed;
}

std::optional<v1::Handover> Agent::pause_for_successor(const FlowFeed& feed) {
  if (!is_running()) throw OutOfTurn("the worker is not running");
  v1::Handover handover;
  try {
    settle_and_finish_job(coordinator_.placement());
    // In two steps, so that no core has read a frame from after the time that is chosen.
    host_->stop_at(0);
    handover.set_time_ns(real_time());
    host_->stop_at(handover.time_ns());
    shared_state().wake_planned_cores();
    wait_until([&] { return host_->has_stopped(); });
    empty_engine();
  } catch (const std::exception&) {
    host_->take_over();
    shared_state().set_rx_states(RxState::kOpen);
    accept(plan_, 0);
    throw;
  }
  host_->suspend();
  host_->let_go();
  replication_->publisher().drain();
  if (!feed.is_complete()) {
    resume_without_successor();
    return std::nullopt;
  }

  // So that the counters which are handed over have these ends.
  shared_state().close_ended_flows();
  replication_->describe(handover);
  std::uint64_t flows = 0;
  for (std::size_t shard = 0; shard < shared_state().config.shards; ++shard) {
    const FlowTable& table = shared_state().shard(shard).table;
    flows += table.size() - table.rivalries();
  }
  handover.set_flows(flows);
  for (const auto& [function, json] : adjustments().changes()) {
    v1::Handover::Adjustment& adjustment = *handover.add_adjustments();
    adjustment.set_function(function);
    adjustment.set_json(json);
  }
  return handover;
}

void Agent::resume_without_successor() {
  host_->take_over();
  shared_state().set_rx_states(RxState::kOpen);
  host_->resume(instance_->engine);
  accept(plan_, 0);
}

void Agent::leave_to_successor() { finish(true); }

void Agent::inherit(const v1::FlowChanges& message) {
  SharedState& state = instance_->engine.shared_state();
  if (message.mark() == v1::FlowChanges::MARK_COPY_BEGINS)
    inheritor_.emplace(state, instance_->logs, layout_in(message));
  if (!inheritor_) return;
  inheritor_->add(message.records(),
                  elapsed(message.time_ns(), state.core_context(0).io->time_of_day()));
}

void Agent::prepare_take_over(Nanos time) {
  SharedState& state = instance_->engine.shared_state();
  if (!host_->is_simulated()) {
    state.memory.prepare_for_growth();
    if (state.config.replicates_flows()) state.memory.prepare_marks();
  }
  host_->catch_up(time);
  host_->forget_losses();
}

void Agent::inherit(const v1::Handover& handover) {
  if (!inheritor_) throw std::invalid_argument("the running worker has sent no flows");
  SharedState& state = instance_->engine.shared_state();
  const ChainMap& chain_map = inheritor_->chain_map();
  restore_counts(handover.head().head(), chain_map, state);
  replication_->inherit(handover);
  const Inheritance flows = inheritor_->tally(handover.flows());
  if (flows.ended != 0) {
    throw std::invalid_argument(fmt::format(
        "{} of its {} flows would be lost; worker.max_flows may be too low, or the rules in some "
        "file have changed and need `flowshift apply` first",
        flows.ended, handover.flows()));
  }
  restored_ = flows;
  state_warnings_ = losses_at_start(restored_, "the upgrade");

  for (const v1::Handover::Adjustment& adjustment : handover.adjustments()) {
    const ChainMap::NextFunction* successor = chain_map.of_function(adjustment.function());
    try {
      if (successor == nullptr) throw std::invalid_argument("that function has been removed");
      state.chains.adjust(successor->name, adjustment.json());
      instance_->adjustments.note(successor->name, adjustment.json());
    } catch (const std::exception& refusal) {
      state_warnings_.push_back(fmt::format("the upgrade has undone an adjustment to {}: {}",
                                            adjustment.function(), refusal.what()));
    }
  }
  inheritor_.reset();
  host_->catch_up(handover.time_ns());
}

}  // namespace flowshift
