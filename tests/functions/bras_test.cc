#include <gmock/gmock.h>

#include "tests/functions/subscribers.h"

namespace flowshift::test::gateway {
namespace {

const Bytes kOwnMac = words({0x0200, 0, 1});
const Bytes kHopMac = words({0x0200, 0, 2});
const Bytes kHostMac = words({0x0200, 0, 7});
const Bytes kOwn = words({0xc000, 0x0201});
const Bytes kPeer = words({0xc000, 0x0202});
constexpr std::size_t kKey = 100 << 12 | 7;

Config bras(const std::string& more = "") {
  return subscriber_config(
      {{"bras",
        R"({"subscribers": {"outer": 100, "inner": "1-9"}, "address": "192.0.2.1", "peer": "192.0.2.2",
      "mac": "02-00-00-00-00-01", "next_hop": "0200.0000.0002")" +
            more + "}"}});
}

Bytes datagram(const std::string& source, const std::string& destination) {
  return tail(Datagram{.source = source, .destination = destination}.frame(), 14);
}
Bytes from_host(const std::string& host = "10.0.0.1") { return datagram(host, "198.51.100.1"); }
Bytes to_host(const std::string& host = "10.0.0.1") { return datagram("198.51.100.1", host); }

Bytes tunnelled(const Bytes& from, const Bytes& to, std::size_t key, const Bytes& inner,
                std::size_t tos = 0) {
  const Bytes ip = words({0x4500 | tos, 28 + inner.size(), 0, 0x4000, 0x402f, 0}) + from + to;
  return words({0x0800}) + with_word(ip, 10, internet_checksum(ip)) +
         words({0x2000, 0x0800, key >> 16U, key}) + inner;
}
Bytes upstream(const Bytes& inner, const Bytes& link = tags(100, 7)) {
  return kOwnMac + kHostMac + link + inner;
}
Bytes downstream(const Bytes& inner, std::size_t key = kKey) {
  return kOwnMac + kHopMac + tunnelled(kPeer, kOwn, key, inner);
}

Bytes arp(std::size_t operation, const Bytes& sender, const Bytes& target) {
  return words({1, 0x0800, 0x0604, operation}) + sender + target;
}

class Gateway : public testing::Test {
 protected:
  Bytes pass(std::uint8_t port, const Bytes& frame, std::optional<std::size_t> wire_length = {}) {
    const std::size_t number = rig_->host.offer_on(port, frame, wire_length);
    rig_->run();
    const auto& sent = rig_->host.sent;
    return !sent.empty() && sent.back().number == number ? sent.back().frame() : Bytes();
  }

  std::string fate(std::uint8_t port, const Bytes& frame) {
    Counts before = rig_->drops();
    pass(port, frame);
    for (const auto& [reason, count] : rig_->drops()) {
      if (count != before[reason]) return reason;
    }
    return "forwarded";
  }

