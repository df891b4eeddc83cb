// Builds frames byte by byte. It shares no code with the parser or the checksums that it tests.
#pragma once

#include <arpa/inet.h>

#include <cstdint>
#include <initializer_list>
#include <string>
#include <utility>
#include <vector>

namespace flowshift::test {

using Bytes = std::vector<std::uint8_t>;

constexpr std::uint8_t kIcmp = 1;
constexpr std::uint8_t kTcp = 6;
constexpr std::uint8_t kUdp = 17;
constexpr std::uint8_t kIcmpv6 = 58;

inline Bytes operator+(Bytes first, const Bytes& second) {
  for (const std::uint8_t byte : second) first.push_back(byte);
  return first;
}

// Big-endian, 16 bits each.
inline Bytes words(std::initializer_list<std::size_t> values) {
  Bytes bytes;
  for (const std::size_t value : values) {
    bytes.push_back(static_cast<std::uint8_t>(value >> 8U));
    bytes.push_back(static_cast<std::uint8_t>(value));
  }
  return bytes;
}

inline Bytes with_word(Bytes bytes, std::size_t offset, std::size_t value) {
  bytes.at(offset) = static_cast<std::uint8_t>(value >> 8U);
  bytes.at(offset + 1) = static_cast<std::uint8_t>(value);
  return bytes;
}

inline Bytes first(Bytes bytes, std::size_t count) {
  bytes.resize(count);
  return bytes;
}

inline std::size_t internet_checksum(const Bytes& bytes) {
  std::size_t sum = 0;
  for (std::size_t i = 0; i < bytes.size(); ++i)
    sum += std::size_t{bytes[i]} << (i % 2 == 0 ? 8U : 0U);
  while (sum > 0xffff) sum = (sum & 0xffffU) + (sum >> 16U);
  return ~sum & 0xffffU;
}

// A well-formed frame with right checksums. An address with a colon makes it IPv6.
struct Datagram {
  std::string source = "10.0.0.1";
  std::string destination = "198.51.100.1";
  // An echo's identifier is the requester's port, and the responder's is 0.
  std::uint16_t source_port = 5000;
  std::uint16_t destination_port = 80;
  std::uint8_t protocol = kUdp;
  Bytes link;     // From the first EtherType to the IP header. Default: untagged.
  Bytes options;  // IPv4 options, or IPv6 extension headers that begin with `first_extension`.
  std::uint8_t first_extension = 0;
  std::uint16_t id = 7;  // This and the next are fields of the IPv4 header.
  std::uint16_t fragment = 0;

  Datagram reversed() const {
    Datagram reply = *this;
    std::swap(reply.source, reply.destination);
    std::swap(reply.source_port, reply.destination_port);
    return reply;
  }

  Bytes frame() const {
    const Bytes untagged = words({is_ipv6() ? 0x86ddU : 0x0800U});
    const Bytes body = transport();
    return Bytes(12, 0x02) + (link.empty() ? untagged : link) + ip_header(body.size()) + body;
  }

 private:
  bool is_ipv6() const { return source.find(':') != std::string::npos; }

  Bytes addresses() const {
    const std::size_t size = is_ipv6() ? 16 : 4;
    Bytes both(2 * size);
    inet_pton(is_ipv6() ? AF_INET6 : AF_INET, source.c_str(), both.data());
    inet_pton(is_ipv6() ? AF_INET6 : AF_INET, destination.c_str(), &both[size]);
    return both;
  }

  Bytes ip_header(std::size_t body) const {
    if (is_ipv6()) {
      const std::size_t next = options.empty() ? protocol : first_extension;
      return words({0x6000, 0, options.size() + body, next << 8U | 64U}) + addresses() + options;
    }
    const std::size_t length = 20 + options.size();
    const Bytes header =
        words({0x4000 | length << 6U, length + body, id, fragment, 0x4000U | protocol, 0}) +
        addresses() + options;
    return with_word(header, 10, internet_checksum(header));
  }

  Bytes transport() const {
    const Bytes payload(13, 0xab);
    const auto sum_with_pseudo_header = [&](const Bytes& body) {
      return internet_checksum(addresses() + words({protocol, body.size()}) + body);
    };
    if ((fragment & 0x1fffU) != 0) return Bytes(16, 0xab);
    if (protocol == kTcp) {
      const Bytes body =
          words({source_port, destination_port, 0, 1, 0, 0, 0x5010, 512, 0, 0}) + payload;
      return with_word(body, 16, sum_with_pseudo_header(body));
    }
    if (protocol == kIcmp || protocol == kIcmpv6) {
      const bool request = source_port != 0;
      const std::size_t v4_type = request ? 0x0800 : 0;
      const std::size_t v6_type = request ? 0x8000 : 0x8100;
      const Bytes body =
          words({is_ipv6() ? v6_type : v4_type, 0, request ? source_port : destination_port, 1}) +
          payload;
      return with_word(body, 2, is_ipv6() ? sum_with_pseudo_header(body) : internet_checksum(body));
    }
    const Bytes body = words({source_port, destination_port, 8 + payload.size(), 0}) + payload;
    const std::size_t sum = sum_with_pseudo_header(body);
    return with_word(body, 6, sum == 0 ? 0xffff : sum);
  }
};

inline Bytes one_tag() { return words({0x8100, 7, 0x0800}); }
inline Bytes two_tags() { return words({0x88a8, 9, 0x8100, 7, 0x0800}); }
inline Bytes arp_frame() { return Bytes(12, 0x02) + words({0x0806}) + Bytes(28); }

// One of many UDP flows between two hosts.
inline Bytes udp_from(std::size_t port, std::uint16_t to = 80) {
  return Datagram{.source_port = static_cast<std::uint16_t>(port), .destination_port = to}.frame();
}

}  // namespace flowshift::test
