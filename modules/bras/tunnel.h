#pragma once

#include <array>
#include <bit>
#include <cstdint>

#include "workers/net/checksum.h"
#include "workers/net/line.h"
#include "workers/nf/argument.h"

namespace flowshift::bras {

// The gateway's end of the GRE tunnels that it has with one peer.
class Tunnel {
 public:
  static constexpr std::uint32_t kOverhead = sizeof(TunnelHeader) - sizeof(EthernetHeader);

  // Throws ConfigError.
  explicit Tunnel(const Argument& arguments);

  Be32 address() const { return model_.ip.source; }
  Be32 peer() const { return model_.ip.destination; }
  const MacAddress& mac() const { return model_.ethernet.source; }
  bool fits(const Ipv4Header& inner) const {
    return inner.total_length.value() + kOverhead <= mtu_;
  }

  // The DSCP is copied, but not ECN, which the peer may not understand (RFC 6040, section 4.1).
  void write(TunnelHeader& header, LineId line, const Ipv4Header& inner) const {
    const std::uint8_t type_of_service = inner.type_of_service & 0xfcU;
    const Be16 length{static_cast<std::uint16_t>(inner.total_length.value() + kOverhead)};
    header = model_;
    header.ip.type_of_service = type_of_service;
    header.ip.total_length = length;
    header.ip.checksum = Checksum(model_sum_).add(Be16{type_of_service}).add(length).field();
    header.key = Be32{line.key()};
  }

  static bool is_intact(const Ipv4Header& outer) { return sum_of(outer).field() == Be16{0}; }

 private:
  static Checksum sum_of(const Ipv4Header& ip) {
    Checksum sum;
    for (const Be32 word : std::bit_cast<std::array<Be32, 5>>(ip)) sum.add(word);
    return sum;
  }

  TunnelHeader model_;
  Checksum model_sum_ = sum_of(model_.ip);
  std::uint32_t mtu_;
};

}  // namespace flowshift::bras
