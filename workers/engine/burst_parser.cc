#include "workers/engine/burst_parser.h"

namespace flowshift {
namespace {

constexpr std::uint32_t kEthernetBytes = sizeof(EthernetHeader);
constexpr std::uint32_t kIpv4ToRow = sizeof(Ipv4Header) - ParsedBurst::kRowToPorts;
constexpr std::uint32_t kIpv6ToRow = sizeof(Ipv6Header) - ParsedBurst::kRowToPorts;
constexpr std::uint32_t kShortestDatagram = sizeof(Ipv4Header) + sizeof(UdpHeader);
constexpr std::uint32_t kTcpOverUdp = sizeof(TcpHeader) - sizeof(UdpHeader);
constexpr std::uint32_t kRowToUdpChecksum =
    ParsedBurst::kRowToPorts + offsetof(UdpHeader, checksum);
constexpr std::uint32_t kTcpChecksumOverUdp =
    offsetof(TcpHeader, checksum) - offsetof(UdpHeader, checksum);
constexpr std::uint32_t kFragmentBits = std::uint32_t{Be16{Ipv4Header::kFragmentBits}.raw()} << 16U;

std::uint32_t ingress_of(AddressSpace space) {
  const KeyScope scope = scope_of(0, space);
  return static_cast<std::uint32_t>(scope) | (scope >> 32U != 0 ? CachedAction::kHasLongScope : 0);
}

}  // namespace

BurstParser::BurstParser(const SharedState& shared_state, const Sharder& sharder,
                         bool has_wide_vectors)
    : sharder_(&sharder), has_wide_vectors_(has_wide_vectors) {
  const AddressSpaces& spaces = shared_state.chains.spaces();
  for (std::size_t port = 0; port < ingress_of_port_.size(); ++port) {
    const bool is_outside = shared_state.chains.sides().is_outside(port);
    ingress_of_port_[port] =
        ingress_of(spaces.untagged(port)) | Flow::side_bit(is_outside, Direction::kForward)
                                                << CachedAction::kSidesShift;
  }
  for (std::uint16_t vlan = 0; vlan <= LineId::kTagMask; ++vlan) {
    ingress_of_vlan_.push_back(ingress_of(spaces.resolve({.outer_vlan = vlan})) -
                               ingress_of(spaces.untagged(0)));
  }
}

void BurstParser::parse(Batch packets, bool have_shards, ParsedBurst& burst) {
  burst.sharded = have_shards ? first_bits(packets.size()) : 0;
  burst.ipv6 = 0;
  simd::run(has_wide_vectors_, [=, this, &burst]<typename Words> {
    const std::size_t count = find_rows(packets, burst);
    BurstMask simple = 0;
    for (std::size_t i = 0; i < count; i += simd::kLanes<Words>) {
      simple |= load_columns<Words>(i, burst) << i;
    }
    burst.packets = packets.first(count);
    burst.simple = simple & first_bits(count);
    if (burst.simple != first_bits(count)) shard_the_others(first_bits(count) & ~simple, burst);
    burst.ipv6 &= burst.simple;
  });
}

// Every row that this finds has its 16 bytes, and those of the shortest UDP header, in its frame.
std::size_t BurstParser::find_rows(Batch packets, ParsedBurst& burst) {
  std::size_t i = 0;
#pragma GCC unroll 4
  for (; i < packets.size(); ++i) {
    Packet& packet = *packets[i];
    std::uint8_t* const frame = packet.data;
    const std::uint32_t length = packet.length;
    burst.wire_length[i] = packet.wire_length;
    burst.ingress[i] = ingress_of_port_[packet.port];
    captured_[i] = length;
    if (length >= sizeof(EthernetHeader) + kShortestDatagram &&
        header_at<EthernetHeader>(frame).type == Be16{ether_type::kIpv4}) [[likely]] {
      burst.tuple_row[i] = frame + sizeof(EthernetHeader) + kIpv4ToRow;
    } else if (!find_other_row(i, packet, burst)) {
      break;
    }
  }
  for (std::size_t spare = i; spare % simd::kMostLanes != 0; ++spare) {
    burst.tuple_row[spare] = &no_frame_[kEthernetBytes + kIpv4ToRow];
    burst.ingress[spare] = 0;
  }
  return i;
}

bool BurstParser::find_other_row(std::size_t i, Packet& packet, ParsedBurst& burst) {
  std::uint8_t* ip = packet.data + sizeof(EthernetHeader);
  std::uint32_t length = packet.length;
  const auto type_before_ip = [&] {
    return length >= kEthernetBytes + kShortestDatagram ? header_at<Be16>(ip - sizeof(Be16))
                                                        : Be16{0};
  };
  Be16 type = type_before_ip();
  if (type == Be16{ether_type::kVlan}) {
    burst.ingress[i] += ingress_of_vlan_[header_at<VlanTag>(ip - sizeof(Be16)).id()];
    ip += sizeof(VlanTag);
    captured_[i] = length -= sizeof(VlanTag);
    type = type_before_ip();
    if (type == Be16{ether_type::kIpv4}) {
      burst.tuple_row[i] = ip + kIpv4ToRow;
      return true;
    }
  }
  const auto& header = header_at<Ipv6Header>(ip);
  if (type == Be16{ether_type::kIpv6} && is_plain(header, length - kEthernetBytes)) {
    burst.ingress[i] |= CachedAction::kIsIpv6 | (header.next_header & CachedAction::kIsUdp);
    burst.tuple_row[i] = ip + kIpv6ToRow;
    return true;
  }
  burst.tuple_row[i] = &no_frame_[kEthernetBytes + kIpv4ToRow];
  const bool has_shard = (burst.sharded & bit_at(i)) != 0 || sharder_->assign_any(packet);
  burst.sharded |= bit_at(i);
  return has_shard;
}

// Returns the simple packets. For IPv4 it makes the checks of is_plain(). TCP and UDP alternate at
// random, so nothing branches on one packet's protocol.
template <typename Words>
BurstMask BurstParser::load_columns(std::size_t first, ParsedBurst& burst) const {
  const auto where = [](const auto& comparison) { return simd::where<Words>(comparison); };
  const auto column = [first](const auto& values) { return simd::load<Words>(&values[first]); };
  const auto words_from_row = [&](auto offset_of) {
    return simd::gather<Words>(
        [&](std::size_t lane) { return burst.tuple_row[first + lane] + offset_of(first + lane); });
  };
  const auto [version_and_length, fragment, protocol_word, ignored] =
      words_from_row([](std::size_t) { return -std::ptrdiff_t{kIpv4ToRow}; });
  const auto [source, destination, ports, udp_word] =
      words_from_row([](std::size_t) { return sizeof(std::uint32_t); });
  simd::store(&burst.source[first], source);
  simd::store(&burst.destination[first], destination);
  simd::store(&burst.ports[first], ports);

  const Words is_ipv6 = where((column(burst.ingress) & CachedAction::kIsIpv6) != 0);
  simd::store(&burst.ttl_protocol_checksum[first], protocol_word & ~is_ipv6);
  const Words protocol = protocol_word >> 8U & 0xffU;
  const Words ingress = column(burst.ingress) | (protocol & CachedAction::kIsUdp & ~is_ipv6);
  simd::store(&burst.ingress[first], ingress);
  burst.ipv6 |= simd::bits_of(is_ipv6) << first;

  const Words is_tcp = where((ingress & CachedAction::kIsUdp) == 0);
  const Words shortest = kShortestDatagram + (is_tcp & kTcpOverUdp);
  const Words total_length = (version_and_length >> 8U & 0xff00U) | version_and_length >> 24U;
  const Words flaws =
      ((version_and_length & 0xffU) ^ 0x45U) | (fragment & kFragmentBits) |
      (protocol ^ CachedAction::protocol_in(ingress)) |
      ((total_length - shortest) | (column(captured_) - (shortest + kEthernetBytes))) >> 31U;
  Words is_simple = (is_ipv6 | where(flaws == 0)) &
                    where(column(burst.wire_length) / CachedAction::kManyBytes == 0);

  // Only now is it known that a TCP header is all there.
  const Words has_tcp_header = is_simple & is_tcp;
  simd::store(&burst.checksum_at[first],
              kRowToUdpChecksum + (has_tcp_header & kTcpChecksumOverUdp));
  Words checksum_word = udp_word;
  if (simd::bits_of(has_tcp_header) != 0) {
    const auto ending_in_checksum = words_from_row([&](std::size_t i) {
      return burst.checksum_at[i] + sizeof(Be16) - ParsedBurst::kRowBytes;
    });
    const Words flags = ending_in_checksum[2] >> 24U & (TcpSegment::kControl | TcpHeader::kAck);
    is_simple &= ~is_tcp | where(flags == TcpHeader::kAck);
    checksum_word = ending_in_checksum[3];
  }
  simd::store(&burst.checksum[first], checksum_word >> 16U);
  return simd::bits_of(is_simple);
}

// The burst ends before the first that has no shard.
[[gnu::noinline]] void BurstParser::shard_the_others(BurstMask others, ParsedBurst& burst) const {
  for (others &= ~burst.sharded; others != 0; others &= others - 1) {
    const std::size_t i = std::countr_zero(others);
    if (!sharder_->assign(*burst.packets[i])) {
      burst.packets = burst.packets.first(i);
      burst.simple &= first_bits(i);
      return;
    }
    burst.sharded |= bit_at(i);
  }
}

}  // namespace flowshift
