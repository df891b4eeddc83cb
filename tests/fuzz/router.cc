// The input is a few frames, which each arrive on both ports of a routed hop. Each is forwarded or
// counted, none is touched beyond its end, and all that the hop sends is well formed.

#include "workers/live/router/router.h"

#include <array>

#include "tests/fuzz/frames.h"
#include "tests/fuzz/target.h"
#include "tests/live/memory_port.h"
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
    if (ethernet.type == Be16{ether_type::kArp}) continue;
    require(!is_group(ethernet.destination), "it sent IP to a group");
    require(holds_ipv4_header(frame), "it sent neither ARP nor IPv4");
    require(checksum_of_header(frame) == Be16{0}, "it sent a wrong checksum");
    const auto& ip = header_at<Ipv4Header>(&frame[kIpOffset]);
    require(kIpOffset + ip.total_length.value() <= frame.size(), "it sent part of a packet");
    require(ip.time_to_live != 0, "it sent an expired packet");
  }
}

// The addresses are those of the seeds.
class Subject {
 public:
  ~Subject() { router_.abandon(exits_); }

  void play(std::span<const std::uint8_t> input) {
    for (const FuzzedFrame& frame : frames_in(input)) {
      for (PortId port = 0; port < ports_.size(); ++port) receive(repaired(frame.bytes), port);
    }
    // Long enough to give up on a silent neighbour.
    for (unsigned step = 0; accounted() != received_; ++step) {
      require(step <= Resolver::kAttempts, "a packet was neither sent nor counted");
      router_.admit({}, exits_, now_ += Resolver::kRetryAfter);
    }
    check_sent(inside_);
    check_sent(outside_);
  }

 private:
  void receive(Bytes frame, PortId port) {
    ++received_;
    now_ += kMillisecond;
    Packet packet = packet_of(std::move(frame), port);
    if (router_.admit({&packet, 1}, exits_, now_) == 0) return;
    const std::array batch{&packet};
    router_.send(TxBatch(batch), exits_, now_);
  }

  std::uint64_t accounted() const {
    std::uint64_t count = exits_.packets_out();
    for (std::size_t reason = 0; reason < kDropNames.size(); ++reason) {
      count += exits_.dropped(static_cast<Drop>(reason));
    }
    return count;
  }

  MemoryPort inside_{{.address = "10.0.0.1/16"}, 0};
  MemoryPort outside_{{.address = "203.0.113.1/24",
                       .routes = {{"0.0.0.0/0", "203.0.113.254"}},
                       .proxy_arp = {"203.0.113.16/28"}},
                      1};
  std::array<Port*, 2> ports_{&inside_, &outside_};
  HeapDriver driver_;
  TxPorts exits_{0, driver_, ports_};
  Router router_{ports_};
  Nanos now_ = kHour;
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
