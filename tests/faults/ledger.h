// The fault search's own record of every flow. It trusts nothing that the engine says: packets
// carry their flow and serial number, and are checked against it inside the chain and on the wire.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "workers/nf/flow.h"

namespace flowshift::faults {

class Violation : public std::logic_error {
 public:
  using std::logic_error::logic_error;
};

inline void require(bool holds, const char* violation) {
  if (!holds) throw Violation(violation);
}

// The last bytes of every frame.
struct Stamp {
  std::uint32_t flow;
  std::uint32_t direction : 1;
  std::uint32_t number : 31;  // Among the packets that this end has sent, from 1.
  std::uint64_t serial;       // Over all packets, from 1.

  static Stamp of(std::span<const std::uint8_t> frame) {
    Stamp stamp{};
    std::memcpy(&stamp, frame.last(sizeof(Stamp)).data(), sizeof(Stamp));
    return stamp;
  }
};

struct Ledger {
  struct FlowRecord {
    const Flow* running = nullptr;
    const Flow* entry = nullptr;                             // The newest, while it is open.
    std::array<std::array<std::uint64_t, 2>, 2> last_run{};  // By sender, and its role.
    std::array<std::uint64_t, 2> last_sent{};
    std::array<std::uint32_t, 2> offered{};
    std::uint32_t openings = 0;  // By a `heir`, in all workers.
  };

  // Off for a NIC that breaks the protocol's assumptions. Everything else must still hold.
  bool checks_order = true;
  bool expects_drops = true;
  std::vector<FlowRecord> flows;
  std::vector<bool> was_sent;       // By serial.
  std::vector<std::uint64_t> runs;  // Of each entry, by the serial of its first packet.
  std::uint64_t offered = 0;
  std::uint64_t sent = 0;
  std::uint64_t expired = 0;
  std::uint64_t counted = 0;  // By a `cached_witness`, in the states of its flows.
  std::uint64_t digest = 0;   // Of the order on the wire.
};

// Where the `witness` function, which sits in every scenario's chain, finds the ledger.
inline Ledger* current_ledger = nullptr;

}  // namespace flowshift::faults
