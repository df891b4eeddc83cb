#include "workers/engine/core.h"

#include <algorithm>
#include <array>

#include "workers/engine/stages/inspector.h"
#include "workers/engine/stages/nic_requests.h"

namespace flowshift {
namespace {

// Batches that a core takes from one input, in search of priority packets, before it turns to
// regular ones.
constexpr std::size_t kDrainRounds = 4;

}  // namespace

Core::Core(SharedState& shared_state, CoreId self, const Placement& placement)
    : shared_state_(&shared_state),
      self_(self),
      core_context_(&shared_state.core_context(self)),
      senders_(self < shared_state.config.planned_cores() ? shared_state.config.cores
                                                          : shared_state.config.planned_cores()),
      hold_buffer_(shared_state.config.hold_size),
      ring_writer_(shared_state, self),
      executor_(shared_state, self),
      owner_(shared_state, self, executor_, ring_writer_, hold_buffer_),
      receiver_(shared_state, self, owner_, executor_, ring_writer_, hold_buffer_),
      shard_protocol_(shared_state, self, receiver_, owner_, executor_, ring_writer_),
      queue_protocol_(shared_state, self, receiver_, executor_, ring_writer_, hold_buffer_),
      flow_ager_(shared_state, self, owner_, executor_) {
  for (const CoreId from : core_ids(shared_state.config.cores)) {
    inbox_.push_back(shared_state.has_ring(from, self) ? &shared_state.ring(from, self) : nullptr);
  }
  for (std::size_t queue = 0; queue < placement.readers.size(); ++queue) {
    if (placement.readers[queue] == self) receiver_.start_reading(shared_state.queue(queue));
  }
}

bool Core::poll() {
  std::size_t work = core_context_->commands.drain([&](const Command& command) { obey(command); });

  const bool are_chains_cheap = executor_.are_chains_cheap();
  const bool seeks_priority = shared_state_->config.serves_priority_first() && !are_chains_cheap;
  const std::size_t rounds = seeks_priority ? kDrainRounds : 1;
  const std::size_t full = shared_state_->config.batch;
  for (std::size_t round = 0, largest = full; round < rounds && largest == full; ++round) {
    work += largest = read_inputs(seeks_priority);
  }

  if (owner_.may_delay()) work += owner_.send_delayed(core_context_->io->now());

  // Regular packets get their quantum at every poll, so priority traffic cannot starve them. Cheap
  // ones get more than has come, so that their queue empties.
  const std::size_t share = are_chains_cheap ? (senders_ + 1) * kBatch : executor_.quantum();
  for (std::size_t left = share, taken = 1; left != 0 && taken != 0; left -= taken) {
    work += taken = read_ring(self_, left);
  }

  if (shard_protocol_.is_waiting() && shard_protocol_.advance()) ++work;
  if (queue_protocol_.is_waiting() && queue_protocol_.advance()) ++work;
  if (shared_state_->flow_scan.asked.load(std::memory_order_acquire) == self_) [[unlikely]] {
    answer_flow_scan(*shared_state_, self_, owner_);
    ++work;
  }
  if (shared_state_->nic) [[unlikely]]
    work += answer_nic_requests(*shared_state_, self_, owner_);
  flow_ager_.sweep(core_context_->io->now(), work != 0);
  return work != 0;
}

Nanos Core::next_poll() const {
  const Nanos retry = is_waiting() ? core_context_->io->now() + kRetry : kNever;
  return std::min(
      {retry, owner_.next_delayed(), receiver_.next_arrival(), flow_ager_.next_sweep()});
}

Nanos Core::oldest_arrival() const {
  Nanos oldest = kNever;
  for (Ring<Packet>* ring : std::span(inbox_).first(senders_)) {
    if (ring->available() != 0) oldest = std::min(oldest, ring->peek(0).arrival);
  }
  return oldest;
}

void Core::obey(const Command& command) {
  switch (command.kind) {
    case Command::Kind::kBegin:
      shard_protocol_.begin(command.subject);
      break;
    case Command::Kind::kPassQueue:
      queue_protocol_.pass(command.subject, command.core);
      break;
    case Command::Kind::kArm:
      queue_protocol_.arm(command.subject);
      break;
    case Command::Kind::kDrain:
      queue_protocol_.drain(command.subject);
      break;
    case Command::Kind::kRelease:
      queue_protocol_.release(command.subject);
      break;
  }
}

// Returns the most that it took from one input.
std::size_t Core::read_inputs(bool seeks_priority) {
  std::size_t largest = receiver_.receive();
  for (std::size_t from = 0; from < senders_; ++from) {
    if (from != self_ && inbox_[from]->available() != 0) {
      largest = std::max(largest, read_ring(from, executor_.quantum()));
      // So that a priority packet waits for one quantum, however many rings bring work.
      if (seeks_priority) largest = std::max(largest, receiver_.receive());
    }
  }
  return largest;
}

// Takes up to a batch of packets, or up to and including a marker.
std::size_t Core::read_ring(CoreId from, std::size_t most_executed) {
  Ring<Packet>& ring = *inbox_[from];
  const std::size_t available = std::min(ring.available(), shared_state_->config.batch);
  std::array<Packet*, kBatch> to_admit;
  std::array<Packet*, kBatch> to_run;
  std::size_t admitted = 0;
  std::size_t executed = 0;
  while (admitted + executed < available && executed < most_executed) {
    Packet& packet = ring.peek(admitted + executed);
    if (packet.message == Message::kAdmit) {
      to_admit[admitted++] = &packet;
    } else if (packet.message == Message::kExecute) {
      to_run[executed++] = &packet;
      shared_state_->memory.entries().prefetch_state(*packet.flow);
    } else {
      break;
    }
    __builtin_prefetch(packet.data);
  }
  if (from != self_) core_context_->io->account(Work::kRingPop, admitted + executed);
  if (admitted != 0) owner_.admit_from_ring({to_admit.data(), admitted}, core_context_->io->now());
  if (executed != 0) executor_.run({to_run.data(), executed});

  const std::size_t taken = admitted + executed;
  if (taken == available || executed == most_executed) {
    if (taken != 0) ring.finish(taken);
    return taken;
  }
  // The marker's slot is freed before its handler can cause the next one to be sent.
  const Packet marker = ring.peek(taken);
  ring.finish(taken + 1);
  if (marker.message == Message::kAdopt) {
    queue_protocol_.adopt(marker.shard);
  } else {
    shard_protocol_.handle(marker.message, marker.shard, from);
  }
  return taken + 1;
}

}  // namespace flowshift
