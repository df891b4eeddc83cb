#include "workers/live/router/egress.h"

#include <algorithm>
#include <array>
#include <cstring>

namespace flowshift {
namespace {

constexpr std::uint8_t kEndOfOptions = 0;
constexpr std::uint8_t kNoOperation = 1;

// IPv4 and TCP have the same form of options. It stops at one that is damaged.
void for_each_option(std::span<std::uint8_t> options, auto visit) {
  while (options.size() >= 2 && options[0] != kEndOfOptions) {
    const std::size_t size = options[0] == kNoOperation ? 1 : options[1];
    if (size > options.size() || (size < 2 && options[0] != kNoOperation)) return;
    visit(options.first(size));
    options = options.subspan(size);
  }
}

// RFC 791: only options with the highest bit set go into every fragment.
void blank_uncopied_options(std::span<std::uint8_t> header) {
  for_each_option(header.subspan(sizeof(Ipv4Header)), [](std::span<std::uint8_t> option) {
    if ((option[0] & 0x80U) == 0) std::ranges::fill(option, kNoOperation);
  });
}

// Each fragment is sent as a copy, so its headers can go over the end of the one before it.
bool send_fragments(std::span<std::uint8_t> frame, std::size_t link_size, PortId port,
                    std::size_t mtu, TxPorts& tx_ports) {
  const Ipv4Header whole = header_at<Ipv4Header>(&frame[link_size]);
  const std::size_t headers = link_size + whole.header_length();
  const std::size_t payload = length_of(whole) - whole.header_length();
  const std::size_t most = (mtu - whole.header_length()) / 8 * 8;
  // A wrong checksum stays wrong.
  const Be16 error = Checksum().add(frame.subspan(link_size, whole.header_length())).field();
  bool has_sent_all = true;
  for (std::size_t done = 0; done < payload; done += most) {
    const std::size_t size = std::min(most, payload - done);
    const std::span fragment = frame.subspan(done, headers + size);
    const std::span header = fragment.subspan(link_size, whole.header_length());
    if (done != 0) {
      std::memmove(fragment.data(), fragment.data() - most, headers);
      blank_uncopied_options(header);
    }
    auto& ip = header_at<Ipv4Header>(header.data());
    ip.total_length = Be16{static_cast<std::uint16_t>(header.size() + size)};
    ip.fragment =
        Be16{static_cast<std::uint16_t>((whole.fragment.value() + done / 8) |
                                        (done + size < payload ? Ipv4Header::kMoreFragments : 0U))};
    ip.checksum = error;
    ip.checksum = Checksum().add(header).field();
    has_sent_all = has_sent_all && tx_ports.originate(port, fragment);
  }
  return has_sent_all;
}

}  // namespace

bool set_vlan(Packet& packet, const LinkHeader& header, std::uint16_t vlan, TxPorts& tx_ports) {
  constexpr std::size_t kAddresses = offsetof(EthernetHeader, type);
  const bool is_tagged = header.size != sizeof(EthernetHeader);
  if (is_tagged != (vlan != 0)) {
    const int growth =
        is_tagged ? -static_cast<int>(kVlanTagBytes) : static_cast<int>(kVlanTagBytes);
    if (!tx_ports.reshape(packet, {.data = packet.data - growth,
                                   .length = packet.length + growth,
                                   .wire_length = packet.wire_length + growth})) {
      return false;
    }
  }
  if (vlan == 0) return true;
  // The priority bits stay.
  auto& tag = header_at<Be16>(packet.data + kAddresses + sizeof(Be16));
  tag = Be16{static_cast<std::uint16_t>((is_tagged ? tag.value() - header.vlan : 0) + vlan)};
  header_at<Be16>(packet.data + kAddresses) = Be16{ether_type::kVlan};
  return true;
}

void clamp_mss(std::span<std::uint8_t> segment, std::size_t most) {
  constexpr std::uint8_t kMssOption = 2;
  auto& tcp = header_at<TcpHeader>(segment.data());
  if (tcp.header_length() < sizeof(tcp) || tcp.header_length() > segment.size()) return;
  for_each_option(segment.first(tcp.header_length()).subspan(sizeof(tcp)), [&](auto option) {
    if (option[0] != kMssOption || option.size() != 4) return;
    auto& mss = header_at<Be16>(&option[2]);
    if (mss.value() <= most) return;
    const Be16 before = std::exchange(mss, Be16{static_cast<std::uint16_t>(most)});
    // At an odd offset the two bytes lie in different words of the checksum.
    const bool is_odd = (option.data() - segment.data()) % 2 != 0;
    const auto word = [&](Be16 value) {
      return is_odd ? Be16{__builtin_bswap16(value.value())} : value;
    };
    tcp.checksum = Checksum().replace(word(before), word(mss)).applied_to(tcp.checksum);
  });
}

void send_within_mtu(Packet& packet, PortId port, std::size_t mtu, TxPorts& tx_ports) {
  constexpr std::size_t kLongestDatagram = 0xffff;
  const LinkHeader header = link_header_of(packet.frame());
  const std::uint8_t* const start = packet.data + header.size;
  const bool is_ipv4 = header.type == Be16{ether_type::kIpv4};
  const std::size_t length =
      is_ipv4 ? length_of(header_at<Ipv4Header>(start)) : length_of(header_at<Ipv6Header>(start));
  if (length <= mtu) {
    tx_ports.forward(port, std::array{&packet});
    return;
  }

  const auto& ip = header_at<Ipv4Header>(start);
  const std::size_t offset = std::size_t{8} * (ip.fragment.value() & Ipv4Header::kOffsetMask);
  if (!is_ipv4 || !may_fragment(ip) || mtu < ip.header_length() + 8 ||
      offset + length > kLongestDatagram) {
    tx_ports.drop(packet, Drop::kTooLong);
    return;
  }
  tx_ports.count_as_forwarded(port, packet,
                              send_fragments(packet.frame(), header.size, port, mtu, tx_ports));
}

}  // namespace flowshift
