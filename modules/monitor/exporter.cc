#include "modules/monitor/exporter.h"

#include <algorithm>
#include <limits>

#include "modules/monitor/ipfix_encoder.h"
#include "modules/monitor/json_encoder.h"

namespace flowshift::monitor {
namespace {

constexpr Nanos kActiveTimeout = kMinute;
constexpr Nanos kTemplateInterval = 30 * kSecond;

Nanos duration_or(const Argument& arguments, std::string_view key, Nanos least, Nanos fallback) {
  const auto given = arguments.optional(key);
  return given ? given->duration(least, kMaxFlowTimeout) : fallback;
}

void refuse_any(const Argument& arguments, std::initializer_list<std::string_view> keys,
                const char* cause) {
  for (const std::string_view key : keys) {
    if (const auto given = arguments.optional(key)) given->refuse(cause);
  }
}

Log<FlowRecord> open_log(Setup& setup, const Argument& destination) {
  const Argument& arguments = setup.arguments();
  const auto format = arguments.optional("format");
  if (!format || format->choice({"json", "ipfix"}) == 0) {
    refuse_any(arguments, {"observation_domain", "template_interval"},
               "has no effect without 'format: ipfix'");
    return setup.log(destination, JsonEncoder(setup.name()));
  }
  const auto given = arguments.optional("observation_domain");
  const auto domain = static_cast<std::uint32_t>(
      given ? given->integer(0, std::numeric_limits<std::uint32_t>::max()) : 1);
  // A file may be rotated between any two messages, so each has the templates that it needs.
  const bool is_file = Destination::from(destination, setup.config()).is_file();
  const Nanos interval =
      duration_or(arguments, "template_interval", 0, is_file ? 0 : kTemplateInterval);
  return setup.log(destination, IpfixEncoder(domain, interval));
}

// Without the padding of a short frame. Segmentation offload leaves the header's length at zero.
std::uint32_t ip_length(const Packet& packet) {
  const std::uint8_t* ip = packet.data + packet.layout.network_offset;
  const bool is_ipv4 = packet.layout.network == Network::kIpv4;
  const Be16 declared =
      is_ipv4 ? header_at<Ipv4Header>(ip).total_length : header_at<Ipv6Header>(ip).payload_length;
  const std::uint32_t framed =
      std::max(packet.wire_length, packet.length) - packet.layout.network_offset;
  if (declared == Be16{0}) return framed;
  return std::min<std::uint32_t>(framed, declared.value() + (is_ipv4 ? 0 : sizeof(Ipv6Header)));
}

EndReason reason_for(Ending ending) {
  if (ending == Ending::kIdle) return EndReason::kIdle;
  return ending == Ending::kEvicted ? EndReason::kEvicted : EndReason::kShutdown;
}

}  // namespace

std::optional<Exporter> Exporter::from(Setup& setup) {
  if (const auto destination = setup.arguments().optional("export")) {
    return Exporter(setup, *destination);
  }
  refuse_any(setup.arguments(),
             {"format", "active_timeout", "observation_domain", "template_interval"},
             "has no effect without 'export'");
  return std::nullopt;
}

Exporter::Exporter(Setup& setup, const Argument& destination)
    : log_(open_log(setup, destination)),
      active_timeout_(
          duration_or(setup.arguments(), "active_timeout", kMillisecond, kActiveTimeout)) {}

void Exporter::add(const Packet& packet, FlowState& flow, Context context) const {
  Period& period = flow.period;
  const Nanos now = context.time_of(packet);
  const std::uint8_t flags = tcp_flags(packet);
  // A packet without flags, such as an ICMP error, must not take back a reset.
  if (flags != 0 && flow.tcp.observe(flags, packet.direction)) {
    end_period(period, *packet.flow, EndReason::kClosed, context);
  } else if (elapsed(period.first, now) >= active_timeout_) {
    end_period(period, *packet.flow, EndReason::kActive, context);
  }

  // A trace's clock may step back.
  period.first = period.is_empty() ? now : std::min(period.first, now);
  period.last = std::max(period.last, now);
  const auto way = static_cast<std::size_t>(packet.direction);
  period.tcp_flags[way] |= flags;
  Period::Traffic& traffic = period.traffic[way];
  ++traffic.packets;
  traffic.bytes += packet.wire_length;
  traffic.ip_bytes += ip_length(packet);
}

void Exporter::close(FlowState& flow, Closing& closing) const {
  const EndReason reason = flow.tcp.has_ended() ? EndReason::kClosed : reason_for(closing.ending());
  end_period(flow.period, closing.flow(), reason, closing);
}

void Exporter::end_period(Period& period, const Flow& entry, EndReason reason,
                          Context& context) const {
  if (period.is_empty()) return;
  entry.visit_key([&](const auto& tuple) {
    context.write(log_,
                  {.period = period, .tuple = tuple, .protocol = entry.protocol, .reason = reason});
  });
  period = {};
}

}  // namespace flowshift::monitor
