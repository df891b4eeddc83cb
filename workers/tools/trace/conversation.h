#pragma once

#include <cstdint>

#include "workers/base/random.h"
#include "workers/tools/trace/frame_builder.h"
#include "workers/tools/trace/size_mix.h"
#include "workers/tools/trace/traffic_model.h"

namespace flowshift {

// A SYN, a FIN, a reset or the answer to one.
constexpr std::uint32_t kControlFrameBytes = FrameBuilder::kMinBytes;

// The packets of one flow, in both directions. The client is inside, and speaks first.
class Conversation {
 public:
  // How many of a flow's packets open or close it.
  static std::uint64_t control_packets(FlowKind kind, std::uint64_t packets);

  // Flows of one seed differ if their numbers do.
  Conversation(FlowKind kind, std::uint64_t packets, std::uint64_t seed, std::uint32_t number);

  std::uint64_t packets_left() const { return packets_ - sent_; }

  Segment next(const SizeMix& sizes, Random& random);

 private:
  struct End {
    std::uint32_t sequence;
    std::uint32_t unacknowledged = 0;  // How much of its sequence space the other end owes for.
    std::uint16_t ip_id;
  };

  bool client_sends(std::uint32_t frame_bytes) const;
  Segment send(bool from_client, std::uint8_t flags, std::uint32_t frame_bytes);

  Tuple4 tuple_;
  FlowKind kind_;
  bool is_upload_;
  End client_;
  End server_;
  std::uint64_t packets_;
  std::uint64_t sent_ = 0;
};

}  // namespace flowshift
