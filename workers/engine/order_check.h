#pragma once

#include "workers/engine/shared_state.h"

namespace flowshift {

// Counts the packets that a later one of their flow has overtaken.
class OrderCheck {
 public:
  explicit OrderCheck(CoreContext& core) : io_(core.io), stats_(&core.stats) {}

  // `latest` is the flow's last sequence number in the packet's direction.
  void check(const Packet& packet, std::uint64_t& latest) const {
    if (packet.sequence < latest && was_overtaken(packet.sequence, latest)) [[unlikely]] {
      count(packet);
    } else {
      latest = packet.sequence;
    }
  }

 private:
  [[gnu::noinline, gnu::cold]] void count(const Packet& packet) const {
    (io_->came_out_of_order(packet) ? stats_->input_reordered : stats_->reordered).add();
  }

  Io* io_;
  CoreStats* stats_;
};

}  // namespace flowshift
