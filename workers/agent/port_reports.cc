#include "workers/agent/port_reports.h"

#include <fmt/core.h>

#include <algorithm>

#include "workers/base/text.h"

namespace flowshift {
namespace {

static_assert(static_cast<int>(LinkState::kResetting) == v1::PortStatus::STATE_RESETTING);

bool is_up(const v1::PortStatus& port) { return port.state() == v1::PortStatus::STATE_UP; }

void add_event(const char* name, const std::string& message, v1::Telemetry& telemetry) {
  constexpr int kMostEvents = 16;
  const std::uint64_t number = port_events_in(telemetry) + 1;
  if (telemetry.port_events_size() == kMostEvents)
    telemetry.mutable_port_events()->DeleteSubrange(0, 1);
  v1::PortEvent& event = *telemetry.add_port_events();
  event.set_number(number);
  event.set_name(name);
  event.set_message(message);
}

void add_events(const v1::PortStatus& before, const v1::PortStatus& now, v1::Telemetry& telemetry) {
  const std::string port = "port " + now.name();
  if (now.state_changes() != before.state_changes() || now.cause() != before.cause()) {
    if (!is_up(now)) {
      add_event("port_down", fmt::format("{} is down: {}", port, now.cause()), telemetry);
    } else if (is_up(before)) {
      add_event("port_down", port + " was down for a moment", telemetry);
    }
    if (is_up(now)) add_event("port_up", port + " is up", telemetry);
  }
  for (const v1::PortStatus::NextHop& hop : now.next_hops()) {
    const bool was_dead = std::ranges::any_of(before.next_hops(), [&](const auto& earlier) {
      return earlier.is_dead() && earlier.address() == hop.address();
    });
    if (hop.is_dead() == was_dead) continue;
    const char* silence =
        hop.address().find(':') == std::string::npos ? "does not answer ARP" : "does not answer";
    add_event(was_dead ? "next_hop_up" : "next_hop_down",
              fmt::format("{}: the next hop {} {}", port, hop.address(),
                          was_dead ? "answers again" : silence),
              telemetry);
  }
}

}  // namespace

void describe_ports(std::span<const PortStatus> ports, const v1::Telemetry* before,
                    v1::Telemetry& telemetry) {
  if (before != nullptr) *telemetry.mutable_port_events() = before->port_events();
  for (const PortStatus& port : ports) {
    v1::PortStatus& message = *telemetry.add_ports();
    message.set_name(valid_utf8(port.name));
    message.set_state(static_cast<v1::PortStatus::State>(port.link.state));
    message.set_cause(valid_utf8(port.link.cause));
    message.set_state_changes(port.link_changes);
    message.set_receive_queues(port.queues);
    message.set_mtu(port.mtu);
    message.set_is_zero_copy(port.is_zero_copy);
    message.set_packets_in(port.packets_in);
    message.set_packets_out(port.packets_out);
    message.set_bytes_out(port.bytes_out);
    message.set_rx_dropped(port.rx_dropped);
    message.set_tx_dropped(port.tx_dropped);
    for (const auto& [address, is_dead] : port.next_hops) {
      v1::PortStatus::NextHop& hop = *message.add_next_hops();
      hop.set_address(address);
      hop.set_is_dead(is_dead);
    }
    add_events(before != nullptr ? before->ports(telemetry.ports_size() - 1)
                                 : v1::PortStatus::default_instance(),
               message, telemetry);
  }
}

bool are_ports_up(const v1::Telemetry& telemetry) {
  return std::ranges::all_of(telemetry.ports(), is_up);
}

std::uint64_t port_events_in(const v1::Telemetry& telemetry) {
  return telemetry.port_events().empty() ? 0 : telemetry.port_events().rbegin()->number();
}

}  // namespace flowshift
