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
      inbox_(shared_state, self),
      hold_buffer_(shared_state.config.hold_size),
      ring_writer_(shared_state, self),
      executor_(shared_state, self),
      owner_(shared_state, self, executor_, ring_writer_, hold_buffer_),
      receiver_(shared_state, self, owner_, executor_, ring_writer_, hold_buffer_),
      shard_protocol_(shared_state, self, receiver_, owner_, executor_, ring_writer_),
      queue_protocol_(shared_state, self, receiver_, executor_, ring_writer_, hold_buffer_),
      route_follower_(shared_state, self, receiver_, owner_, executor_, ring_writer_),
      flow_ager_(shared_state, self, owner_),
      job_runner_(shared_state, self, owner_) {
  for (std::size_t queue = 0; queue < placement.readers.size(); ++queue) {
    if (placement.readers[queue] == self) receiver_.start_reading(shared_state.queue(queue));
  }
}

bool Core::poll(bool runs_regular) {
  std::size_t work = core_context_->commands.drain([&](const Command& command) { obey(command); });
  inbox_.age();

  is_behind_ = true;
  for (std::size_t rounds = seeks_priority() ? kDrainRounds : 1; rounds != 0 && is_behind_;
       --rounds) {
    const std::size_t largest = read_inputs();
    is_behind_ = largest == shared_state_->config.batch;
    work += largest;
  }

  if (owner_.may_delay()) work += owner_.send_delayed(core_context_->io->now());
  // Regular packets get their quantum whatever else has come, so priority traffic cannot starve
  // them.
  if (runs_regular) work += run_regular();

  if (shard_protocol_.is_waiting() && shard_protocol_.advance()) ++work;
  if (queue_protocol_.is_waiting() && queue_protocol_.advance()) ++work;
  if (route_follower_.is_due() && route_follower_.step()) [[unlikely]]
    ++work;
  if (shared_state_->flow_scan.asked.load(std::memory_order_acquire) == self_) [[unlikely]] {
    answer_flow_scan(*shared_state_, self_, owner_);
    ++work;
  }
  if (shared_state_->nic) [[unlikely]]
    work += answer_nic_requests(*shared_state_, self_, owner_);
  if (shared_state_->jobs.is_running() && job_runner_.step(is_behind_)) [[unlikely]]
    ++work;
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
  inbox_.senders().for_each([&](CoreId from) {
    Ring<Packet>& ring = inbox_.ring_from(from, RingKind::kRegular);
    if (ring.available() != 0) oldest = std::min(oldest, ring.peek(0).arrival);
  });
  return oldest;
}

std::size_t Core::regular_backlog() const {
  std::size_t packets = 0;
  inbox_.senders().for_each(
      [&](CoreId from) { packets += inbox_.ring_from(from, RingKind::kRegular).available(); });
  return packets;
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
std::size_t Core::read_inputs() {
  std::size_t largest = receiver_.receive();
  inbox_.senders().for_each([&](CoreId from) {
    const std::size_t backlog = inbox_.ring_from(from, RingKind::kPriority).available();
    if (backlog == 0) return;
    if (is_nearly_full(backlog, shared_state_->regular_limit())) [[unlikely]]
      owner_.load_shedder().begin_overloaded_burst();
    largest = std::max(largest, read_ring(from, RingKind::kPriority, shared_state_->config.batch));
    owner_.load_shedder().end_burst();
  });
  return largest;
}

std::size_t Core::run_regular() {
  const CoreSet senders = inbox_.senders();
  // With cheap chains, the class queue's share is more than one poll can add to it, so it empties.
  const std::size_t own_share =
      executor_.are_chains_cheap() ? (senders.size() + 1) * kBatch : executor_.quantum();
  std::size_t work = 0;
  senders.for_each([&](CoreId from) {
    if (inbox_.ring_from(from, RingKind::kRegular).available() == 0) return;
    // So that a priority packet waits for one quantum, however many rings bring work.
    if (work != 0 && seeks_priority()) work += read_inputs();
    work += read_ring(from, RingKind::kRegular, from == self_ ? own_share : executor_.quantum());
  });
  return work;
}

// Takes at most so many packets and markers, a batch at a time.
std::size_t Core::read_ring(CoreId from, RingKind kind, std::size_t most) {
  Ring<Packet>& ring = inbox_.ring_from(from, kind);
  const std::size_t count = std::min(ring.available(), most);
  for (std::size_t left = count; left != 0;) {
    if (const std::size_t packets = take_packets(ring, from, left); packets != 0) {
      left -= packets;
      continue;
    }
    // The marker's slot is freed before its handler can cause the next one to be sent.
    const Packet marker = ring.peek(0);
    ring.finish(1);
    --left;
    if (marker.message == Message::kAdopt) {
      queue_protocol_.adopt(marker.shard);
    } else {
      shard_protocol_.handle(marker.message, marker.shard, from, kind);
    }
  }
  return count;
}

// Takes a batch, or the packets before the next marker.
std::size_t Core::take_packets(Ring<Packet>& ring, CoreId from, std::size_t most) {
  most = std::min(most, shared_state_->config.batch);
  std::array<Packet*, kBatch> to_admit;
  std::array<Packet*, kBatch> to_run;
  std::size_t admitted = 0;
  std::size_t executed = 0;
  while (admitted + executed < most) {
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
  const std::size_t taken = admitted + executed;
  if (taken == 0) return 0;
  if (from != self_) core_context_->io->account(Work::kRingPop, taken);
  if (admitted != 0) owner_.admit_from_ring({to_admit.data(), admitted}, core_context_->io->now());
  if (executed != 0) executor_.run({to_run.data(), executed});
  ring.finish(taken);
  return taken;
}

}  // namespace flowshift
