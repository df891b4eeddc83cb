// The parts of a packet's headers that rules ask about. Each is absent if the packet lacks it.
#pragma once

#include <cstdint>
#include <optional>

#include "modules/ids/rules/rule.h"
#include "modules/ids/text.h"
#include "workers/nf/packet.h"

namespace flowshift::ids {

inline Transport transport_of(std::uint8_t number) {
  if (number == protocol::kTcp) return Transport::kTcp;
  if (number == protocol::kUdp) return Transport::kUdp;
  const bool is_icmp = number == protocol::kIcmp || number == protocol::kIcmpv6;
  return is_icmp ? Transport::kIcmp : Transport::kAny;
}

std::optional<Text> header_of(const Packet& packet, BufferId header);
std::optional<std::uint32_t> field_of(const Packet& packet, Field field);

}  // namespace flowshift::ids
