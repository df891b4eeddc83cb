#include "workers/engine/stages/reframer.h"

#include <bit>
#include <utility>

#include "workers/nf/tcp_state.h"

namespace flowshift {

Reframer::Reframer(const ReframerConfig& config, Lookup& lookup, Outlet& outlet)
    : config_(config),
      lookup_(&lookup),
      outlet_(&outlet),
      buffer_(config.capacity),
      runs_(std::bit_ceil(config.capacity)),
      buckets_(2 * runs_.size()),
      memos_(2 * runs_.size()) {}

void Reframer::take(Batch packets, Nanos now) {
  std::array<Memo*, kBatch> memos;
  std::array<Packet*, kBatch> unknown;
  std::size_t unknowns = 0;
  bool follows_syn = false;
  for (std::size_t i = 0; i < packets.size(); ++i) {
    memos[i] = memo_for(*packets[i]);
    // A SYN may begin another connection, which the packets after it have to find.
    follows_syn = follows_syn || (tcp_flags(*packets[i]) & TcpHeader::kSyn) != 0;
    if (memos[i] == nullptr || follows_syn || !recall(*memos[i], *packets[i])) {
      unknown[unknowns++] = packets[i];
    }
  }
  if (unknowns != 0) lookup_->resolve({unknown.data(), unknowns}, now, false);

  std::array<Packet*, kBatch> urgent;
  std::size_t urgents = 0;
  for (std::size_t i = 0; i < packets.size(); ++i) {
    Packet& packet = *packets[i];
    if (packet.flow == nullptr) continue;
    if (packet.priority) {
      urgent[urgents++] = &packet;
      continue;
    }
    // Once it is kept, another core may have the frame.
    Memo memo{
        .protocol = packet.layout.protocol, .port = packet.port, .direction = packet.direction};
    if (memos[i] != nullptr) memo.tuple = tuple4_of(packet.data, packet.layout);
    memo.run = keep(packet, now);
    if (memos[i] != nullptr) *memos[i] = memo;
  }
  if (urgents != 0) outlet_->send_on({urgent.data(), urgents});
  send_ready();
}

// 0 if the flow has none.
std::uint64_t Reframer::run_of(const Flow& flow) const {
  std::uint64_t number = buckets_[bucket_of(flow)];
  while (number != 0 && run(number).flow != &flow) number = run(number).next_in_bucket;
  return number;
}

// Null for a packet whose tuple and port do not tell its flow.
Reframer::Memo* Reframer::memo_for(const Packet& packet) {
  const bool is_usual = packet.layout.is_plain &&
                        packet.layout.network_offset == sizeof(EthernetHeader) &&
                        (tcp_flags(packet) & TcpSegment::kControl) == 0;
  return is_usual ? &memos_[packet.hash & (memos_.size() - 1)] : nullptr;
}

// Gives the packet its flow. False if that takes a lookup.
bool Reframer::recall(const Memo& memo, Packet& packet) const {
  Flow* const flow = memo.run >= oldest_ ? run(memo.run).flow : nullptr;
  if (flow == nullptr || flow->phase != FlowPhase::kActive ||
      memo.protocol != packet.layout.protocol || memo.port != packet.port ||
      memo.tuple != tuple4_of(packet.data, packet.layout)) {
    return false;
  }
  attach(packet, *flow, memo.direction);
  return true;
}

// Returns the number of the run that it joined. The oldest runs make room if there is none.
std::uint64_t Reframer::keep(const Packet& packet, Nanos now) {
  while (kept_ == config_.capacity || next_ - oldest_ == runs_.size()) close(run(oldest_++));
  Flow& flow = *packet.flow;
  std::uint64_t number = run_of(flow);
  if (number == 0) {
    close_runs_like(flow);  // So that two flows on one tuple keep their order.
    number = next_++;
    run(number) = {.flow = &flow,
                   .deadline = now + config_.timeout,
                   .next_in_bucket = std::exchange(buckets_[bucket_of(flow)], number)};
  }
  Run& joined = run(number);
  buffer_.push(joined.packets, packet);
  ++kept_;
  if (joined.packets.size() == config_.burst) close(joined);
  return number;
}

std::size_t Reframer::flush(Nanos now) {
  const std::size_t before = kept_;
  while (oldest_ != next_ && run(oldest_).deadline <= now) close(run(oldest_++));
  send_ready();
  return before - kept_;
}

void Reframer::close(Run& ending) {
  if (ending.flow == nullptr) return;
  std::uint64_t* link = &buckets_[bucket_of(*ending.flow)];
  while (&run(*link) != &ending) link = &run(*link).next_in_bucket;
  *link = ending.next_in_bucket;

  if (ready_count_ + ending.packets.size() > ready_.size()) send_ready();
  kept_ -= ending.packets.size();
  while (ending.packets.size() != 0) ready_[ready_count_++] = buffer_.pop(ending.packets);
  ending.flow = nullptr;
}

void Reframer::close_runs_like(const Flow& flow) {
  for (std::uint64_t number = buckets_[bucket_of(flow)]; number != 0;) {
    Run& each = run(number);
    number = each.next_in_bucket;
    if (each.flow != &flow && each.flow->id == flow.id) close(each);
  }
}

void Reframer::send_ready() {
  const std::size_t count = std::exchange(ready_count_, 0);
  std::array<Packet*, kBatch> batch;
  for (std::size_t i = 0; i < count; ++i) batch[i] = &ready_[i];
  if (count != 0) outlet_->send_on({batch.data(), count});
}

}  // namespace flowshift
