#pragma once

#include <memory>
#include <set>

#include "workers/live/router/rib.h"

namespace flowshift {

struct BuiltPath {
  std::unique_ptr<Path> path;
  bool is_alive;  // False if it forwards, and all its links or gateways are down.
};

BuiltPath path_for(const RouteTarget& target, const KernelLinks& links,
                   const std::set<Neighbour>& dead_gateways);

}  // namespace flowshift
