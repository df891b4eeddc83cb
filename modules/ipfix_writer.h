#pragma once

#include <bitset>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <string>

#include "workers/base/time.h"
#include "workers/net/big_endian.h"
#include "workers/nf/sink.h"

namespace flowshift {

// From IANA's registry of information elements.
enum class IpfixElement : std::uint16_t {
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
  kPostNatSourceIpv4Address = 225,
  kPostNatDestinationIpv4Address = 226,
  kPostNaptSourceTransportPort = 227,
  kPostNaptDestinationTransportPort = 228,
  kNatEvent = 230,
  kDot1qCustomerVlanId = 245,
  kObservationTimeMilliseconds = 323,
  kLayer2OctetDeltaCount = 352,
  kPortRangeStart = 361,
  kPortRangeEnd = 362,
};

// Packs records into IPFIX messages (RFC 7011). A template goes just ahead of the first record that
// needs it, and again once `template_interval` has passed.
class IpfixWriter {
 public:
  // A file may be rotated between any two messages, so each message in one has its own templates.
  static constexpr Nanos default_template_interval(bool is_file) {
    return is_file ? 0 : 30 * kSecond;
  }

  IpfixWriter(std::uint32_t observation_domain, Nanos template_interval)
      : observation_domain_(observation_domain), template_interval_(template_interval) {}

  // `for_each_field(field)` calls field(element, value) for each. Templates and records both come
  // from it, so they cannot disagree. Records of one `shape`, which is below 8, have one template.
  void add(std::size_t shape, auto for_each_field) {
    if (sets_.empty()) begin_message();
    if (!announced_[shape]) {
      std::string specifiers;
      for_each_field([&](IpfixElement element, const auto& value) {
        append(specifiers, Be16{static_cast<std::uint16_t>(element)}, Be16{sizeof(value)});
      });
      add_template(shape, specifiers);
    }
    std::string data;
    for_each_field([&](IpfixElement /*element*/, const auto& value) { append(data, value); });
    add_record(shape, data);
  }

  // After at most two records.
  void flush_if_full(Sink& sink);
  void flush(Sink& sink);

 private:
  using Clock = std::chrono::steady_clock;

  // Each value is a byte, or in network order already.
  template <typename... Values>
  static void append(std::string& bytes, const Values&... values) {
    static_assert(((alignof(Values) == 1) && ...));
    (bytes.append(reinterpret_cast<const char*>(&values), sizeof(values)), ...);
  }

  void begin_message();
  void add_template(std::size_t shape, const std::string& specifiers);
  void add_record(std::size_t shape, const std::string& data);
  void add_to_set(std::uint16_t id, const std::string& bytes);

  std::uint32_t observation_domain_;
  std::chrono::nanoseconds template_interval_;

  std::bitset<8> announced_;  // By shape.
  Clock::time_point next_refresh_;
  std::uint32_t records_sent_ = 0;

  // The message in the making.
  std::string sets_;
  std::uint32_t records_ = 0;
  std::size_t last_set_start_ = 0;
  std::uint16_t last_set_id_ = 0;
};

}  // namespace flowshift
