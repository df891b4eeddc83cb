#include "modules/monitor/exporter.h"

#include <algorithm>
#include <limits>

#include "modules/monitor/ipfix_encoder.h"
#include "modules/monitor/json_encoder.h"

namespace flowshift::monitor {
namespace {

constexpr Nanos kActiveTimeout = kMinute;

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
  const bool is_file = Destination::from(destination, setup.config()).is_file();
  const Nanos interval = arguments.duration_or(
      "template_interval", IpfixWriter::default_template_interval(is_file), 0, kMaxFlowTimeout);
  return setup.log(destination, IpfixEncoder(domain, interval));
}

// Without the padding of a short frame.
std::uint32_t ip_length(const Packet& packet) {
  const std::size_t framed = std::max(packet.wire_length, packet.length);
  return std::min(framed, end_of_datagram(packet.data, packet.layout, framed)) -
         packet.layout.network_offset;
}

// Nothing if it is not ICMP, or does not show its header.
std::optional<IcmpKind> icmp_kind(const Packet& packet) {
  const Layout& layout = packet.layout;
  if ((layout.protocol != protocol::kIcmp && layout.protocol != protocol::kIcmpv6) ||
      layout.fragment == Fragment::kLater ||
      layout.transport_offset + sizeof(IcmpKind) > packet.length) {
    return std::nullopt;
  }
  return header_at<IcmpKind>(packet.data + layout.transport_offset);
}

void add_to(Period& period, const Packet& packet, Direction direction, Nanos now) {
  // A trace's clock may step back.
  period.first = period.is_empty() ? now : std::min(period.first, now);
  period.last = std::max(period.last, now);
  const auto way = static_cast<std::size_t>(direction);
  period.tcp_flags[way] |= tcp_flags(packet);
  period.icmp[way] = icmp_kind(packet).value_or(period.icmp[way]);
  Period::Traffic& traffic = period.traffic[way];
  ++traffic.packets;
  traffic.bytes += packet.wire_length;
  traffic.ip_bytes += ip_length(packet);
}

EndReason reason_for(Ending ending) {
  if (ending == Ending::kIdle) return EndReason::kIdle;
  if (ending == Ending::kReplaced) return EndReason::kClosed;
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
      active_timeout_(setup.arguments().duration_or("active_timeout", kActiveTimeout, kMillisecond,
                                                    kMaxFlowTimeout)) {}

void Exporter::add(const Packet& packet, FlowState& flow, Context context) const {
  if (packet.layout.is_related) {
    write_error(packet, context);
    return;
  }
  Period& period = flow.period;
  const Nanos now = context.time_of(packet);
  // A fragment without flags must not take back a reset.
  if (const std::uint8_t flags = tcp_flags(packet); flags != 0)
    flow.tcp.observe(flags, packet.direction);
  const auto way = static_cast<std::size_t>(packet.direction);
  const bool is_other_kind = period.traffic[way].packets != 0 &&
                             icmp_kind(packet).value_or(period.icmp[way]) != period.icmp[way];
  if (is_other_kind || elapsed(period.first, now) >= active_timeout_) {
    end_period(period, *packet.flow, EndReason::kActive, context);
  }
  add_to(period, packet, packet.direction, now);
}

// An error has another sender and protocol than the flow that it is about. The flow's own ends are
// named as in its records, so that the monitor's place in the chain does not matter.
void Exporter::write_error(const Packet& packet, Context& context) const {
  const Flow& entry = *packet.flow;
  FlowRecord record{
      .protocol = packet.layout.protocol, .reason = EndReason::kClosed, .space = entry.space};
  add_to(record.period, packet, Direction::kForward, context.time_of(packet));
  const std::optional<Quote> quote = quote_of(packet.frame(), packet.layout);
  entry.visit_key([&]<typename Address>(Tuple<Address> ends) {
    using Header = IpHeaderFor<Address>;
    if (packet.direction == Direction::kReply) ends = ends.reversed();
    const Address sender = header_at<Header>(packet.data + packet.layout.network_offset).source;
    const bool is_from_end = quote && sender == header_at<Header>(quote->bytes.data()).destination;
    record.tuple = Tuple<Address>{.source = is_from_end ? ends.source : sender,
                                  .destination = ends.destination};
  });
  context.write(log_, record);
}

void Exporter::close(FlowState& flow, Closing& closing) const {
  const EndReason reason = flow.tcp.has_ended() ? EndReason::kClosed : reason_for(closing.ending());
  end_period(flow.period, closing.flow(), reason, closing);
}

void Exporter::end_period(Period& period, const Flow& entry, EndReason reason,
                          Context& context) const {
  if (period.is_empty()) return;
  entry.visit_key([&](const auto& tuple) {
    context.write(log_, {.period = period,
                         .tuple = tuple,
                         .protocol = entry.protocol,
                         .reason = reason,
                         .space = entry.space});
  });
  period = {};
}

}  // namespace flowshift::monitor
