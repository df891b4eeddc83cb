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

template <typename Words>
Words protocol_in(const Words& ingress) {
  static_assert(protocol::kUdp % 2 == CachedAction::kIsUdp && protocol::kTcp % 2 == 0);
  const Words is_udp = -(ingress & CachedAction::kIsUdp);
  return protocol::kTcp + (is_udp & std::uint32_t{protocol::kUdp - protocol::kTcp});
}

// The low half of the KeyScope.
template <typename Words>
Words scope_in(const Words& ingress) {
  return (ingress & 0xffff'0000U) | protocol_in(ingress);
}

}  // namespace

BurstParser::BurstParser(const SharedState& shared_state, const Sharder& sharder)
    : sharder_(&sharder),
      steering_(&shared_state.chains.steering()),
      hasher_(shared_state.hasher),
      has_wide_vectors_(shared_state.config.allows_wide_vectors && simd::has_wide_vectors()) {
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
    if (burst.simple != burst.ipv6) hash_ipv4<Words>(burst);
    for_each_bit(burst.ipv6, [&](std::size_t i) { hash_ipv6(i, burst); });
  });
}

// Every row that this finds has its 16 bytes, and those of the shortest UDP header, in its frame.
std::size_t BurstParser::find_rows(Batch packets, ParsedBurst& burst) {
  std::size_t i = 0;
#pragma GCC unroll 2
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
    burst.tuple_row[spare] = &no_frame_[kIpv4ToRow];
    burst.ingress[spare] = 0;
  }
  return i;
}

bool BurstParser::find_other_row(std::size_t i, Packet& packet, ParsedBurst& burst) {
  std::size_t ip = sizeof(EthernetHeader);
  const auto type_before_ip = [&] {
    return packet.length >= ip + kShortestDatagram
               ? header_at<Be16>(packet.data + ip - sizeof(Be16))
               : Be16{0};
  };
  if (type_before_ip() == Be16{ether_type::kVlan}) {
    burst.ingress[i] += ingress_of_vlan_[header_at<VlanTag>(packet.data + ip - sizeof(Be16)).id()];
    ip += sizeof(VlanTag);
    captured_[i] -= sizeof(VlanTag);
    if (type_before_ip() == Be16{ether_type::kIpv4}) {
      burst.tuple_row[i] = packet.data + ip + kIpv4ToRow;
      return true;
    }
  }
  const auto& header = header_at<Ipv6Header>(packet.data + ip);
  if (type_before_ip() == Be16{ether_type::kIpv6} && is_plain(header, packet.length - ip)) {
    burst.tuple_row[i] = packet.data + ip + kIpv6ToRow;
    burst.ingress[i] |= CachedAction::kIsIpv6 | (header.next_header & CachedAction::kIsUdp);
    burst.ipv6 |= bit_at(i);
    return true;
  }
  burst.tuple_row[i] = &no_frame_[kIpv4ToRow];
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
  simd::store(&burst.ttl_protocol_checksum[first], protocol_word);
  simd::store(&burst.source[first], source);
  simd::store(&burst.destination[first], destination);
  simd::store(&burst.ports[first], ports);

  const Words is_ipv6 = where((column(burst.ingress) & CachedAction::kIsIpv6) != 0);
  const Words protocol = protocol_word >> 8U & 0xffU;
  const Words ingress = column(burst.ingress) | (protocol & CachedAction::kIsUdp & ~is_ipv6);
  simd::store(&burst.ingress[first], ingress);

  const Words is_tcp = where((ingress & CachedAction::kIsUdp) == 0);
  const Words shortest = kShortestDatagram + (is_tcp & kTcpOverUdp);
  const Words total_length = (version_and_length >> 8U & 0xff00U) | version_and_length >> 24U;
  const Words flaws =
      ((version_and_length & 0xffU) ^ 0x45U) | (fragment & kFragmentBits) |
      (protocol ^ protocol_in(ingress)) |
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

template <typename Words>
void BurstParser::hash_ipv4(ParsedBurst& burst) const {
  const std::size_t count = burst.packets.size();
  const std::uint32_t* sources = burst.source.data();
  const std::uint32_t* all_ports = burst.ports.data();

  // A member's answers are keyed by its front. Requests and answers alternate at random, so the
  // answers are first marked without a branch.
  const Services& services = steering_->services();
  BurstMask answers = 0;
  for (std::size_t i = 0; i < count && !services.empty(); i += simd::kLanes<Words>) {
    const auto source = simd::load<Words>(&sources[i]);
    answers |= simd::bits_of(simd::where<Words>(services.may_be_ipv4_member(source))) << i;
  }
  Column<std::uint32_t> fronted_sources;
  Column<std::uint32_t> fronted_ports;
  if (answers &= burst.simple& ~burst.ipv6; answers != 0) {
    sources = (fronted_sources = burst.source).data();
    all_ports = (fronted_ports = burst.ports).data();
    for_each_bit(answers, [&](std::size_t i) {
      const auto protocol = static_cast<std::uint8_t>(burst.ttl_protocol_checksum[i] >> 8U);
      services.replace_member(header_at<Be32>(reinterpret_cast<std::uint8_t*>(&fronted_sources[i])),
                              header_at<Be16>(reinterpret_cast<std::uint8_t*>(&fronted_ports[i])),
                              protocol);
    });
  }

  const auto key_at = [&](std::size_t i) {
    return TupleLanes<Words>{.source = simd::load<Words>(&sources[i]),
                             .destination = simd::load<Words>(&burst.destination[i]),
                             .ports = simd::load<Words>(&all_ports[i])};
  };
  const FlowHasher hasher = hasher_;
  for (std::size_t i = 0; i < count; i += simd::kLanes<Words>) {
    const Words scope = scope_in(simd::load<Words>(&burst.ingress[i]));
    simd::store(&burst.tag[i], hasher.low_half(key_at(i), scope) | FlowIndex::tag_of(0));
  }
  if (steering_->is_grouped()) {
    for (std::size_t i = 0; i < count; ++i) {
      burst.shard[i] = steering_->shard_of(
          std::bit_cast<Tuple4>(std::array{sources[i], burst.destination[i], all_ports[i]}));
    }
    return;
  }
  for (std::size_t i = 0; i < count; i += simd::kLanes<Words>) {
    simd::store(&burst.shard[i], steering_->ungrouped_shard_of(key_at(i)));
  }
}

void BurstParser::hash_ipv6(std::size_t i, ParsedBurst& burst) const {
  const KeyScope scope = scope_in(burst.ingress[i]);
  const auto hash = [&](const Tuple6& key) {
    burst.tag[i] = FlowIndex::tag_of(hasher_.in_scope(key, scope));
    burst.shard[i] = steering_->shard_of(key);
  };
  const Tuple6& tuple = burst.tuple6(i);
  if (!steering_->services().may_be_member(tuple.source)) {
    hash(tuple);
    return;
  }
  Tuple6 key = tuple;
  steering_->services().replace_member(key.source, key.ports.source,
                                       static_cast<std::uint8_t>(scope));
  hash(key);
}

}  // namespace flowshift
