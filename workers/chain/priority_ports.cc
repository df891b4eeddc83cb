#include "workers/chain/priority_ports.h"

#include <pcap/bpf.h>

#include <algorithm>
#include <array>
#include <bit>

#include "workers/nf/filter_program.h"

namespace flowshift {
namespace {

// Clients choose their ports at random, so a longer list would catch much regular traffic too.
constexpr std::size_t kMostPorts = PriorityPorts::kPorts / 16;

constexpr std::uint32_t kIp = sizeof(EthernetHeader);

struct Probe {
  EthernetHeader ethernet{.type = Be16{ether_type::kIpv4}};
  Ipv4Header ip{.version_and_length = 0x45};
  Ports ports;
};
static_assert(sizeof(Probe) == kIp + sizeof(Ipv4Header) + sizeof(Ports));

bool reads_only_protocols_and_ports(const bpf_insn& instruction) {
  constexpr std::array<std::uint32_t, 6> kFields{offsetof(EthernetHeader, type),
                                                 kIp + offsetof(Ipv4Header, fragment),
                                                 kIp + offsetof(Ipv4Header, protocol),
                                                 kIp + offsetof(Ipv6Header, next_header),
                                                 kIp + sizeof(Ipv6Header),
                                                 kIp + sizeof(Ipv6Header) + sizeof(Be16)};
  if (BPF_CLASS(instruction.code) != BPF_LD) return true;
  if (BPF_SIZE(instruction.code) == BPF_W) return false;
  if (BPF_MODE(instruction.code) == BPF_IND) return instruction.k - kIp < sizeof(Ports);
  return std::ranges::count(kFields, instruction.k) != 0;
}

// Such as `icmp or port 53`, whose packets no list of ports could steer.
bool matches_without_a_port(const FilterProgram& filter) {
  std::array<std::uint8_t, kIp + sizeof(Ipv6Header) + sizeof(Ports)> frame{};
  frame[kIp] = 0x45;
  for (const auto& [type, offset] : {std::pair(ether_type::kIpv4, offsetof(Ipv4Header, protocol)),
                                     {ether_type::kIpv6, offsetof(Ipv6Header, next_header)}}) {
    header_at<EthernetHeader>(frame.data()).type = Be16{type};
    for (unsigned protocol = 0; protocol <= 0xff; ++protocol) {
      frame[kIp + offset] = protocol;
      if (filter.matches(frame, frame.size())) return true;
    }
  }
  return false;
}

}  // namespace

// It tries the filter on every port, which is simpler than following the program's branches.
std::optional<PriorityPorts> PriorityPorts::of(const Config& config) try {
  if (!config.serves_priority_first()) return std::nullopt;
  const FilterProgram filter(config.priority_match, {});
  if (!std::ranges::all_of(filter.instructions(), reads_only_protocols_and_ports) ||
      matches_without_a_port(filter)) {
    return std::nullopt;
  }

  const auto matches = [&](std::uint8_t protocol, Ports ports) {
    Probe probe{.ports = ports};
    probe.ip.protocol = protocol;
    return filter.matches(std::bit_cast<std::array<std::uint8_t, sizeof(Probe)>>(probe),
                          sizeof(Probe));
  };
  PriorityPorts found;
  for (std::size_t number = 1; number < kPorts; ++number) {
    const Be16 port{static_cast<std::uint16_t>(number)};
    for (const std::uint8_t each : {protocol::kTcp, protocol::kUdp}) {
      if (matches(each, {.source = port}) || matches(each, {.destination = port}))
        found.ports_.set(number);
    }
  }
  const bool is_useful = found.ports_.any() && found.ports_.count() <= kMostPorts;
  return is_useful ? std::optional(found) : std::nullopt;
} catch (const ConfigError&) {
  // The engine reports a wrong filter, with its place.
  return std::nullopt;
}

}  // namespace flowshift