  std::optional<Rig> rig_{bras(R"(, "gateways": "10.0.0.254", "hosts": 2)")};
};

TEST(BrasArguments, AreRefusedWithThePlaceAndTheCause) {
  const std::pair<std::string, std::string> cases[] = {
      {R"("address": "2001:db8::1")", ".address: must be an IPv4 address"},
      {R"("peer": "192.0.2.1")", ".peer: must differ from 'address'"},
      {R"("mac": "02:00:00:00:00")", ".mac: must be a MAC address"},
      {R"("mac": "02:00:00:00:00:0g")", ".mac: must be a MAC address"},
      {R"("next_hop": "ff:ff:ff:ff:ff:ff")", ".next_hop: must be a unicast MAC address"},
      {R"("hosts": 0)", ".hosts: must be a whole number from 1 to 64"},
  };
  for (const auto& [arguments, message] : cases) {
    EXPECT_THAT(problems_of(bras(", " + arguments)),
                testing::StartsWith("chains.0.functions.0.bras" + message));
  }
  Config followed = bras();
  followed.chains[0].functions.push_back({"synthetic", R"({"cost": "1ns"})"});
  EXPECT_THAT(problems_of(followed),
              testing::HasSubstr("cannot follow a function that terminates tunnels"));
}

TEST_F(Gateway, TradesTagsAndPaddingForATunnel) {
  const Bytes expected = kHopMac + kOwnMac + tunnelled(kOwn, kPeer, kKey, from_host());
  EXPECT_EQ(pass(kAccess, upstream(from_host())), expected);
  EXPECT_EQ(expected.size(), upstream(from_host()).size() + 20);
  EXPECT_EQ(pass(kAccess, upstream(from_host() + Bytes(9, 0xee))), expected);
  EXPECT_EQ(rig_->host.sent.back().extent.wire_length, expected.size());
}

TEST_F(Gateway, CopiesTheDscpButNotEcn) {
  const Bytes marked = with_word(from_host(), 0, 0x45bb);
  EXPECT_EQ(tail(pass(kAccess, upstream(marked)), 12), tunnelled(kOwn, kPeer, kKey, marked, 0xb8));
}

TEST_F(Gateway, RestoresTheTagsThatItLearned) {
  EXPECT_EQ(fate(kNetwork, downstream(to_host())), "bras_unknown_host");
  const Bytes link = words({0x9100, 0xa000 | 100, 0x8100, 0x3007, 0x0800});
  pass(kAccess, upstream(from_host(), link));
  EXPECT_EQ(pass(kNetwork, downstream(to_host())), kHostMac + kOwnMac + link + to_host());
  EXPECT_EQ(rig_->total(&CoreStats::flows), 1);
  // The same address on another line is another host.
  EXPECT_EQ(fate(kNetwork, downstream(to_host(), kKey + 1)), "bras_unknown_host");
}

TEST_F(Gateway, KeepsAHeaderOnlyCapturesLengths) {
  const Bytes frame = upstream(from_host());
  EXPECT_EQ(pass(kAccess, first(frame, 46), frame.size()), first(pass(kAccess, frame), 66));
  EXPECT_EQ(rig_->host.sent[0].extent.wire_length, frame.size() + 20);
}

TEST_F(Gateway, ForgetsTheHostThatWasSilentForLongest) {
  for (const char* host : {"10.0.0.1", "10.0.0.2", "10.0.0.1", "10.0.0.3"})
    pass(kAccess, upstream(from_host(host)));
  EXPECT_EQ(fate(kNetwork, downstream(to_host("10.0.0.1"))), "forwarded");
  EXPECT_EQ(fate(kNetwork, downstream(to_host("10.0.0.2"))), "bras_unknown_host");
  EXPECT_EQ(fate(kNetwork, downstream(to_host("10.0.0.3"))), "forwarded");
  EXPECT_EQ(rig_->counts("edge/bras")["hosts_learned"], 3);
}

TEST_F(Gateway, CarriesDhcpForAHostWithoutAnAddress) {
  const Bytes offer = to_host("255.255.255.255");
  EXPECT_EQ(fate(kNetwork, downstream(offer)), "bras_unknown_host");
  EXPECT_EQ(fate(kNetwork, downstream(to_host("0.0.0.0"))), "bras_unknown_host");
  EXPECT_EQ(fate(kAccess, upstream(datagram("0.0.0.0", "255.255.255.255"))), "forwarded");
  EXPECT_EQ(pass(kNetwork, downstream(offer)), Bytes(6, 0xff) + kOwnMac + tags(100, 7) + offer);
}

TEST_F(Gateway, BroadcastsAnOfferToAnAddressThatNobodyHasYet) {
  pass(kAccess, upstream(datagram("0.0.0.0", "255.255.255.255")));
  const Bytes offer = with_word(to_host("10.0.0.9"), 22, 68);
  EXPECT_EQ(pass(kNetwork, downstream(offer)), Bytes(6, 0xff) + kOwnMac + tags(100, 7) + offer);
  EXPECT_EQ(fate(kNetwork, downstream(to_host("10.0.0.9"))), "bras_unknown_host");
}

TEST_F(Gateway, LearnsFromArpAndAnswersOnlyForItsGateways) {
  const Bytes link = tags(100, 7, 0x0806);
  const Bytes host = kHostMac + words({0x0a00, 1});
  const Bytes gateway = words({0x0a00, 254});
  EXPECT_EQ(fate(kAccess, upstream(arp(1, host, Bytes(6) + words({0x0a00, 9})), link)), "bras_arp");
  EXPECT_EQ(fate(kNetwork, downstream(to_host())), "forwarded");
  EXPECT_EQ(fate(kAccess, upstream(arp(1, kHostMac + Bytes(4), Bytes(6) + gateway), link)),
            "bras_arp");

  const Bytes question = Bytes(6, 0xff) + kHostMac + link + arp(1, host, Bytes(6) + gateway);
  EXPECT_EQ(pass(kAccess, question), upstream(arp(2, kOwnMac + gateway, host), link));
  EXPECT_TRUE(rig_->host.sent.back().turned_back);
}

TEST_F(Gateway, NamesEveryDrop) {
  pass(kAccess, upstream(from_host()));
  const Bytes stranger = words({0xc000, 0x0209});
  const Bytes jumbo = with_word(first(from_host(), 1501), 2, 1501);
  const std::tuple<std::uint8_t, Bytes, std::string> cases[] = {
      {kAccess, upstream(from_host(), tags(100, 10)), "unknown_subscriber"},
      {kNetwork, downstream(to_host(), kKey + 3), "unknown_subscriber"},
      {kNetwork, downstream(to_host(), kKey | 1U << 24U), "unknown_subscriber"},
      {kAccess, upstream(Bytes(40), tags(100, 7, 0x86dd)), "bras_not_ipv4"},
      {kNetwork, with_word(downstream(to_host()), 36, 0x86dd), "bras_not_ipv4"},
      {kAccess, upstream(jumbo), "bras_too_long"},
      {kAccess, upstream(with_word(first(jumbo, 1500), 2, 1500)), "forwarded"},
      {kAccess, upstream(first(from_host(), 30)), "malformed"},
      {kAccess, upstream(first(from_host(), 10)), "malformed"},
      {kAccess, upstream(Bytes(10), tags(100, 7, 0x0806)), "malformed"},
      {kAccess, with_word(upstream(from_host()), 6, 0x0100), "malformed"},
      {kNetwork, with_word(downstream(to_host()), 24, 1), "malformed"},
      {kNetwork, downstream(first(to_host(), 30)) + Bytes(20), "malformed"},
      {kNetwork, kOwnMac + kHopMac + tunnelled(stranger, kOwn, kKey, to_host()),
       "bras_not_from_peer"},
      {kNetwork, upstream(to_host()), "bras_not_from_peer"},
      {kNetwork, kOwnMac + kHopMac + tunnelled(kPeer, stranger, kKey, to_host()), "no_chain"},
      // A subscriber cannot pose as the peer, and nothing crosses outside a tunnel.
      {kAccess, downstream(to_host()), "no_chain"},
      {kAccess, arp_frame(), "no_chain"},
  };
  for (const auto& [port, frame, reason] : cases)
    EXPECT_EQ(fate(port, frame), reason) << testing::PrintToString(frame);

  rig_->pass(upstream(from_host()));
  EXPECT_EQ(rig_->drops()["bras_no_room"], 1);
}

}  // namespace
}  // namespace flowshift::test::gateway
