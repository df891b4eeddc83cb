#include "modules/monitor/ipfix_encoder.h"

#include <type_traits>

namespace flowshift::monitor {
namespace {

Be16 be16(std::size_t value) { return Be16{static_cast<std::uint16_t>(value)}; }

bool is_tagged(const FlowRecord& record) { return record.space.outer_vlan != 0; }

template <typename Visitor>
void for_each_field(const FlowRecord& record, std::size_t way, Visitor field) {
  using enum IpfixElement;
  const Period& period = record.period;
  const Be16 icmp = be16(256U * period.icmp[way].type + period.icmp[way].code);
  std::visit(
      [&]<typename Address>(const Tuple<Address>& key) {
        constexpr bool kIsIpv4 = std::is_same_v<Address, Be32>;
        const Tuple<Address> tuple = way == 0 ? key : key.reversed();
        field(kIsIpv4 ? kSourceIpv4Address : kSourceIpv6Address, tuple.source);
        field(kIsIpv4 ? kDestinationIpv4Address : kDestinationIpv6Address, tuple.destination);
        field(kSourceTransportPort, tuple.ports.source);
        // NetFlow's custom, which some collectors go by.
        field(kDestinationTransportPort, record.is_icmp() ? icmp : tuple.ports.destination);
        if (record.is_icmp()) field(kIsIpv4 ? kIcmpTypeCodeIpv4 : kIcmpTypeCodeIpv6, icmp);
      },
      record.tuple);
  if (is_tagged(record)) {
    field(kVlanId, be16(record.space.outer_vlan));
    field(kDot1qCustomerVlanId, be16(record.space.inner_vlan));
  }
  field(kProtocolIdentifier, record.protocol);
  field(kFlowEndReason, record.reason);
  field(kFlowStartMilliseconds, Be64{period.first / kMillisecond});
  field(kFlowEndMilliseconds, Be64{period.last / kMillisecond});
  field(kPacketDeltaCount, Be64{period.traffic[way].packets});
  field(kOctetDeltaCount, Be64{period.traffic[way].ip_bytes});
  field(kLayer2OctetDeltaCount, Be64{period.traffic[way].bytes});
  field(kTcpControlBits, Be16{period.tcp_flags[way]});
}

}  // namespace

void IpfixEncoder::encode(const Record& record, Sink& sink) {
  const std::size_t shape =
      record.tuple.index() + (record.is_icmp() ? 2 : 0) + (is_tagged(record) ? 4 : 0);
  for (const std::size_t way : {0, 1}) {
    if (record.period.traffic[way].packets == 0) continue;
    writer_.add(shape, [&](auto field) { for_each_field(record, way, field); });
  }
  writer_.flush_if_full(sink);
}

}  // namespace flowshift::monitor
