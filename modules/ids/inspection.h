#pragma once

#include "modules/ids/detector.h"
#include "workers/nf/context.h"

namespace flowshift::ids {

// Tries the rules on one packet, and on the stream bytes that it puts in order.
Verdict inspect(const Detector& detector, const Packet& packet, FlowState& flow, Context& context);

}  // namespace flowshift::ids
