#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <span>
#include <vector>

#include "workers/engine/handoff/hold_buffer.h"
#include "workers/live/mailbox.h"
#include "workers/live/router/link.h"
#include "workers/live/router/neighbour_table.h"
#include "workers/live/router/rate_limit.h"
#include "workers/live/tx_ports.h"

namespace flowshift {

// Finds neighbours' Ethernet addresses with ARP, and holds their packets meanwhile.
//
// Any core may post work, and whichever core finds nobody serving does it for all; none waits.
// Held packets therefore belong to no core. A flow can move while they wait, and a dead neighbour
// delays no hand-off.
//
// A flow keeps its order because find() refuses a neighbour while any packet for it is in the
// mailbox, and because an address is published only after the packets held for it were sent.
class Resolver {
 public:
  static constexpr Nanos kFreshFor = 30 * kSecond;
  static constexpr Nanos kRetryAfter = kSecond;  // RFC 1122, section 2.3.2.1.
  static constexpr unsigned kAttempts = 3;
  static constexpr std::size_t kHeldForEach = 128;
  static constexpr std::size_t kHeldInAll = 4096;

  explicit Resolver(std::span<const Link> links);

  // Nothing if a packet for the neighbour has to go by deliver().
  std::optional<MacAddress> find(Neighbour neighbour) {
    if (posted_for(neighbour).load(std::memory_order_acquire) != 0) return std::nullopt;
    return table_.use(neighbour);
  }
  // Takes a packet that lacks only its Ethernet destination.
  void deliver(const Packet& packet, Neighbour neighbour, TxPorts& tx_ports);
  // ARP gave this address. A stranger is remembered only if it spoke to the worker (RFC 826).
  void learn(Neighbour neighbour, const MacAddress& mac, bool spoke_to_us);

  // Any thread. The port's neighbours are asked again, or forgotten if they have no traffic.
  void doubt(PortId port) { doubted_ports_ |= 1U << port; }
  std::vector<NextHopStatus> next_hops(PortId port) const;

  // Call it after posting, and every few milliseconds.
  void serve(TxPorts& tx_ports, Nanos now);
  // Once the cores have halted.
  void abandon(TxPorts& tx_ports);

 private:
  struct Letter {
    enum class Kind : std::uint8_t { kPacket, kUpdate, kIntroduction };

    Packet packet;
    Neighbour neighbour;
    MacAddress mac;
    Kind kind;
  };

  // What only the serving core knows of a slot in the table.
  struct Record {
    std::optional<Neighbour> neighbour;
    bool is_resolved = false;
    unsigned attempts = 0;
    Nanos due = 0;
    HoldBuffer::Queue held;
  };

  // A neighbour that a route names. A dead one is asked until it answers, even without traffic.
  struct NextHop {
    explicit NextHop(Neighbour named) : neighbour(named) {}

    Neighbour neighbour;
    std::atomic<bool> is_dead{false};
  };

  std::atomic<std::uint32_t>& posted_for(Neighbour neighbour) {
    return posted_[NeighbourTable::set_of(neighbour)];
  }

  void send_or_hold(Letter& letter, TxPorts& tx_ports, Nanos now);
  void confirm(const Letter& letter, TxPorts& tx_ports, Nanos now);
  void sweep(TxPorts& tx_ports, Nanos now);
  void expire_doubted();
  // False if it is no next hop.
  bool set_dead(Neighbour neighbour, bool is_dead);
  void ask(Record& record, TxPorts& tx_ports, Nanos now);

  std::optional<std::size_t> slot_of(Neighbour neighbour) const;
  std::optional<std::size_t> make_slot(Neighbour neighbour, TxPorts& tx_ports);
  void forget(std::size_t slot, TxPorts& tx_ports);

  std::span<const Link> links_;
  NeighbourTable table_;
  std::deque<NextHop> next_hops_;
  std::atomic<std::uint32_t> doubted_ports_{0};
  std::array<std::atomic<std::uint32_t>, NeighbourTable::kSets> posted_{};  // Packets, by set.

  alignas(kCacheLine) Mailbox<Letter, 2048> mailbox_;
  std::atomic<bool> is_served_{false};
  std::atomic<Nanos> last_sweep_{0};

  // For the serving core.
  std::vector<Record> records_ = std::vector<Record>(NeighbourTable::kSlots);
  HoldBuffer held_{kHeldInAll};
  std::size_t next_swept_ = 0;
  RateLimit requests_{1000, 256};  // So that a scan of a subnet is no broadcast storm.
};

}  // namespace flowshift
