// What the worker tells of its ports.
#pragma once

#include <cstdint>
#include <span>

#include "flowshift/v1/telemetry.pb.h"
#include "workers/host/port_status.h"

namespace flowshift {

// With the events since the tick `before`, which is null for the first.
void describe_ports(std::span<const PortStatus> ports, const v1::Telemetry* before,
                    v1::Telemetry& telemetry);
bool are_ports_up(const v1::Telemetry& telemetry);
// The number of the latest port event, or 0.
std::uint64_t port_events_in(const v1::Telemetry& telemetry);

}  // namespace flowshift
