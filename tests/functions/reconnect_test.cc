// A new TCP connection on the addresses and ports of an old one.

#include <gmock/gmock.h>

#include "tests/engine/support/rig.h"

namespace flowshift::test::reconnect {
namespace {

using testing::IsEmpty;

constexpr unsigned kSyn = TcpHeader::kSyn;
constexpr unsigned kAck = TcpHeader::kAck;
constexpr unsigned kFin = TcpHeader::kFin;
constexpr unsigned kRst = TcpHeader::kRst;

// Its checksum is wrong, which nothing looks at.
Bytes segment(const Datagram& way, unsigned flags, std::uint16_t sequence,
              std::uint16_t acknowledgement = 0) {
  const Bytes frame = way.frame();
  const std::size_t at = frame.size() - 13 - sizeof(TcpHeader);
  return with_word(with_word(with_word(frame, at + 6, sequence), at + 10, acknowledgement), at + 12,
                   0x5000 | flags);
}

class Reconnect : public testing::TestWithParam<Datagram> {
 protected:
  void connect(const Datagram& from, std::uint16_t origin) {
    pass(segment(from, kSyn, origin));
    pass(segment(from.reversed(), kSyn | kAck, origin + 50, origin + 1));
    pass(segment(from, kAck, origin + 1, origin + 51));
  }
  void pass(const Bytes& frame) { EXPECT_EQ(rig_.pass(frame), frame); }
  std::uint64_t flows() const { return rig_.total(&CoreStats::flows); }

  Datagram out_ = GetParam();
  Datagram back_ = out_.reversed();
  Rig rig_{config_of({{"firewall", R"({"rules": [{"allow": "dst port 80"}]})"}, {"monitor"}})};
};
INSTANTIATE_TEST_SUITE_P(
    Versions, Reconnect,
    testing::Values(Datagram{.protocol = kTcp},
                    Datagram{.source = "fd00::1", .destination = "2001:db8::1", .protocol = kTcp}),
    [](const auto& each) { return each.index == 0 ? "Ipv4" : "Ipv6"; });

TEST_P(Reconnect, IsANewFlowHoweverTheOldOneEnded) {
  const std::vector<std::vector<Bytes>> endings{
      {},
      {segment(out_, kRst, 1)},
      {segment(back_, kRst, 1)},
      {segment(out_, kFin | kAck, 1)},
      {segment(out_, kFin | kAck, 1), segment(back_, kFin | kAck, 1)},
  };
  std::uint16_t origin = 100;
  connect(out_, origin);
  for (const std::vector<Bytes>& ending : endings) {
    const std::uint64_t before = flows();
    for (const Bytes& frame : ending) pass(frame);
    connect(out_, origin += 100);
    EXPECT_EQ(flows(), before + 1);
    EXPECT_EQ(rig_.shared_state().shard(0).table.size(), 1);
  }
}

TEST_P(Reconnect, IsNotARepeatedSyn) {
  pass(segment(out_, kSyn, 100));
  connect(out_, 100);
  EXPECT_EQ(flows(), 1);
}

TEST_P(Reconnect, AfterARefusalWithTheSameSynLastsAsAnyConnection) {
  pass(segment(out_, kSyn, 100));
  pass(segment(back_, kRst | kAck, 0, 101));
  connect(out_, 100);
  rig_.idle_for(kHour);
  pass(segment(back_, kAck, 151, 101));
}

TEST_P(Reconnect, FromTheOtherEndIsJudgedByTheRulesAndLeavesTheOldOneAlone) {
  connect(out_, 100);
  EXPECT_THAT(rig_.pass(segment(back_, kSyn, 900)), IsEmpty());
  rig_.idle_for(kHour);
  pass(segment(back_, kAck, 151, 101));
  EXPECT_EQ(rig_.drops(), (Counts{{"firewall_denied", 1}}));
}

TEST_P(Reconnect, ThatIsNeverCompletedEndsNothing) {
  connect(out_, 100);
  pass(segment(back_, kRst, 7));  // As a server answers an ACK that it cannot accept.
  pass(segment(back_, kAck, 151, 101));
  for (std::uint16_t forged = 1000; forged < 1010; ++forged) pass(segment(out_, kSyn, forged));
  EXPECT_EQ(rig_.shared_state().shard(0).table.size(), 2);
  rig_.idle_for(kHour);
  pass(segment(back_, kAck, 151, 101));
  EXPECT_EQ(rig_.shared_state().shard(0).table.size(), 1);
}

}  // namespace
}  // namespace flowshift::test::reconnect
