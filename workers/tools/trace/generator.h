#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "workers/base/random.h"
#include "workers/tools/trace/frame_builder.h"
#include "workers/tools/trace/zipf.h"
#include "workers/trace/load_profile.h"
#include "workers/trace/record.h"

namespace flowshift {

struct GeneratorOptions {
  std::optional<std::uint64_t> packets;  // Default: one pass over `load`; without that, 100,000.
  std::uint64_t flows = 1000;
  double zipf = 1.0;       // 0 is uniform.
  bool pure_zipf = false;  // No flow is sure of a packet, which would soften the skew.
  std::size_t frame_bytes = 64;
  std::uint64_t seed = 0;
  std::vector<LoadStep> load;  // Default: 1 Mpps.
};

// Makes TCP and UDP packets from inside 10.0.0.0/8 to outside it. The same options give the same
// bytes on every platform.
//
// Without `pure_zipf`, if there are enough packets, each flow gets one at a random place in the
// trace. All the others follow Zipf's law.
class Generator {
 public:
  // Throws std::invalid_argument, naming the command-line option at fault.
  explicit Generator(const GeneratorOptions& options);

  // The next packet, valid until the next call.
  std::optional<Record> next();

  // How many flows have had a packet so far.
  std::uint64_t flows_seen() const { return flows_seen_; }

 private:
  std::uint32_t draw_flow();
  SyntheticFlow flow_at(std::uint32_t rank) const;

  Random random_;
  std::uint64_t flow_seed_;
  Arrivals arrivals_;
  std::uint64_t packets_left_;
  FrameBuilder builder_;
  Zipf zipf_;
  std::vector<std::uint64_t> packets_sent_;  // By rank.
  std::vector<std::uint32_t> owed_;          // Ranks that still wait for their one sure packet.
  std::uint64_t flows_seen_ = 0;
};

}  // namespace flowshift
