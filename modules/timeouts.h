#pragma once

#include <cstdint>

#include "workers/nf/setup.h"
#include "workers/nf/tcp_state.h"

namespace flowshift {

// How long a connection may be idle, for the functions that track them. Reads the arguments
// `tcp_timeout`, `tcp_transitory_timeout`, `udp_timeout` and `icmp_timeout`.
class Timeouts {
 public:
  explicit Timeouts(Setup& setup)
      : tcp_(setup.timeout("tcp_timeout", kTcp)),
        tcp_transitory_(setup.timeout("tcp_transitory_timeout", std::min(kTcpTransitory, tcp_))),
        udp_(setup.timeout("udp_timeout", kUdp)),
        icmp_(setup.timeout("icmp_timeout", kIcmp)) {}

  // Other protocols count as UDP.
  Nanos of(std::uint8_t transport, TcpState tcp) const {
    if (transport == protocol::kTcp) return tcp.is_established() ? tcp_ : tcp_transitory_;
    return transport == protocol::kIcmp || transport == protocol::kIcmpv6 ? icmp_ : udp_;
  }

 private:
  static constexpr Nanos kTcp = 124 * kMinute;          // RFC 5382, REQ-5.
  static constexpr Nanos kTcpTransitory = 4 * kMinute;  // Likewise.
  static constexpr Nanos kUdp = 5 * kMinute;            // RFC 4787, REQ-5.
  static constexpr Nanos kIcmp = kMinute;               // RFC 5508, REQ-2.

  Nanos tcp_;
  Nanos tcp_transitory_;
  Nanos udp_;
  Nanos icmp_;
};

}  // namespace flowshift
