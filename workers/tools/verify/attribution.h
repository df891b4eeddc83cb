// Works out which flow of IN each packet of OUT belongs to, without knowing the NAT's table.
#pragma once

#include <vector>

#include "workers/tools/verify/packet.h"

namespace flowshift::verify {

struct Origin {
  FlowId flow = kNoFlow;
  bool guessed = false;  // Another flow would have fitted as well.
};

// One origin for each packet of `out`. A packet that nothing explains stays in its own flow.
std::vector<Origin> attribute(const FlowTable& flows, const Packets& in, const Packets& out);

}  // namespace flowshift::verify
