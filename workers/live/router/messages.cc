#include "workers/live/router/messages.h"

#include <algorithm>

#include "workers/net/checksum.h"

namespace flowshift {
namespace {

constexpr std::size_t kIpOffset = sizeof(EthernetHeader);
constexpr std::size_t kIcmpOffset = kIpOffset + sizeof(Ipv4Header);
constexpr std::uint8_t kOwnTimeToLive = 64;

const Ipv4Header& ip_of(std::span<const std::uint8_t> frame) {
  return header_at<Ipv4Header>(&frame[kIpOffset]);
}

template <typename Byte>
std::span<Byte> payload_of(std::span<Byte> frame) {
  return frame.subspan(kIpOffset + ip_of(frame).header_length());
}

bool sums_to_zero(std::span<const std::uint8_t> bytes) {
  return Checksum().add(bytes).field() == Be16{0};
}

bool has_sound_header(std::span<const std::uint8_t> frame) {
  return sums_to_zero(frame.subspan(kIpOffset, ip_of(frame).header_length()));
}

// Puts headers and checksums round the ICMP message in `frame`.
void address_answer(std::span<std::uint8_t> frame, const EthernetHeader cause, Be32 source,
                    Be32 destination) {
  header_at<EthernetHeader>(frame.data()) = {
      .destination = cause.source, .source = cause.destination, .type = cause.type};
  // An atomic datagram needs no identification (RFC 6864).
  auto& ip = header_at<Ipv4Header>(&frame[kIpOffset]) = {
      .version_and_length = 0x45,
      .total_length = Be16{static_cast<std::uint16_t>(frame.size() - kIpOffset)},
      .fragment = Be16{Ipv4Header::kDontFragment},
      .time_to_live = kOwnTimeToLive,
      .protocol = protocol::kIcmp,
      .source = source,
      .destination = destination};
  ip.checksum = Checksum().add(frame.subspan(kIpOffset, sizeof(Ipv4Header))).field();
  auto& icmp = header_at<IcmpHeader>(&frame[kIcmpOffset]);
  icmp.checksum = Be16{0};
  icmp.checksum = Checksum().add(frame.subspan(kIcmpOffset)).field();
}

}  // namespace

ArpFrame arp_request(const Link& link, Be32 target) {
  return {
      .ethernet = {.destination = kBroadcast, .source = link.mac, .type = Be16{ether_type::kArp}},
      .arp = {.format = ArpHeader::kFormat,
              .operation = ArpHeader::kRequest,
              .sender_mac = link.mac,
              .sender = link.address,
              .target = target}};
}

ArpFrame arp_reply(const Link& link, const ArpHeader& request) {
  return {.ethernet = {.destination = request.sender_mac,
                       .source = link.mac,
                       .type = Be16{ether_type::kArp}},
          .arp = request.reply_from(link.mac)};
}

bool is_ping(std::span<const std::uint8_t> frame) {
  const Ipv4Header& ip = ip_of(frame);
  const std::span message = payload_of(frame);
  return ip.protocol == protocol::kIcmp && (ip.fragment.value() & Ipv4Header::kFragmentBits) == 0 &&
         message.size() >= sizeof(IcmpHeader) && message[0] == IcmpHeader::kEchoRequest &&
         has_sound_header(frame) && sums_to_zero(message);
}

std::span<std::uint8_t> turn_into_echo_reply(std::span<std::uint8_t> frame) {
  const Ipv4Header request = ip_of(frame);
  const std::span reply = frame.last(kIcmpOffset + payload_of(frame).size());  // Less any options.
  reply[kIcmpOffset] = IcmpHeader::kEchoReply;
  address_answer(reply, header_at<EthernetHeader>(frame.data()), request.destination,
                 request.source);
  return reply;
}

bool may_cause_error(std::span<const std::uint8_t> frame) {
  const Ipv4Header& ip = ip_of(frame);
  if ((ip.fragment.value() & Ipv4Header::kOffsetMask) != 0 || !has_sound_header(frame))
    return false;
  if (ip.protocol != protocol::kIcmp) return true;
  const std::span message = payload_of(frame);
  return !message.empty() &&
         (message[0] == IcmpHeader::kEchoRequest || message[0] == IcmpHeader::kEchoReply);
}

IcmpError::IcmpError(Kind kind, Be32 source, std::span<const std::uint8_t> cause) {
  constexpr std::size_t kQuoteOffset = kIcmpOffset + sizeof(IcmpHeader);
  const std::size_t quoted = std::min(cause.size() - kIpOffset, bytes_.size() - kQuoteOffset);
  size_ = kQuoteOffset + quoted;
  std::ranges::copy(cause.subspan(kIpOffset, quoted), &bytes_[kQuoteOffset]);
  header_at<IcmpHeader>(&bytes_[kIcmpOffset]) = {
      .type = kind.type, .code = kind.code, .sequence = Be16{kind.mtu}};
  address_answer(bytes(), header_at<EthernetHeader>(cause.data()), source, ip_of(cause).source);
}

}  // namespace flowshift
