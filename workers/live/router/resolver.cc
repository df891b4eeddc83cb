#include "workers/live/router/resolver.h"

#include <algorithm>
#include <array>

#include "workers/live/router/messages.h"

namespace flowshift {
namespace {

constexpr std::size_t kLettersAtOnce = 4 * kBatch;
// The table is swept a little at a time, in about a quarter of a second.
constexpr Nanos kSweepPeriod = kMillisecond;
constexpr std::size_t kSlotsEachPeriod = 64;

void send_to(Packet& packet, PortId port, const MacAddress& mac, TxPorts& tx_ports) {
  header_at<EthernetHeader>(packet.data).destination = mac;
  tx_ports.forward(port, std::array{&packet});
}

}  // namespace

Resolver::Resolver(std::span<const Link> links) : links_(links) {
  for (std::size_t port = 0; port < links.size(); ++port) {
    for (const Be32 address : links[port].next_hops) {
      const Neighbour neighbour{.address = address, .port = static_cast<PortId>(port)};
      if (!set_dead(neighbour, false)) next_hops_.emplace_back(neighbour);
    }
  }
}

std::vector<NextHopStatus> Resolver::next_hops(PortId port) const {
  std::vector<NextHopStatus> hops;
  for (const NextHop& hop : next_hops_) {
    if (hop.neighbour.port != port) continue;
    hops.push_back({.address = to_string(hop.neighbour.address), .is_dead = hop.is_dead});
  }
  return hops;
}

bool Resolver::set_dead(Neighbour neighbour, bool is_dead) {
  const auto hop = std::ranges::find(next_hops_, neighbour, &NextHop::neighbour);
  if (hop != next_hops_.end()) hop->is_dead = is_dead;
  return hop != next_hops_.end();
}

void Resolver::deliver(const Packet& packet, Neighbour neighbour, TxPorts& tx_ports) {
  ++posted_for(neighbour);
  if (mailbox_.post({.packet = packet, .neighbour = neighbour, .kind = Letter::Kind::kPacket})) {
    return;
  }
  --posted_for(neighbour);
  tx_ports.drop(packet, Drop::kNeighbourHoldFull);
}

// A full mailbox loses the news, as the network might have.
void Resolver::learn(Neighbour neighbour, const MacAddress& mac, bool spoke_to_us) {
  mailbox_.post({.neighbour = neighbour,
                 .mac = mac,
                 .kind = spoke_to_us ? Letter::Kind::kIntroduction : Letter::Kind::kUpdate});
}

void Resolver::serve(TxPorts& tx_ports, Nanos now) {
  const bool is_sweep_due =
      elapsed(last_sweep_.load(std::memory_order_relaxed), now) >= kSweepPeriod;
  if (!is_sweep_due && mailbox_.seems_empty()) return;
  if (is_served_.exchange(true, std::memory_order_acquire)) return;
  for (std::size_t count = 0; count < kLettersAtOnce; ++count) {
    std::optional<Letter> letter = mailbox_.take();
    if (!letter) break;
    if (letter->kind == Letter::Kind::kPacket) {
      send_or_hold(*letter, tx_ports, now);
      --posted_for(letter->neighbour);
    } else {
      confirm(*letter, tx_ports, now);
    }
  }
  sweep(tx_ports, now);
  is_served_.store(false, std::memory_order_release);
}

void Resolver::send_or_hold(Letter& letter, TxPorts& tx_ports, Nanos now) {
  const Neighbour neighbour = letter.neighbour;
  if (const auto mac = table_.use(neighbour)) {
    send_to(letter.packet, neighbour.port, *mac, tx_ports);
    if (posted_for(neighbour) == 1) tx_ports.linger(neighbour.port);
    return;
  }
  std::optional<std::size_t> slot = slot_of(neighbour);
  if (!slot) {
    slot = make_slot(neighbour, tx_ports);
    if (slot) ask(records_[*slot], tx_ports, now);
  }
  if (!slot || records_[*slot].held.size() == kHeldForEach ||
      !held_.push(records_[*slot].held, letter.packet)) {
    tx_ports.drop(letter.packet, Drop::kNeighbourHoldFull);
  }
}

void Resolver::confirm(const Letter& letter, TxPorts& tx_ports, Nanos now) {
  const Neighbour neighbour = letter.neighbour;
  std::optional<std::size_t> slot = slot_of(neighbour);
  if (!slot && letter.kind == Letter::Kind::kIntroduction) slot = make_slot(neighbour, tx_ports);
  if (!slot) return;
  Record& record = records_[*slot];
  while (record.held.size() != 0) {
    Packet packet = held_.pop(record.held);
    send_to(packet, neighbour.port, letter.mac, tx_ports);
    if (record.held.size() == 0) tx_ports.linger(neighbour.port);
  }
  record = {.neighbour = neighbour, .is_resolved = true, .due = now + kFreshFor};
  table_.publish(*slot, neighbour, letter.mac);
  set_dead(neighbour, false);
}

// A neighbour in use is asked again while its packets still go to the address that it had.
void Resolver::sweep(TxPorts& tx_ports, Nanos now) {
  const std::size_t periods =
      elapsed(last_sweep_.load(std::memory_order_relaxed), now) / kSweepPeriod;
  if (periods == 0) return;
  last_sweep_.store(now, std::memory_order_relaxed);
  expire_doubted();
  for (std::size_t left = std::min(periods * kSlotsEachPeriod, records_.size()); left != 0;
       --left) {
    const std::size_t slot = next_swept_++ % NeighbourTable::kSlots;
    Record& record = records_[slot];
    if (!record.neighbour || now < record.due) continue;
    const Neighbour neighbour = *record.neighbour;
    const bool is_silent = record.attempts == kAttempts;
    if (is_silent || (record.is_resolved && !table_.was_used(slot))) forget(slot, tx_ports);
    if (is_silent && set_dead(neighbour, true)) record.neighbour = neighbour;
    if (record.neighbour) ask(record, tx_ports, now);
  }
}

void Resolver::expire_doubted() {
  if (doubted_ports_.load(std::memory_order_relaxed) == 0) return;
  const std::uint32_t ports = doubted_ports_.exchange(0);
  for (Record& record : records_) {
    if (!record.neighbour || (ports >> record.neighbour->port & 1U) == 0) continue;
    record.attempts = 0;
    record.due = 0;
  }
}

void Resolver::ask(Record& record, TxPorts& tx_ports, Nanos now) {
  ++record.attempts;
  record.due = now + kRetryAfter;
  if (!record.neighbour || (!record.is_resolved && !requests_.allows(now))) return;
  const auto [address, port] = *record.neighbour;
  tx_ports.originate(port, arp_request(links_[port], address).bytes());
}

std::optional<std::size_t> Resolver::slot_of(Neighbour neighbour) const {
  for (const std::size_t slot : NeighbourTable::slots_for(neighbour)) {
    if (records_[slot].neighbour == neighbour) return slot;
  }
  return std::nullopt;
}

// A free slot, or else that of one who has not answered. A scan cannot displace live neighbours.
std::optional<std::size_t> Resolver::make_slot(Neighbour neighbour, TxPorts& tx_ports) {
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
  while (const std::optional<Letter> letter = mailbox_.take()) {
    if (letter->kind == Letter::Kind::kPacket) tx_ports.drop(letter->packet, Drop::kNoNeighbour);
  }
  for (std::size_t slot = 0; slot < records_.size(); ++slot) forget(slot, tx_ports);
}

}  // namespace flowshift
