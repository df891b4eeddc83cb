// forward_plain() must do what process() would. IP options keep a packet from the short cut, so two
// engines get the same random connections, one with options and one without.
#include <gmock/gmock.h>

#include "tests/engine/support/rig.h"
#include "workers/base/random.h"

namespace flowshift::test::short_cut {
namespace {

constexpr std::size_t kIp = 14;
constexpr std::size_t kAddresses = kIp + 12;
constexpr std::size_t kFlagsInTcp = 13;

// Never padded by the options, so `monitor` counts the same bytes.
constexpr std::size_t kWireLength = 200;

std::size_t transport_of(const Bytes& frame) { return kIp + std::size_t{4} * (frame[kIp] & 15U); }

// The addresses and all behind the IP header; nothing for a packet that was dropped.
Bytes essence(const Bytes& frame) {
  if (frame.empty()) return {};
  EXPECT_EQ(internet_checksum({&frame[kIp], &frame[transport_of(frame)]}), 0);
  return Bytes(&frame[kAddresses], &frame[kAddresses + 8]) +
         Bytes(&frame[transport_of(frame)], frame.data() + frame.size());
}

Datagram reply_to(const Bytes& frame, std::uint8_t protocol) {
  const auto address = [&](std::size_t at) {
    std::array<char, INET_ADDRSTRLEN> text{};
    return std::string(inet_ntop(AF_INET, &frame[at], text.data(), text.size()));
  };
  const auto port = [&](std::size_t at) {
    return static_cast<std::uint16_t>(frame[at] * 256 + frame[at + 1]);
  };
  return {.source = address(kAddresses + 4),
          .destination = address(kAddresses),
          .source_port = port(transport_of(frame) + 2),
          .destination_port = port(transport_of(frame)),
          .protocol = protocol};
}

Bytes with_flags(const Datagram& datagram, std::uint8_t flags) {
  Bytes frame = datagram.frame();
  if (datagram.protocol == kTcp) frame[transport_of(frame) + kFlagsInTcp] = flags;
  return frame;
}

TEST(ShortCut, ChangesNothingThatCanBeSeen) {
  const FunctionConfig firewall{
      "firewall", R"({"default": "deny", "rules": [{"allow": "src net 10.0.0.0/8"}]})"};
  const FunctionConfig strict{"firewall", R"({"default": "allow", "strict": true})"};
  const FunctionConfig nat{"nat", R"({"inside": "10.0.0.0/8", "addresses": "203.0.113.1"})"};
  const FunctionConfig balancer{
      "loadbalancer", R"({"address": "198.51.100.1:80", "backends": ["192.0.2.1", "192.0.2.2"]})"};
  constexpr std::array<std::uint8_t, 12> kFlags{0x10, 0x10, 0x10, 0x10, 0x18, 0x02,
                                                0x02, 0x12, 0x11, 0x04, 0x03, 0x00};
  const std::vector<FunctionConfig> chains[] = {
      {firewall}, {strict}, {nat}, {balancer}, {firewall, nat, balancer}};
  for (const std::vector<FunctionConfig>& functions : chains) {
    Rig quick(config_of(functions));
    Rig slow(config_of(functions));
    Random random(functions.size());
    std::vector<Datagram> known;
    for (std::uint16_t flow = 0; flow < 12; ++flow) {
      known.push_back({.destination = flow % 3 == 0 ? "198.51.100.2" : "198.51.100.1",
                       .source_port = static_cast<std::uint16_t>(5000 + flow),
                       .protocol = flow % 4 == 0 ? kUdp : kTcp});
    }
    known.resize(24, known[0].reversed());

    for (int step = 0; step < 3000; ++step) {
      const std::size_t flow = random.below(known.size());
      const std::uint8_t flags = kFlags[random.below(kFlags.size())];
      Datagram datagram = known[flow];
      const Bytes left = quick.pass(with_flags(datagram, flags), kWireLength);
      datagram.options = {1, 1, 1, 1};
      ASSERT_EQ(essence(left), essence(slow.pass(with_flags(datagram, flags), kWireLength)))
          << step;
      if (flow < 12 && !left.empty()) known[flow + 12] = reply_to(left, datagram.protocol);

      // Which flows outlive a pause shows what the functions made of the flags.
      if (!random.chance(0.02)) continue;
      const Nanos pause = random.below(10 * kMinute);
      quick.idle_for(pause);
      slow.idle_for(pause);
      ASSERT_EQ(quick.shared_state().shard(0).table.size(),
                slow.shared_state().shard(0).table.size())
          << step;
    }
    EXPECT_GT(quick.host.sent.size(), 500);
    EXPECT_EQ(quick.drops(), slow.drops());
    for (const FunctionConfig& function : functions) {
      EXPECT_EQ(quick.counts("edge/" + function.type), slow.counts("edge/" + function.type));
    }
  }
}

}  // namespace
}  // namespace flowshift::test::short_cut
