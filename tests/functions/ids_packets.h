// Datagrams and TCP segments with a payload of the test's choice.
#pragma once

#include <string>

#include "tests/engine/support/rig.h"

namespace flowshift::test::intrusion {

constexpr std::uint8_t kSyn = TcpHeader::kSyn;
constexpr std::uint8_t kAck = TcpHeader::kAck;
constexpr std::uint8_t kRst = TcpHeader::kRst;

inline Bytes bytes_of(const std::string& text) { return {text.begin(), text.end()}; }

// The headers of `datagram`, with `body` in place of its transport header and payload.
inline Bytes carrying(const Datagram& datagram, const Bytes& body) {
  const Bytes model = datagram.frame();
  Layout layout{};
  parse(model, model.size(), layout);
  const std::size_t length = layout.transport_offset - layout.network_offset + body.size();
  const Bytes frame = first(model, layout.transport_offset) + body;
  return layout.network == Network::kIpv4
             ? with_word(frame, layout.network_offset + 2, length)
             : with_word(frame, layout.network_offset + 4, length - 40);
}

inline Bytes udp(const std::string& text, const Datagram& datagram = {}) {
  return carrying(datagram,
                  words({datagram.source_port, datagram.destination_port, 8 + text.size(), 0}) +
                      bytes_of(text));
}

// One end of a TCP connection. Offsets count from the first byte after its SYN.
struct Peer {
  Bytes body(std::uint32_t offset, const std::string& text, std::uint8_t flags,
             std::uint32_t received) const {
    const std::uint32_t sequence = origin + offset;
    const std::uint32_t ack = peer_origin + received;
    return words({datagram.source_port, datagram.destination_port, sequence >> 16U, sequence,
                  ack >> 16U, ack, 0x5000U | flags, 512, 0, 0}) +
           bytes_of(text);
  }
  Bytes send(std::uint32_t offset, const std::string& text, std::uint8_t flags = kAck) const {
    return carrying(datagram, body(offset, text, flags, 0));
  }
  Bytes ack(std::uint32_t received) const {
    return carrying(datagram, body(0, "", kAck, received));
  }
  Bytes syn(std::uint8_t flags = kSyn) const { return send(-1, "", flags); }
  Peer other() const { return {datagram.reversed(), peer_origin, origin}; }

  Datagram datagram{.protocol = kTcp};
  std::uint32_t origin = 0xffff'fffe;  // So that every test crosses the wrap.
  std::uint32_t peer_origin = 70'000;
};

inline std::uint64_t inspection_memory_of(const Rig& rig) {
  const SharedState& state = rig.shared_state();
  const std::vector<Gauge> gauges = state.chains.gauges();
  return std::ranges::find(gauges, "ids_inspection_memory_bytes", &Gauge::name)->value;
}

}  // namespace flowshift::test::intrusion
