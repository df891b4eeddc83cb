#pragma once

#include "modules/ids/matching.h"

namespace flowshift::ids {

// Tries the rules on one packet or fragment, and on the stream bytes that it puts in order.
Verdict inspect_packet(Matching& matching, const Packet& packet, bool has_own_payload);

}  // namespace flowshift::ids
