#include "workers/live/router/resolver.h"

#include <algorithm>

#include "workers/live/router/egress.h"

namespace flowshift {
namespace {

constexpr std::size_t kMostPerServe = 4 * kBatch;
// The table is swept a little at a time, in about a quarter of a second.
constexpr Nanos kSweepPeriod = kMillisecond;
constexpr std::size_t kSlotsEachPeriod = 64;

void send_to(Packet& packet, const Neighbour& neighbour, const MacAddress& mac, std::size_t mtu,
             TxPorts& tx_ports) {
  header_at<EthernetHeader>(packet.data).destination = mac;
  send_within_mtu(packet, neighbour.link.port(), mtu, tx_ports);
}

}  // namespace

void Resolver::deliver(const Packet& packet, const Neighbour& neighbour, std::uint16_t mtu,
                       TxPorts& tx_ports) {
  ++posted_for(neighbour);
  if (mailbox_.post({.packet = packet, .neighbour = neighbour, .mtu = mtu})) return;
  --posted_for(neighbour);
  tx_ports.drop(packet, Drop::kNeighbourHoldFull);
}

void Resolver::serve(TxPorts& tx_ports, Nanos now) {
  const bool is_sweep_due =
      elapsed(last_sweep_.load(std::memory_order_relaxed), now) >= kSweepPeriod;
  if (!is_sweep_due && mailbox_.seems_empty() && control_plane_->news().seems_empty()) return;
  if (is_served_.exchange(true, std::memory_order_acquire)) return;
  for (std::size_t count = 0; count < kMostPerServe; ++count) {
    const std::optional<ControlPlane::News> news = control_plane_->news().take();
    if (news) take_news(*news, tx_ports, now);
    std::optional<PendingPacket> pending = mailbox_.take();
    if (!pending && !news) break;
    if (!pending) continue;
    send_or_hold(*pending, tx_ports, now);
    --posted_for(pending->neighbour);
  }
  sweep(tx_ports, now);
  is_served_.store(false, std::memory_order_release);
}

void Resolver::send_or_hold(PendingPacket& pending, TxPorts& tx_ports, Nanos now) {
  const Neighbour& neighbour = pending.neighbour;
  if (MacAddress mac; table_.use(neighbour, mac)) {
    send_to(pending.packet, neighbour, mac, pending.mtu, tx_ports);
    if (posted_for(neighbour) == 1) tx_ports.linger(neighbour.link.port());
    return;
  }
  std::optional<std::size_t> slot = slot_of(neighbour);
  if (!slot) {
    slot = make_slot(neighbour, tx_ports);
    if (slot) ask(records_[*slot], now);
  }
  if (!slot || records_[*slot].held.size() == kHeldForEach ||
      !held_.push(records_[*slot].held, pending.packet)) {
    tx_ports.drop(pending.packet, Drop::kNeighbourHoldFull);
    return;
  }
  Record& record = records_[*slot];
  record.mtu = record.held.size() == 1 ? pending.mtu : std::min(record.mtu, pending.mtu);
}

void Resolver::take_news(const ControlPlane::News& news, TxPorts& tx_ports, Nanos now) {
  const Neighbour& neighbour = news.neighbour;
  std::optional<std::size_t> slot = slot_of(neighbour);
  if (news.kind == ControlPlane::News::Kind::kSilent) {
    // Packets that wait have their own attempts left.
    if (slot && records_[*slot].is_resolved) forget(*slot, tx_ports);
    return;
  }
  if (!slot) slot = make_slot(neighbour, tx_ports);
  if (!slot) return;
  Record& record = records_[*slot];
  while (record.held.size() != 0) {
    Packet packet = held_.pop(record.held);
    send_to(packet, neighbour, news.mac, record.mtu, tx_ports);
    if (record.held.size() == 0) tx_ports.linger(neighbour.link.port());
  }
  // News that nobody asked for must not put off the next question.
  const Nanos due = record.is_resolved && record.attempts == 0 ? record.due : now + kFreshFor;
  record = {.neighbour = neighbour, .is_resolved = true, .due = due};
  table_.publish(*slot, neighbour, news.mac);
}

// A neighbour in use is asked again while its packets still go to the address that it had.
void Resolver::sweep(TxPorts& tx_ports, Nanos now) {
  const std::size_t periods =
      elapsed(last_sweep_.load(std::memory_order_relaxed), now) / kSweepPeriod;
  if (periods == 0) return;
  last_sweep_.store(now, std::memory_order_relaxed);
  begin_rechecks();
  for (std::size_t left = std::min(periods * kSlotsEachPeriod, records_.size()); left != 0;
       --left) {
    const std::size_t slot = next_swept_++ % NeighbourTable::kSlots;
    Record& record = records_[slot];
    if (!record.neighbour || now < record.due) continue;
    const bool is_idle = record.is_resolved && record.attempts == 0 && !table_.was_used(slot);
    if (record.attempts == kAttempts || is_idle) {
      forget(slot, tx_ports);
    } else {
      ask(record, now);
    }
  }
}

void Resolver::begin_rechecks() {
  if (ports_to_recheck_.load(std::memory_order_relaxed) == 0) return;
  const std::uint32_t ports = ports_to_recheck_.exchange(0);
  for (Record& record : records_) {
    if (!record.neighbour || (ports >> record.neighbour->link.port() & 1U) == 0) continue;
    record.attempts = 0;
    record.due = 0;
  }
}

void Resolver::ask(Record& record, Nanos now) {
  ++record.attempts;
  record.due = now + kRetryAfter;
  if (record.neighbour && (record.is_resolved || requests_.allows(now)))
    control_plane_->resolve({.neighbour = *record.neighbour, .is_refresh = record.is_resolved});
}

std::optional<std::size_t> Resolver::slot_of(const Neighbour& neighbour) const {
  for (const std::size_t slot : NeighbourTable::slots_for(neighbour)) {
    if (records_[slot].neighbour == neighbour) return slot;
  }
  return std::nullopt;
}

// A free slot, or else that of a neighbour that has not answered. A scan cannot displace live
// neighbours.
std::optional<std::size_t> Resolver::make_slot(const Neighbour& neighbour, TxPorts& tx_ports) {
  const std::size_t slot = std::ranges::min(
      NeighbourTable::slots_for(neighbour), {},
      [&](auto each) { return std::pair(records_[each].is_resolved, records_[each].due); });
  if (records_[slot].is_resolved) return std::nullopt;
  forget(slot, tx_ports);
  records_[slot].neighbour = neighbour;
  return slot;
}

void Resolver::forget(std::size_t slot, TxPorts& tx_ports) {
  Record& record = records_[slot];
  while (record.held.size() != 0) tx_ports.drop(held_.pop(record.held), Drop::kNoNeighbour);
  table_.withdraw(slot);
  record = {};
}

void Resolver::abandon(TxPorts& tx_ports) {
  while (const std::optional<PendingPacket> pending = mailbox_.take()) {
    tx_ports.drop(pending->packet, Drop::kNoNeighbour);
    --posted_for(pending->neighbour);
  }
  for (std::size_t slot = 0; slot < records_.size(); ++slot) {
    if (records_[slot].held.size() != 0) forget(slot, tx_ports);
  }
}

}  // namespace flowshift
