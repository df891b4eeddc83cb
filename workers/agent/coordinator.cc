#include "workers/agent/coordinator.h"

#include <algorithm>
#include <utility>

namespace flowshift {
namespace {

std::size_t pins_changed(const ShardAssignment& from, const ShardAssignment& to) {
  const auto is_new = [&](const Pin& pin) { return std::ranges::count(from.pins(), pin) == 0; };
  const auto is_lifted = [&](const Pin& pin) {
    return std::ranges::count(to.pins(), pin.flow, &Pin::flow) == 0;
  };
  return std::ranges::count_if(to.pins(), is_new) + std::ranges::count_if(from.pins(), is_lifted);
}

}  // namespace

Coordinator::Coordinator(SharedState& shared_state, const Placement& placement, Reta* reta)
    : shared_state_(&shared_state),
      current_(placement),
      goal_(placement),
      is_running_(placement.routes.size()),
      next_readers_(placement.readers),
      reta_updater_(shared_state, reta) {}

void Coordinator::aim_for(Placement goal) {
  goal_ = std::move(goal);
  has_work_ = true;
}

void Coordinator::step(Nanos now) {
  for (const CoreId core : core_ids(shared_state_->config.cores)) {
    shared_state_->core_context(core).reports.drain([&](const Report& report) { finish(report); });
  }
  reta_updater_.step(now, ungranted_ != 0);
  if (is_abandoned_) return;
  if (running_ == 0 && current_.readers == goal_.readers && queues_moving_ == 0 &&
      elapsed(last_moving_, now) >= rehome_delay_) {
    reta_updater_.consider(current_, now);
  }
  if (has_work_) has_work_ = pursue_goal();
  if (running_ != 0) last_moving_ = now;
}

// True if some of it has to wait. Hand-offs and rehomes each need a fixed set of readers; a slow
// RETA write holds up the queues, then, but not the shards.
bool Coordinator::pursue_goal() {
  if (queues_moving_ != 0 || reta_updater_.needs_quiet()) return true;
  if (current_.readers == goal_.readers) return start_handoffs();
  if (reta_updater_.is_running()) {
    start_handoffs();
  } else if (running_ == 0) {
    move_queues();
  }
  return true;
}

void Coordinator::finish(const Report& report) {
  if (report.kind == Report::Kind::kRehomeStepDone) {
    reta_updater_.count_report();
    return;
  }
  if (report.kind == Report::Kind::kGranted) {
    --ungranted_;
    return;
  }
  if (report.kind == Report::Kind::kQueueAdopted) {
    current_.readers[report.subject] = next_readers_[report.subject];
    --queues_moving_;
    ++moves_.queue;
    return;
  }
  const Handoff& handoff = shared_state_->handoffs[report.subject];
  current_.routes[report.subject] = handoff.to;
  is_running_[report.subject] = false;
  --running_;
  moves_.shard += handoff.moves_shard() ? 1 : 0;
  moves_.ratio += handoff.from.threshold != handoff.to.threshold ? 1 : 0;
  moves_.flow += pins_changed(handoff.from, handoff.to);
}

void Coordinator::move_queues() {
  next_readers_ = goal_.readers;
  for (std::size_t queue = 0; queue < next_readers_.size(); ++queue) {
    if (current_.readers[queue] == next_readers_[queue]) continue;
    ++queues_moving_;
    shared_state_->command(current_.readers[queue], {.kind = Command::Kind::kPassQueue,
                                                     .core = next_readers_[queue],
                                                     .subject = static_cast<QueueId>(queue)});
  }
}

// True if some shard has to finish an older hand-off first.
bool Coordinator::start_handoffs() {
  CoreSet readers;
  for (const CoreId reader : current_.readers) readers.add(reader);
  bool some_wait = false;
  for (std::size_t shard = 0; shard < goal_.routes.size(); ++shard) {
    const ShardAssignment& goal = goal_.routes[shard];
    if (is_running_[shard]) {
      some_wait = some_wait || shared_state_->handoffs[shard].to != goal;
    } else if (current_.routes[shard] != goal) {
      shared_state_->handoffs[shard] = {
          .from = current_.routes[shard], .to = goal, .readers = readers};
      is_running_[shard] = true;
      ++running_;
      ++ungranted_;
      shared_state_->command(
          goal.owner, {.kind = Command::Kind::kBegin, .subject = static_cast<ShardId>(shard)});
    }
  }
  return some_wait;
}

CoreSet Coordinator::working_cores() const {
  CoreSet cores;
  for (const CoreId reader : current_.readers) cores.add(reader);
  for (const CoreId reader : next_readers_) cores.add(reader);
  for (std::size_t shard = 0; shard < current_.routes.size(); ++shard) {
    cores.add(current_.routes[shard].owner);
    if (is_running_[shard]) cores.add(shared_state_->handoffs[shard].to.owner);
  }
  return cores;
}

CoreSet Coordinator::cores_in_use() const {
  CoreSet cores = working_cores();
  for (std::size_t shard = 0; shard < current_.routes.size(); ++shard) {
    cores = cores | current_.routes[shard].executors();
    if (is_running_[shard]) cores = cores | shared_state_->handoffs[shard].to.executors();
  }
  return cores;
}

}  // namespace flowshift
