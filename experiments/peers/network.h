// The addresses of the comparison, as network.py has them.
#pragma once

#include <cstdint>

#include "workers/net/headers.h"

namespace flowshift::peers {

constexpr std::uint32_t kFirstClient = 0x0a00'0000;   // 10.0.0.0/8, one for each flow.
constexpr std::uint32_t kFirstOutside = 0xc612'0000;  // 198.18.0.0/22.
constexpr std::uint32_t kOutsideAddresses = 1024;
constexpr std::uint32_t kServer = 0xc000'020a;        // 192.0.2.10.
constexpr std::uint32_t kFirstBackend = 0xc633'6401;  // 198.51.100.1 to .4.
constexpr std::uint32_t kBackends = 4;
constexpr std::uint16_t kServerPort = 443;
constexpr std::uint16_t kDeniedPort = 23;
constexpr std::uint64_t kIpv6Prefix = 0x2001'0db8'0000'0000;

struct UdpFrame {
  EthernetHeader ethernet;
  Ipv4Header ip;
  UdpHeader udp;
};

}  // namespace flowshift::peers
