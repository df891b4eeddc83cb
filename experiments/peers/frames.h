// Builds the frames of the comparison, and checks those that a contender sends.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <span>

#include "experiments/peers/network.h"
#include "workers/net/checksum.h"
#include "workers/net/flow_key.h"

namespace flowshift::peers {

// As mixes.py has it.
struct Framing {
  bool is_tcp;
  bool is_ipv6;
  bool is_tagged;
};

enum class Role : std::uint8_t { kRequest, kReply, kDenied };

// All that differs between frames. An IPv6 address has a fixed prefix, and ends in one of these.
struct Header {
  Tuple4 tuple;
  // These two go in the Ethernet source, where no contender changes them.
  std::uint32_t flow : 24;
  Role role : 8;
  std::uint16_t length;
  Be16 ip_checksum;
  Be16 transport_checksum;
};

// Only headers are written: a NIC would write the rest at no cost to the core. So checksums count
// the payload as zeros.
class Frames {
 public:
  explicit Frames(Framing framing = {})
      : framing_(framing),
        ip_(sizeof(EthernetHeader) + (framing.is_tagged ? 4 : 0)),
        transport_(ip_ + (framing.is_ipv6 ? sizeof(Ipv6Header) : sizeof(Ipv4Header))),
        end_(transport_ + (framing.is_tcp ? sizeof(TcpHeader) : sizeof(UdpHeader))),
        source_(ip_ + (framing.is_ipv6 ? 20 : 12)),
        destination_(transport_ - 4),
        ip_length_(ip_ + (framing.is_ipv6 ? 4 : 2)),
        counted_from_(framing.is_ipv6 ? transport_ : ip_),
        ip_checksum_(framing.is_ipv6 ? kUnused : ip_ + offsetof(Ipv4Header, checksum)),
        udp_length_(framing.is_tcp ? kUnused : transport_ + offsetof(UdpHeader, length)),
        checksum_(transport_ + (framing.is_tcp ? offsetof(TcpHeader, checksum)
                                               : offsetof(UdpHeader, checksum))) {
    fill_blank();
  }

  Header header_for(Tuple4 tuple, std::uint32_t flow, Role role, std::size_t length) const {
    Header header{.tuple = tuple,
                  .flow = flow,
                  .role = role,
                  .length = static_cast<std::uint16_t>(std::max(length, end_))};
    Bytes frame;
    write(header, frame.data());
    header.ip_checksum = ip_sum(frame.data());
    header.transport_checksum = transport_sum(frame.data(), header.length);
    if (header.transport_checksum == Be16{0}) header.transport_checksum = Be16{0xffff};
    return header;
  }

  void write(const Header& header, std::uint8_t* frame) const {
    std::memcpy(frame, blank_.data(), blank_.size());
    std::memcpy(frame + kLabel, &header.tuple + 1, 4);
    header_at<Be16>(frame + ip_length_) = be16(header.length - counted_from_);
    header_at<Be16>(frame + ip_checksum_) = header.ip_checksum;
    header_at<Be32>(frame + source_) = header.tuple.source;
    header_at<Be32>(frame + destination_) = header.tuple.destination;
    header_at<Ports>(frame + transport_) = header.tuple.ports;
    header_at<Be16>(frame + udp_length_) = be16(header.length - transport_);
    header_at<Be16>(frame + checksum_) = header.transport_checksum;
  }

  // Its tuple, flow and role.
  Header read(const std::uint8_t* frame) const {
    Header header{.tuple = {.source = header_at<Be32>(frame + source_),
                            .destination = header_at<Be32>(frame + destination_),
                            .ports = header_at<Ports>(frame + transport_)}};
    std::memcpy(static_cast<void*>(&header.tuple + 1), frame + kLabel, 4);
    return header;
  }

  bool has_right_checksums(const std::uint8_t* frame, std::size_t length) const {
    return ip_sum(frame) == Be16{0} && transport_sum(frame, length) == Be16{0};
  }

 private:
  using Bytes = std::array<std::uint8_t, 64>;
  static constexpr std::size_t kLabel = 8;
  static constexpr std::size_t kUnused = sizeof(Bytes) - 2;  // For fields that the framing lacks.

  static Be16 be16(std::size_t value) { return Be16{static_cast<std::uint16_t>(value)}; }
  std::uint8_t protocol() const { return framing_.is_tcp ? protocol::kTcp : protocol::kUdp; }

  void fill_blank() {
    auto& ethernet = header_at<EthernetHeader>(blank_.data());
    ethernet.destination = {2, 0, 0, 0, 0, 2};
    ethernet.source = {2};
    ethernet.type = Be16{0x8100};
    header_at<Be16>(&blank_[sizeof(EthernetHeader)]) = Be16{7};
    header_at<Be16>(&blank_[ip_ - 2]) =
        be16(framing_.is_ipv6 ? ether_type::kIpv6 : ether_type::kIpv4);
    if (framing_.is_ipv6) {
      header_at<Be16>(&blank_[ip_]) = Be16{0x6000};
      auto& ip = header_at<Ipv6Header>(&blank_[ip_]);
      ip.next_header = protocol();
      ip.hop_limit = 64;
      ip.source.high = ip.destination.high = Be64{kIpv6Prefix};
    } else {
      header_at<Ipv4Header>(&blank_[ip_]) = {
          .version_and_length = 0x45, .time_to_live = 64, .protocol = protocol()};
    }
    if (framing_.is_tcp) {
      auto& tcp = header_at<TcpHeader>(&blank_[transport_]);
      tcp.data_offset = 0x50;
      tcp.flags = TcpHeader::kAck;
    }
  }

  Be16 ip_sum(const std::uint8_t* frame) const {
    return framing_.is_ipv6 ? Be16{0} : Checksum().add({frame + ip_, frame + transport_}).field();
  }

  // The addresses lie just before the transport header.
  Be16 transport_sum(const std::uint8_t* frame, std::size_t length) const {
    const std::size_t addresses = transport_ - (framing_.is_ipv6 ? 32 : 8);
    return Checksum()
        .add({frame + addresses, frame + end_})
        .add(be16(protocol()))
        .add(be16(length - transport_))
        .field();
  }

  Framing framing_;
  // Offsets in a frame.
  std::size_t ip_;
  std::size_t transport_;
  std::size_t end_;
  std::size_t source_;
  std::size_t destination_;
  std::size_t ip_length_;
  std::size_t counted_from_;
  std::size_t ip_checksum_;
  std::size_t udp_length_;
  std::size_t checksum_;
  Bytes blank_{};
};

}  // namespace flowshift::peers
