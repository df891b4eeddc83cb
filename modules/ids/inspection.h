// The entry points of `ids`: inspecting a packet, with its fragments and tunnels, and ending a
// flow.
#pragma once

#include "modules/ids/matching.h"

namespace flowshift::ids {

// A packet that a rule rejects is left as it was received. The engine inlines all that a function
// calls, which here would be far too much.
[[gnu::noinline]] Verdict inspect(const Visit& visit, Packet& packet, Session& session);

// For a flow that is_idle(): shows the rules the bodies that have gathered, and trims it.
void trim_idle(const Visit& visit, Session& session);

// Shows the rules what is unfinished, and gives back all that the flow holds.
void close(const Visit& visit, Session& session);

}  // namespace flowshift::ids
