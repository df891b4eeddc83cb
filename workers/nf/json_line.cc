#include "workers/nf/json_line.h"

#include <fmt/core.h>

#include <ctime>

#include "workers/base/text.h"
#include "workers/net/headers.h"

namespace flowshift {

JsonLine& JsonLine::add(std::string_view key, std::string_view text) {
  return add_encoded(key, json_string(text));
}

JsonLine& JsonLine::add(std::string_view key, std::uint64_t number) {
  return add_encoded(key, std::to_string(number));
}

JsonLine& JsonLine::add(std::string_view key, const JsonLine& object) {
  return add_encoded(key, "{" + object.members_ + "}");
}

JsonLine& JsonLine::add_list(std::string_view key, const JsonLine& object) {
  return add_encoded(key, "[{" + object.members_ + "}]");
}

// The tags are a list, as in Suricata's EVE.
JsonLine& JsonLine::add_tags(AddressSpace space) {
  const unsigned outer = space.outer_vlan;
  const unsigned inner = space.inner_vlan;
  if (outer != 0) {
    add_encoded("vlan",
                inner == 0 ? fmt::format("[{}]", outer) : fmt::format("[{},{}]", outer, inner));
  }
  return space.pppoe_session() == 0 ? *this : add("pppoe_session", space.pppoe_session());
}

JsonLine& JsonLine::add_time(std::string_view key, Nanos since_epoch) {
  const auto seconds = static_cast<std::time_t>(since_epoch / kSecond);
  std::tm utc{};
  gmtime_r(&seconds, &utc);
  return add_encoded(
      key, fmt::format(R"("{}-{:02}-{:02}T{:02}:{:02}:{:02}.{:06}+0000")", utc.tm_year + 1900,
                       utc.tm_mon + 1, utc.tm_mday, utc.tm_hour, utc.tm_min, utc.tm_sec,
                       since_epoch % kSecond / kMicrosecond));
}

JsonLine& JsonLine::add_encoded(std::string_view key, std::string_view value) {
  if (!members_.empty()) members_ += ',';
  members_.append(json_string(key)).append(":").append(value);
  return *this;
}

std::string protocol_name(std::uint8_t protocol) {
  switch (protocol) {
    case protocol::kTcp:
      return "TCP";
    case protocol::kUdp:
      return "UDP";
    case protocol::kIcmp:
      return "ICMP";
    case protocol::kIcmpv6:
      return "IPv6-ICMP";
    default:
      return std::to_string(protocol);
  }
}

}  // namespace flowshift
