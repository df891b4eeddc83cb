#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace flowshift {

enum class LinkState : std::uint8_t {
  kUp,
  kDown,       // It has no carrier or peer, or was set down.
  kGone,       // The device was deleted or unplugged.
  kResetting,  // The device asked for a reset.
};

struct LinkStatus {
  LinkState state = LinkState::kUp;
  std::string cause;  // Why it is not up, for the operator.
};

// The router that a route names.
struct NextHopStatus {
  std::string address;
  bool is_dead;  // It has left all of the latest ARP requests unanswered.
};

// telemetry.proto describes the fields.
struct PortStatus {
  std::string name;
  LinkStatus link;
  std::uint64_t link_changes = 0;
  std::size_t queues = 0;
  std::size_t mtu = 0;
  bool is_zero_copy = false;
  std::uint64_t packets_in = 0;
  std::uint64_t packets_out = 0;
  std::uint64_t bytes_out = 0;
  std::uint64_t rx_dropped = 0;
  std::uint64_t tx_dropped = 0;
  std::vector<NextHopStatus> next_hops;
};

}  // namespace flowshift
