// The input is a few frames, which each arrive on both ports of a routed hop. Each is forwarded or
// counted, none is touched beyond its end, and all that the hop sends is well formed.

#include <array>

#include "tests/fuzz/frames.h"
#include "tests/fuzz/target.h"
#include "tests/live/memory_hop.h"
#include "workers/net/checksum.h"

namespace flowshift::test::forwarding {
namespace {

constexpr std::size_t kIpOffset = sizeof(EthernetHeader);

bool holds_ipv4_header(std::span<const std::uint8_t> frame) {
  return frame.size() >= kIpOffset + sizeof(Ipv4Header) &&
         header_at<EthernetHeader>(frame.data()).type == Be16{ether_type::kIpv4} &&
         frame.size() >= kIpOffset + header_at<Ipv4Header>(&frame[kIpOffset]).header_length();
}

Be16 checksum_of_header(std::span<const std::uint8_t> frame) {
  const std::size_t length = header_at<Ipv4Header>(&frame[kIpOffset]).header_length();
  return Checksum().add(frame.subspan(kIpOffset, length)).field();
}

// The hop answers no damaged header, so mutations would otherwise seldom reach its ICMP.
Bytes repaired(Bytes frame) {
  if (!holds_ipv4_header(frame)) return frame;
  auto& ip = header_at<Ipv4Header>(&frame[kIpOffset]);
  ip.checksum = Be16{0};
  ip.checksum = checksum_of_header(frame);
  return frame;
}

void check_sent(MemoryPort& port) {
  for (const Bytes& frame : port.take_sent()) {
    require(frame.size() >= kIpOffset, "it sent a runt");
    const auto& ethernet = header_at<EthernetHeader>(frame.data());
    require(ethernet.source == port.mac(), "it sent in another's name");
    const LinkHeader header = link_header_of(frame);
    if (header.type == Be16{ether_type::kArp}) continue;
    require(!is_group(ethernet.destination), "it sent IP to a group");
    if (header.vlan != 0 || header.type == Be16{ether_type::kIpv6}) continue;
    require(holds_ipv4_header(frame), "it sent neither ARP nor IP");
    require(checksum_of_header(frame) == Be16{0}, "it sent a wrong checksum");
    const auto& ip = header_at<Ipv4Header>(&frame[kIpOffset]);
    require(kIpOffset + ip.total_length.value() <= frame.size(), "it sent part of a packet");
    require(ip.time_to_live != 0, "it sent an expired packet");
  }
}

// The addresses are those of the seeds.
class Subject : MemoryHop {
 public:
  ~Subject() { router.abandon(tx_ports); }

  void play(std::span<const std::uint8_t> input) {
    for (const FuzzedFrame& frame : frames_in(input)) {
      for (PortId port = 0; port < ports.size(); ++port) receive(repaired(frame.bytes), port);
    }
    // Long enough to give up on a silent neighbour.
    for (unsigned step = 0; accounted() != received_; ++step) {
      require(step <= Resolver::kAttempts, "a packet was neither sent nor counted");
      router.admit({}, tx_ports, now += Resolver::kRetryAfter);
    }
    kernel->delivered.clear();
    kernel->asked.clear();
    check_sent(inside);
    check_sent(outside);
  }

 private:
  void receive(const Bytes& frame, PortId port) {
    ++received_;
    kernel->tell(PortVlan(1), "203.0.113.254", {2, 0, 0, 0, 1, 1});
    now += kMillisecond;
    Packet packet = packet_of(frame, port);
    if (router.admit({&packet, 1}, tx_ports, now) == 0) return;
    const std::array batch{&packet};
    router.send(TxBatch(batch), tx_ports, now);
  }

  std::uint64_t accounted() const {
    std::uint64_t count = tx_ports.packets_out();
    for (std::size_t reason = 0; reason < kDropNames.size(); ++reason) {
      count += tx_ports.dropped(static_cast<Drop>(reason));
    }
    return count;
  }

  std::uint64_t received_ = 0;
};

}  // namespace
}  // namespace flowshift::test::forwarding

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  // Its tables take long to make, so inputs share them.
  static flowshift::test::forwarding::Subject subject;
  subject.play({data, size});
  return 0;
}
