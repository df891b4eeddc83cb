#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "workers/agent/replication/peer_stream.h"

namespace flowshift {

// See HostStatus.run. No host has 0.
using HostRun = std::uint64_t;

struct ClusterOptions {
  HostRun run = 0;
  std::string key;
  std::function<std::unique_ptr<PeerStream>(const std::string& address,
                                            const v1::WatchFlowsRequest&)>
      follow;
};

}  // namespace flowshift
