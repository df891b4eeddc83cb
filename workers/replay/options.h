#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "workers/replay/schedule.h"

namespace flowshift {

// How the port describes a packet to a core, in PacketMill's terms.
enum class Metadata : std::uint8_t {
  kExchange,  // It fills in the engine's own descriptor.
  kOverlay,   // That descriptor lies in the buffer, and the core works on it there.
  kCopy,      // The buffer has a descriptor like DPDK's, and the core converts it.
};

struct ReplayOptions {
  std::vector<std::string> traces;
  std::uint64_t loops = 1;
  Rate rate;
  // Each may be empty, for no such output.
  std::string packets_file;
  std::string flows_file;
  // In place of `rate` and `loops`: Poisson arrivals in steps, as parse_load() reads them. The
  // traces go round until the last step ends.
  std::string load;
  std::uint64_t seed = 0;  // For those arrivals, and for `priority_share`.
  bool preload = false;
  bool fresh_flows = false;  // In each loop.
  bool pad = false;          // To the wire length.
  // Priority for the flows of at most this many packets, and for this share of all.
  std::uint32_t priority_short = 0;
  double priority_share = 0;
  Metadata metadata = Metadata::kExchange;

  bool is_paced() const { return rate.is_paced() || !load.empty(); }
};

}  // namespace flowshift
