#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "workers/base/rate_limit.h"
#include "workers/engine/handoff/hold_buffer.h"
#include "workers/live/mailbox.h"
#include "workers/live/router/control_plane.h"
#include "workers/live/router/neighbour_table.h"
#include "workers/live/tx_ports.h"

namespace flowshift {

// Asks the control plane for neighbours' Ethernet addresses, holds their packets meanwhile, and
// keeps the answers for as long as they are used.
//
// Any core may post work, and whichever core finds nobody serving does it for all; none waits.
// Held packets therefore belong to no core. A flow can move while they wait, and a dead neighbour
// delays no hand-off.
//
// A flow keeps its order because find() refuses a neighbour while any packet for it is in the
// mailbox, and because an address is published only after the packets held for it were sent.
class Resolver {
 public:
  static constexpr Nanos kFreshFor = 15 * kSecond;
  static constexpr Nanos kRetryAfter = kSecond;
  static constexpr unsigned kAttempts = 3;
  static constexpr std::size_t kHeldForEach = 128;
  static constexpr std::size_t kHeldInAll = 4096;

  explicit Resolver(ControlPlane& control_plane) : control_plane_(&control_plane) {}

  // False if a packet for the neighbour has to go by deliver().
  bool find(const Neighbour& neighbour, MacAddress& mac) {
    return posted_for(neighbour).load(std::memory_order_acquire) == 0 && table_.use(neighbour, mac);
  }
  // For a frame that cannot wait, so that the next one finds the address.
  bool find_or_ask(const Neighbour& neighbour, MacAddress& mac) {
    if (table_.use(neighbour, mac)) return true;
    control_plane_->resolve({.neighbour = neighbour, .is_refresh = false});
    return false;
  }
  // Takes a packet that lacks only its Ethernet destination, and may need fragmenting to `mtu`.
  void deliver(const Packet& packet, const Neighbour& neighbour, std::uint16_t mtu,
               TxPorts& tx_ports);

  // Any thread. The port's neighbours are asked again, or forgotten if they have no traffic.
  void recheck(PortId port) { ports_to_recheck_ |= 1U << port; }

  // Call it after posting, and every few milliseconds.
  void serve(TxPorts& tx_ports, Nanos now);
  // While no core runs: drops the packets that wait.
  void abandon(TxPorts& tx_ports);

 private:
  struct PendingPacket {
    Packet packet;
    Neighbour neighbour;
    std::uint16_t mtu;
  };

  // What only the serving core knows of a slot in the table.
  struct Record {
    std::optional<Neighbour> neighbour;
    bool is_resolved = false;
    std::uint16_t mtu = 0;  // For the packets that it holds.
    unsigned attempts = 0;
    Nanos due = 0;
    HoldBuffer::Queue held;
  };

  std::atomic<std::uint32_t>& posted_for(const Neighbour& neighbour) {
    return posted_[NeighbourTable::set_of(neighbour)];
  }

  void send_or_hold(PendingPacket& pending, TxPorts& tx_ports, Nanos now);
  void take_news(const ControlPlane::News& news, TxPorts& tx_ports, Nanos now);
  void sweep(TxPorts& tx_ports, Nanos now);
  void begin_rechecks();
  void ask(Record& record, Nanos now);

  std::optional<std::size_t> slot_of(const Neighbour& neighbour) const;
  std::optional<std::size_t> make_slot(const Neighbour& neighbour, TxPorts& tx_ports);
  void forget(std::size_t slot, TxPorts& tx_ports);

  ControlPlane* control_plane_;
  NeighbourTable table_;
  std::atomic<std::uint32_t> ports_to_recheck_{0};
  std::array<std::atomic<std::uint32_t>, NeighbourTable::kSets> posted_{};  // Packets, by set.

  alignas(kCacheLine) Mailbox<PendingPacket, 2048> mailbox_;
  std::atomic<bool> is_served_{false};
  std::atomic<Nanos> last_sweep_{0};

  // For the serving core.
  std::vector<Record> records_ = std::vector<Record>(NeighbourTable::kSlots);
  HoldBuffer held_{kHeldInAll};
  std::size_t next_swept_ = 0;
  RateLimit requests_{10'000, 256};  // So that a scan of a subnet cannot swamp the control plane.
};

}  // namespace flowshift
