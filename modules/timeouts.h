#pragma once

#include <cstdint>

#include "workers/nf/setup.h"
#include "workers/nf/tcp_state.h"

namespace flowshift {

// How long a connection may be idle, for the functions that track them. Reads the arguments
// `tcp_timeout`, `tcp_transitory_timeout`, `tcp_closed_timeout`, `udp_timeout`, `dns_timeout` and
// `icmp_timeout`.
class Timeouts {
 public:
  explicit Timeouts(Setup& setup)
      : tcp_(setup.timeout("tcp_timeout", kTcp)),
        tcp_transitory_(setup.timeout("tcp_transitory_timeout", std::min(kTcpTransitory, tcp_))),
        tcp_closed_(setup.timeout("tcp_closed_timeout",
                                  shortened(setup, "tcp_transitory_timeout", tcp_transitory_))),
        udp_(setup.timeout("udp_timeout", kUdp)),
        dns_(setup.timeout("dns_timeout", shortened(setup, "udp_timeout", udp_))),
        icmp_(setup.timeout("icmp_timeout", kIcmp)) {}

  Nanos of(const Flow& entry, TcpState tcp) const {
    const Be16 server = entry.visit_key([](const auto& key) { return key.ports.destination; });
    return of(entry.protocol, server, tcp);
  }

  // Other protocols count as UDP.
  Nanos of(std::uint8_t transport, Be16 server, TcpState tcp) const {
    if (transport == protocol::kTcp) {
      if (tcp.is_established()) return tcp_;
      return tcp.is_finished() ? tcp_closed_ : tcp_transitory_;
    }
    if (transport == protocol::kIcmp || transport == protocol::kIcmpv6) return icmp_;
    return server == kDnsPort ? dns_ : udp_;
  }

 private:
  static constexpr Nanos kTcp = 124 * kMinute;          // RFC 5382, REQ-5.
  static constexpr Nanos kTcpTransitory = 4 * kMinute;  // RFC 5382, REQ-5.
  static constexpr Nanos kUdp = 5 * kMinute;            // RFC 4787, REQ-5.
  static constexpr Nanos kIcmp = kMinute;               // RFC 5508, REQ-2.
  static constexpr Nanos kShort = 30 * kSecond;  // Longer than a resolver waits for an answer.
  static constexpr Be16 kDnsPort{53};

  // A timeout that the operator has written holds for its special case too.
  static Nanos shortened(const Setup& setup, std::string_view general_key, Nanos general) {
    return setup.is_given_in_chain(general_key) ? general : std::min(kShort, general);
  }

  Nanos tcp_;
  Nanos tcp_transitory_;
  Nanos tcp_closed_;
  Nanos udp_;
  Nanos dns_;
  Nanos icmp_;
};

}  // namespace flowshift
