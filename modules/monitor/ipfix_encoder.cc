#include "modules/monitor/ipfix_encoder.h"

#include <ctime>
#include <type_traits>
#include <utility>

namespace flowshift::monitor {
namespace {

constexpr std::uint16_t kIpfixVersion = 10;
constexpr std::uint16_t kTemplateSet = 2;
constexpr std::uint16_t kFirstTemplate = 256;
constexpr std::size_t kMessageHeader = 16;
constexpr std::size_t kSetHeader = 4;
// A datagram of this size fits the smallest MTU of IPv6.
constexpr std::size_t kMaxMessage = 1232;
// More than the longest template and both directions' records, each kind in a set of its own.
constexpr std::size_t kRoomForRecord = 288;

// From IANA's registry of information elements.
enum class Element : std::uint16_t {
  kOctetDeltaCount = 1,
  kPacketDeltaCount = 2,
  kProtocolIdentifier = 4,
  kTcpControlBits = 6,
  kSourceTransportPort = 7,
  kSourceIpv4Address = 8,
  kDestinationTransportPort = 11,
  kDestinationIpv4Address = 12,
  kSourceIpv6Address = 27,
  kDestinationIpv6Address = 28,
  kIcmpTypeCodeIpv4 = 32,
  kVlanId = 58,
  kFlowEndReason = 136,
  kIcmpTypeCodeIpv6 = 139,
  kFlowStartMilliseconds = 152,
  kFlowEndMilliseconds = 153,
  kDot1qCustomerVlanId = 245,
  kLayer2OctetDeltaCount = 352,
};

// Each value is a byte, or in network order already.
template <typename... Values>
void append(std::string& bytes, const Values&... values) {
  static_assert(((alignof(Values) == 1) && ...));
  (bytes.append(reinterpret_cast<const char*>(&values), sizeof(values)), ...);
}

Be16 be16(std::size_t value) { return Be16{static_cast<std::uint16_t>(value)}; }

bool is_tagged(const FlowRecord& record) { return record.space.outer_vlan != 0; }

// Calls field(element, value) for each. Templates and records both come from here, so they cannot
// disagree.
template <typename Visitor>
void for_each_field(const FlowRecord& record, std::size_t way, Visitor field) {
  using enum Element;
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

std::string template_of(const FlowRecord& record, std::uint16_t id) {
  std::string specifiers;
  std::size_t count = 0;
  for_each_field(record, 0, [&](Element element, const auto& value) {
    append(specifiers, be16(static_cast<std::size_t>(element)), be16(sizeof(value)));
    ++count;
  });
  std::string header;
  append(header, Be16{id}, be16(count));
  return header + specifiers;
}

std::string data_of(const FlowRecord& record, std::size_t way) {
  std::string data;
  for_each_field(record, way, [&](Element /*element*/, const auto& value) { append(data, value); });
  return data;
}

}  // namespace

void IpfixEncoder::encode(const Record& record, Sink& sink) {
  if (sets_.empty()) begin_message();
  const std::size_t shape =
      record.tuple.index() + (record.is_icmp() ? 2 : 0) + (is_tagged(record) ? 4 : 0);
  const auto id = static_cast<std::uint16_t>(kFirstTemplate + shape);
  if (!announced_[shape]) add_to_set(kTemplateSet, template_of(record, id));
  announced_.set(shape);
  for (const std::size_t way : {0, 1}) {
    if (record.period.traffic[way].packets == 0) continue;
    add_to_set(id, data_of(record, way));
    ++records_;
  }
  if (kMessageHeader + sets_.size() + kRoomForRecord > kMaxMessage) flush(sink);
}

void IpfixEncoder::begin_message() {
  last_set_id_ = 0;
  if (const auto now = Clock::now(); now >= next_refresh_) {
    announced_.reset();
    next_refresh_ = now + template_interval_;
  }
}

void IpfixEncoder::add_to_set(std::uint16_t id, const std::string& bytes) {
  if (std::exchange(last_set_id_, id) != id) {
    last_set_start_ = sets_.size();
    sets_.append(kSetHeader, '\0');
  }
  sets_ += bytes;
  std::string header;
  append(header, Be16{id}, be16(sets_.size() - last_set_start_));
  sets_.replace(last_set_start_, kSetHeader, header);
}

void IpfixEncoder::flush(Sink& sink) {
  if (sets_.empty()) return;
  std::string message;
  append(message, Be16{kIpfixVersion}, be16(kMessageHeader + sets_.size()),
         Be32{static_cast<std::uint32_t>(std::time(nullptr))}, Be32{records_sent_},
         Be32{observation_domain_});
  sink.write(message + sets_);
  sets_.clear();
  records_sent_ += std::exchange(records_, 0);
}

}  // namespace flowshift::monitor
