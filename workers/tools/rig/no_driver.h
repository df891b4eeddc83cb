#pragma once

#include "workers/live/port.h"

namespace flowshift {

// For ports that their user makes, and whose buffers need no release.
class NoDriver final : public Driver {
 public:
  Opened open(const Config& /*config*/, Queues /*queues*/) override { return {}; }
  std::size_t close() override { return 0; }
  void release(CoreId /*core*/, const Packet& /*packet*/) override {}
  bool write_reta(std::span<const RetaEntry> /*entries*/) override { return false; }
};

}  // namespace flowshift
