#include <fmt/format.h>
#include <gmock/gmock.h>

#include "modules/firewall/classifier.h"
#include "tests/engine/support/rig.h"
#include "workers/base/random.h"

namespace flowshift::test::firewall_test {
namespace {

using testing::HasSubstr;
using testing::IsEmpty;

constexpr std::uint8_t kSyn = TcpHeader::kSyn;
constexpr std::uint8_t kAck = TcpHeader::kAck;
constexpr std::uint8_t kFin = TcpHeader::kFin;
constexpr std::uint8_t kRst = TcpHeader::kRst;

FunctionConfig firewall(const std::string& rules, const std::string& more = "") {
  return {"firewall", fmt::format(R"({{"rules": [{}]{}}})", rules, more)};
}
FunctionConfig denying(const std::string& filter) {
  return firewall(fmt::format(R"({{"deny": "{}"}})", filter), R"(, "default": "allow")");
}
FunctionConfig outbound_only(const std::string& more = "") {
  return firewall(R"({"allow": "src net 10.0.0.0/8 or src net 2001:db8:1::/48"})", more);
}
FunctionConfig nat() { return {"nat", R"({"inside": "10.0.0.0/8", "addresses": "203.0.113.1"})"}; }

Datagram tcp4(std::uint16_t to = 80) { return {.destination_port = to, .protocol = kTcp}; }
Datagram over_ipv6(Datagram datagram) {
  datagram.source = "2001:db8:1::1";
  datagram.destination = "2001:db8:2::1";
  if (datagram.protocol == kIcmp) datagram.protocol = kIcmpv6;
  return datagram;
}

Layout layout_of(const Bytes& frame) {
  Layout layout{};
  parse(frame, frame.size(), layout);
  return layout;
}

// The checksum is left wrong, which a firewall ignores.
Bytes flagged(const Datagram& datagram, std::uint8_t flags) {
  const Bytes frame = datagram.frame();
  return with_word(frame, layout_of(frame).transport_offset + 12, 0x5000U | flags);
}

Bytes icmp_of_type(Datagram datagram, std::uint8_t type) {
  datagram.protocol = kIcmp;
  return with_word(datagram.frame(), 34, std::size_t{type} << 8U);
}

// "Time exceeded" from a router, about an untagged frame.
Bytes error_about(const Bytes& frame) {
  const Bytes quote(frame.begin() + 14, frame.end());
  const Bytes link = first(frame, 14);
  if (layout_of(frame).network == Network::kIpv4) {
    return link + words({0x4500, 28 + quote.size(), 0, 0, 0x4001, 0, 0xc000, 0x0201}) +
           Bytes(&frame[26], &frame[30]) + words({0x0b00, 0, 0, 0}) + quote;
  }
  return link + words({0x6000, 0, 8 + quote.size(), 0x3a40, 0x2001, 0xdb8, 9, 0, 0, 0, 0, 1}) +
         Bytes(&frame[22], &frame[38]) + words({0x0300, 0, 0, 0}) + quote;
}

// The part of a datagram that begins `offset` times eight bytes in. More follow the first.
Bytes fragment_of(Datagram datagram, std::uint16_t id, std::uint16_t offset) {
  const bool is_last = offset == 6;
  if (datagram.source.find(':') == std::string::npos) {
    datagram.id = id;
    datagram.fragment = offset | (is_last ? 0 : 0x2000);
  } else {
    datagram.first_extension = protocol::kFragment;
    datagram.options = words({datagram.protocol * 256U, offset * 8U + (is_last ? 0 : 1), 0, id});
    datagram.fragment = offset;
  }
  return datagram.frame();
}

struct Wall : Rig {
  explicit Wall(std::vector<FunctionConfig> functions) : Rig(config_of(std::move(functions), 2)) {}

  bool passes(const Bytes& frame) { return !pass(frame).empty(); }
  bool passes(const Datagram& datagram) { return passes(datagram.frame()); }
  bool connects(const Datagram& out) {
    return passes(flagged(out, kSyn)) && passes(flagged(out.reversed(), kSyn | kAck)) &&
           passes(flagged(out, kAck));
  }
  Counts hits() const { return counts("edge/firewall"); }
  std::size_t entries() { return engine.shared_state().shard(0).table.size(); }
};

TEST(Firewall, RefusesBadArgumentsWithThePlaceAndTheCause) {
  const std::string long_rule =
      fmt::format(R"({{"deny": "port {}"}})", fmt::join(std::vector(400, 1), " or "));
  const std::pair<FunctionConfig, std::string> cases[] = {
      {firewall(fmt::to_string(fmt::join(std::vector(9, long_rule), ","))),
       ".rules.3: the long filters up to here would take too long"},
      {denying("tcp prot 23"), ".rules.0.deny: 'tcp prot 23' is not a pcap filter"},
      {denying("ip6 protochain 6"), ".rules.0.deny: 'protochain' is not supported"},
      {denying("vlan 7 and tcp"), ".rules.0: can never match"},
      {denying("arp"), ".rules.0: can never match"},
      {denying(" "), ".rules.0.deny: needs a filter"},
      {firewall(R"("tcp")"), ".rules.0: must be a mapping"},
      {firewall(R"({"allow": "tcp"}, {})"), ".rules.1: needs either 'allow', 'deny' or 'reject'"},
      {firewall(R"({"allow": "tcp", "deny": "udp"})"), ".rules.0: needs either"},
      {firewall(R"({"alow": "tcp"})"), ".rules.0.alow: unknown key 'alow'; did you mean 'allow'?"},
      {firewall(R"({"deny": null})"), ".rules.0.deny: needs a value"},
      {firewall(R"({"deny": "tcp", "name": "default"})"), ".rules.0: the name 'default' is taken"},
      {firewall(R"({"deny": "tcp", "name": "a\nb"})"), ".rules.0.name: must be one line"},
      {firewall("", R"(, "default": "drop")"), ".default: unknown value 'drop'"},
  };
  for (const auto& [function, message] : cases) {
    EXPECT_THAT(problems_of(config_of({function})),
                testing::StartsWith("chains.0.functions.0.firewall" + message));
  }
}

TEST(Firewall, WarnsOfRulesThatCannotWorkWell) {
  const auto warning = [](const FunctionConfig& function) {
    const ChainSet chains(config_of({function}));
    return chains.warnings().empty() ? "" : chains.warnings().front().cause;
  };
  std::vector<std::string> lengths;
  while (lengths.size() < 200) {
    lengths.push_back(fmt::format(R"({{"allow": "len = {}"}})", lengths.size()));
  }
  EXPECT_THAT(warning(firewall(fmt::to_string(fmt::join(lengths, ",")))), HasSubstr("200 rules"));
  EXPECT_THAT(warning(firewall(R"({"deny": "tcp"})")), HasSubstr("denies everything"));
  EXPECT_THAT(warning(firewall(R"({"allow": "arp"})")), HasSubstr("can never match"));
  EXPECT_EQ(warning(outbound_only()), "");
}

TEST(Firewall, TheFirstMatchDecidesAndCountsOnceForAConnection) {
  Wall wall({firewall(R"({"allow": "src host 10.0.0.9"}, {"deny": "port 23", "name": "telnet"},
                         {"allow": "tcp"}, {"deny": "port 80"})")});
  Datagram trusted = tcp4(23);
  trusted.source = "10.0.0.9";
  EXPECT_TRUE(wall.connects(trusted));
  EXPECT_TRUE(wall.connects(tcp4(80)));
  EXPECT_TRUE(wall.connects(over_ipv6(tcp4(80))));
  EXPECT_FALSE(wall.connects(tcp4(23)));
  EXPECT_FALSE(wall.connects(over_ipv6(tcp4(23))));
  EXPECT_FALSE(wall.passes(udp_from(5000, 53)));
  EXPECT_TRUE(wall.passes(arp_frame()));
  EXPECT_EQ(wall.hits(), (Counts{{"rule_1", 1}, {"telnet", 2}, {"rule_3", 2}, {"default", 1}}));
  EXPECT_EQ(wall.drops(), (Counts{{"firewall_denied", 3}}));
}

TEST(Firewall, RepliesAndErrorsPassOnlyForAnAllowedConnectionWhileItsShardMoves) {
  const Datagram echo{.destination_port = 0, .protocol = kIcmp};
  const Datagram gre{.protocol = 47};
  for (const Datagram& ipv4 : {tcp4(), Datagram{}, echo, gre}) {
    for (const Datagram& out : {ipv4, over_ipv6(ipv4)}) {
      SCOPED_TRACE(fmt::format("{}, protocol {}", out.source, out.protocol));
      Wall wall({outbound_only()});
      EXPECT_FALSE(wall.passes(out.reversed()));
      EXPECT_FALSE(wall.passes(error_about(out.frame())));
      EXPECT_EQ(wall.pass(out.frame()), out.frame());
      wall.aim_for({.owner = 1});
      EXPECT_TRUE(wall.passes(out.reversed()));
      EXPECT_TRUE(wall.passes(error_about(out.frame())));
    }
  }
}

TEST(Firewall, AnAllowedIcmpMessageOpensNoWayForOthers) {
  Wall wall(
      {firewall(R"({"allow": "icmp[icmptype] = icmp-tstamp or icmp[icmptype] = icmp-echo"})")});
  const Datagram out{.source_port = 0, .destination_port = 0};
  EXPECT_TRUE(wall.passes(icmp_of_type(out, 13)));
  EXPECT_FALSE(wall.passes(icmp_of_type(out, 5)));
  EXPECT_FALSE(wall.passes(icmp_of_type(out.reversed(), 5)));
  // An echo whose identifier is 0 shares their entry.
  EXPECT_FALSE(wall.passes(icmp_of_type(out.reversed(), 0)));
  EXPECT_TRUE(wall.passes(icmp_of_type(out, 8)));
  EXPECT_TRUE(wall.passes(icmp_of_type(out.reversed(), 0)));
}

TEST(Firewall, AServersPacketOpensNoWayForADeniedClient) {
  Wall wall({denying("tcp dst port 23 or tcp dst port 8080 or icmp[icmptype] = icmp-echo")});
  EXPECT_TRUE(wall.passes(flagged(tcp4(8080).reversed(), kSyn | kAck)));
  EXPECT_FALSE(wall.passes(tcp4(8080)));
  EXPECT_TRUE(wall.passes(tcp4(23).reversed()));
  EXPECT_FALSE(wall.passes(tcp4(23)));
  const Datagram echo{.destination_port = 0, .protocol = kIcmp};
  EXPECT_TRUE(wall.passes(echo.reversed()));
  EXPECT_FALSE(wall.passes(echo));

  EXPECT_TRUE(wall.passes(tcp4(80).reversed()));
  EXPECT_TRUE(wall.passes(tcp4(80)));
  EXPECT_TRUE(wall.passes(tcp4(80)));
  EXPECT_EQ(wall.hits(), (Counts{{"rule_1", 3}, {"default", 5}}));
}

TEST(Firewall, ASynIsJudgedUnlessItBelongsToAnAllowedHandshake) {
  Wall no_syn({denying("tcp[tcpflags] = tcp-syn")});
  EXPECT_TRUE(no_syn.passes(flagged(tcp4(), kAck)));
  EXPECT_FALSE(no_syn.passes(flagged(tcp4(), kSyn)));

  Wall wall({outbound_only()});
  const Bytes inbound_syn = flagged(tcp4().reversed(), kSyn);
  EXPECT_TRUE(wall.passes(flagged(tcp4(), kSyn)));
  EXPECT_TRUE(wall.passes(inbound_syn)) << "a simultaneous open";
  EXPECT_TRUE(wall.connects(tcp4()));
  EXPECT_FALSE(wall.passes(inbound_syn));
  EXPECT_TRUE(wall.passes(flagged(tcp4().reversed(), kRst)));
  EXPECT_FALSE(wall.passes(inbound_syn));
  EXPECT_TRUE(wall.connects(tcp4()));
  EXPECT_EQ(wall.hits(), (Counts{{"rule_1", 2}, {"default", 2}}));
}

TEST(Firewall, EachStateHasItsTimeout) {
  Wall wall({outbound_only(R"(, "tcp_timeout": "40s", "tcp_transitory_timeout": "4s",
                              "udp_timeout": "16s")")});
  ASSERT_TRUE(wall.connects(tcp4(1)) && wall.connects(tcp4(2)));
  wall.pass(flagged(tcp4(2), kFin | kAck));
  wall.pass(flagged(tcp4(2).reversed(), kFin | kAck));
  wall.pass(flagged(tcp4(3), kSyn));
  wall.pass(Datagram{}.frame());
  EXPECT_EQ(wall.entries(), 4);
  wall.idle_for(8 * kSecond);
  EXPECT_EQ(wall.entries(), 2);
  EXPECT_FALSE(wall.passes(tcp4(2).reversed()));
  wall.idle_for(16 * kSecond);
  EXPECT_FALSE(wall.passes(Datagram{}.reversed()));
  EXPECT_TRUE(wall.passes(tcp4(1).reversed()));
  wall.idle_for(48 * kSecond);
  EXPECT_FALSE(wall.passes(tcp4(1).reversed()));
}

TEST(Firewall, StrictTakesOnlyConnectionsThatItSawBegin) {
  Wall wall({firewall("", R"(, "default": "allow", "strict": true)")});
  EXPECT_FALSE(wall.passes(flagged(tcp4(), kAck)));
  EXPECT_FALSE(wall.passes(flagged(tcp4(), kSyn | kFin)));
  EXPECT_FALSE(wall.passes(error_about(tcp4().frame())));
  EXPECT_TRUE(wall.connects(tcp4()));
  EXPECT_TRUE(wall.passes(error_about(tcp4().frame())));
  EXPECT_FALSE(wall.passes(flagged(tcp4(), 0)));
  wall.pass(fragment_of({}, 1, 3));
  wall.idle_for(kSecond);
  EXPECT_EQ(wall.drops(), (Counts{{"firewall_invalid", 5}}));
}

TEST(Firewall, ADeniedFloodTakesNoEntry) {
  Wall wall({denying("udp dst port 19")});
  ASSERT_TRUE(wall.connects(tcp4()));
  const std::size_t flood = 10 * wall.shared_state().config.max_flows;
  for (std::size_t port = 1; port <= flood; ++port) wall.host.offer(udp_from(port, 19));
  wall.run();
  EXPECT_EQ(wall.entries(), 1);
  EXPECT_EQ(wall.drops(), (Counts{{"firewall_denied", flood}}));
  EXPECT_TRUE(wall.connects(tcp4(81)));
}

TEST(Firewall, RulesSeePacketsAsReceivedOnEitherSideOfANat) {
  const FunctionConfig rules = firewall(
      R"({"deny": "dst port 23"}, {"allow": "src net 10.0.0.0/8"}, {"deny": "dst host 203.0.113.1"})");
  for (const auto& chain : {std::vector{rules, nat()}, std::vector{nat(), rules}}) {
    SCOPED_TRACE(chain[0].type + " first");
    Wall wall(chain);
    EXPECT_FALSE(wall.passes(tcp4(23)));
    EXPECT_EQ(wall.entries(), 0);

    const Bytes sent = wall.pass(flagged(tcp4(), kSyn));
    ASSERT_FALSE(sent.empty());
    Datagram reply = tcp4().reversed();
    reply.destination = "203.0.113.1";
    reply.destination_port = layout_of(sent).ports.source.value();
    EXPECT_EQ(wall.pass(reply.frame()), tcp4().reversed().frame());
    EXPECT_TRUE(wall.passes(tcp4()));
    // These two are judged in the middle of the chain.
    EXPECT_FALSE(wall.passes(flagged(reply, kSyn)));
    EXPECT_TRUE(wall.passes(flagged(tcp4(), kSyn)));
    EXPECT_EQ(wall.hits(), (Counts{{"rule_1", 1}, {"rule_2", 2}, {"rule_3", 1}}));
  }
}

TEST(Firewall, ANatChangesNoVerdictInACaptureThatBeginsWithTheServer) {
  const FunctionConfig rules = firewall(
      R"({"deny": "dst port 23"}, {"allow": "src net 10.0.0.0/8"}, {"allow": "src port 80"})");
  for (const auto& chain : {std::vector{rules, nat()}, std::vector{nat(), rules}}) {
    SCOPED_TRACE(chain[0].type + " first");
    Wall wall(chain);
    EXPECT_TRUE(wall.passes(flagged(tcp4().reversed(), kSyn | kAck)));
    EXPECT_TRUE(wall.passes(tcp4()));

    const Datagram from_telnet{.source_port = 23, .destination_port = 5000, .protocol = kTcp};
    EXPECT_TRUE(wall.passes(from_telnet));
    EXPECT_FALSE(wall.passes(from_telnet.reversed()));
    EXPECT_EQ(wall.hits(), (Counts{{"rule_1", 1}, {"rule_2", 2}, {"rule_3", 1}}));
  }
}

TEST(Firewall, RulesSeeAStaticHostsInsideAddressOnEitherSideOfANat) {
  const FunctionConfig one_to_one{"nat", R"({"inside": "10.0.0.0/8", "addresses": "203.0.113.1",
      "static": [{"outside": "203.0.113.1", "inside": "10.0.0.1"}]})"};
  for (const auto& chain :
       {std::vector{outbound_only(), one_to_one}, std::vector{one_to_one, outbound_only()}}) {
    SCOPED_TRACE(chain[0].type + " first");
    Wall wall(chain);
    for (const std::uint8_t flags : {kSyn, kRst, kSyn}) {
      EXPECT_TRUE(wall.passes(flagged(tcp4(), flags)));
    }
    constexpr std::uint8_t kTimestamp = 13;
    EXPECT_TRUE(wall.passes(icmp_of_type({}, kTimestamp)));
    EXPECT_EQ(wall.hits(), (Counts{{"rule_1", 3}}));
  }
}

TEST(Firewall, FieldReport3HeadersAloneWithWrongChecksumsGetTheUsualVerdict) {
  Wall wall({denying("tcp dst port 23"), nat()});
  const auto headers = [](std::uint16_t port) {
    return first(with_word(with_word(tcp4(port).frame(), 24, 0xdead), 50, 0xbeef), 54);
  };
  EXPECT_EQ(wall.pass(headers(80), 1500).size(), 54);
  EXPECT_EQ(wall.pass(first(headers(81), 38), 1500).size(), 38);
  EXPECT_THAT(wall.pass(headers(23), 1500), IsEmpty());
  EXPECT_THAT(wall.pass(first(headers(23), 38), 1500), IsEmpty());
  EXPECT_EQ(wall.drops(), (Counts{{"firewall_denied", 2}}));
}

TEST(Firewall, FieldReport13WholeAndFragmentedDatagramsGetOneVerdict) {
  const FunctionConfig only_53 = firewall(R"({"allow": "udp dst port 53"})");
  for (const FunctionConfig& rules : {only_53, denying("udp dst port 69")}) {
    for (const std::uint16_t port : {53, 69}) {
      const Datagram ipv4{.destination_port = port};
      for (const Datagram& out : {ipv4, over_ipv6(ipv4)}) {
        Wall wall({rules});
        for (const std::uint16_t offset : {6, 3, 0}) wall.pass(fragment_of(out, 1, offset));
        wall.pass(out.frame());
        for (const std::uint16_t offset : {0, 3, 6}) wall.pass(fragment_of(out, 2, offset));
        EXPECT_EQ(wall.host.sent.size(), port == 53 ? 7 : 0) << out.source;
        EXPECT_EQ(wall.drops()["firewall_denied"], port == 53 ? 0 : 7) << out.source;
      }
    }
  }
}

TEST(Firewall, FragmentsThatHideAHeaderAreInvalid) {
  Wall wall({denying("tcp dst port 23")});
  EXPECT_TRUE(wall.passes(fragment_of(tcp4(), 1, 0)));
  EXPECT_FALSE(wall.passes(fragment_of(tcp4(), 1, 1)));
  // This first fragment ends before the destination options that it announces.
  Datagram cut = over_ipv6(tcp4(23));
  cut.protocol = protocol::kDestinationOptions;
  EXPECT_FALSE(wall.passes(with_word(first(fragment_of(cut, 2, 0), 62), 18, 8)));
  EXPECT_EQ(wall.drops(), (Counts{{"firewall_invalid", 2}}));
}

TEST(Firewall, FieldReport17TagsDoNotChangeAVerdict) {
  const std::string by_length = fmt::format("len = {} and dst port 23", tcp4().frame().size());
  for (const std::string& filter :
       std::vector<std::string>{"tcp dst port 23", by_length, "ether[0] = 2 and port 23",
                                "ether src 2:2:2:2:2:2 and ip and port 23"}) {
    for (const Bytes& link : {Bytes(), one_tag(), two_tags(), words({0x8847, 0, 0x0140})}) {
      Wall wall({denying(filter)});
      const Datagram denied{.destination_port = 23, .protocol = kTcp, .link = link};
      const Datagram allowed{.protocol = kTcp, .link = link};
      EXPECT_FALSE(wall.passes(denied)) << filter;
      EXPECT_EQ(wall.pass(allowed.frame()), allowed.frame()) << filter;
    }
  }
}

TEST(Firewall, OptionsAndExtensionHeadersDoNotChangeAVerdict) {
  const Bytes to_tcp = words({kTcp * 256U, 0, 0, 0});
  const std::pair<std::uint8_t, Bytes> extensions[] = {
      {protocol::kHopByHop, words({0x2b00, 0, 0, 0, 0x3c00, 0, 0, 0}) + to_tcp},
      {protocol::kFragment, to_tcp},
      {protocol::kAuthentication, words({0x0601, 0, 0, 0, 0, 0})},
      {protocol::kDestinationOptions, words({0x06ff}) + Bytes(2046)}};
  for (const std::uint16_t port : {23, 80}) {
    Datagram datagram = tcp4(port);
    datagram.options = Bytes(40, 1);
    EXPECT_EQ(Wall({denying("tcp dst port 23")}).passes(datagram), port == 80);
    datagram = over_ipv6(datagram);
    datagram.link = words({0x8100, 7, 0x86dd});
    for (const auto& extension : extensions) {
      std::tie(datagram.first_extension, datagram.options) = extension;
      EXPECT_EQ(Wall({denying("tcp dst port 23")}).passes(datagram), port == 80);
    }
  }
}

TEST(Filter, AnIndexIntoTheLinkLayerMeansTheFrame) {
  Config config = config_of({});
  config.chains[0].match = "ether [0] = 2";
  EXPECT_FALSE(Rig(config).pass(udp_from(1)).empty());
}

// Filters and frames from so few values that they often meet, at the ends of ranges too.
class Dice {
 public:
  explicit Dice(std::uint64_t seed) : random_(seed) {}

  std::string filter(int depth) {
    if (depth == 0) return (random_.chance(0.1) ? "not " : "") + term();
    const std::string left = filter(depth - 1);
    return fmt::format("({} {} {})", left, random_.chance(0.8) ? "and" : "or", filter(depth - 1));
  }

  Bytes frame() {
    const bool is_ipv6 = random_.chance(0.3);
    Datagram datagram{.source = address(is_ipv6),
                      .destination = address(is_ipv6),
                      .source_port = port(),
                      .destination_port = port(),
                      .protocol = pick({kTcp, kTcp, kUdp, is_ipv6 ? kIcmpv6 : kIcmp})};
    if (!is_ipv6 && random_.chance(0.2)) datagram.options = Bytes(8, 1);
    if (!is_ipv6 && random_.chance(0.05)) datagram.fragment = 3;
    const Bytes whole = datagram.frame();
    return random_.chance(0.1) ? first(whole, whole.size() - random_.below(17)) : whole;
  }

 private:
  template <typename T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[random_.below(choices.size())];
  }
  std::uint16_t port() { return static_cast<std::uint16_t>(250 + random_.below(12)); }
  std::string address(bool is_ipv6) {
    const std::uint64_t host = random_.below(16);
    return is_ipv6 ? fmt::format("2001:db8:{}::{}", host / 4, host % 4)
                   : fmt::format("10.0.{}.{}", host / 4, host % 4 * 85);
  }

  std::string term() {
    const std::string side = pick({"", "src ", "dst "});
    const std::string relation = pick({"<", "<=", "=", "!=", ">=", ">"});
    const std::uint64_t small = random_.below(4);
    const unsigned number = port();
    return pick<std::string>({
        fmt::format("{}host {}", side, address(random_.chance(0.3))),
        fmt::format("{}net 10.0.{}.0/24", side, small),
        fmt::format("{}net 2001:db8:{}::/48", side, small),
        fmt::format("{}port {}", side, number),
        fmt::format("tcp {}portrange {}-{}", side, number, number + small),
        fmt::format("udp[2:2] {} {}", relation, number),
        fmt::format("ip[12:4] & 0x{:x} {} {}", 0x155U << small, relation, 85 * small),
        fmt::format("tcp[0:2] + {} {} tcp[2:2]", small, relation),
        fmt::format("ip[ip[9]] {} {}", relation, small),
        fmt::format("ether[{}] {} 2", small, relation),
        fmt::format("tcp[{}] {} 171", 24 + 4 * small, relation),
        fmt::format("len {} {}", relation, 55 + 12 * small),
    });
  }

  Random random_;
};

TEST(FirewallIndex, TellsApartHostsPrefixesAndOverlappingRanges) {
  std::vector<FilterProgram> filters;
  for (int i = 0; i < 250; ++i) {
    for (const std::string& filter :
         {fmt::format("host 10.1.{}.1", i), fmt::format("dst net 2001:db8:{}::/48", i),
          fmt::format("udp dst portrange {}-{}", 1000 + 7 * i, 60'000 - i * i % 5000)}) {
      filters.emplace_back(filter, ConfigPath());
    }
  }
  EXPECT_LE(firewall::Classifier(filters).largest_tie(), 4);
}

TEST(FirewallIndex, AgreesWithTryingEachRuleInTurn) {
  std::size_t late_matches = 0;
  for (std::uint64_t seed = 0; seed < 40; ++seed) {
    Dice dice(seed);
    std::vector<FilterProgram> filters;
    while (filters.size() < 1 + 3 * seed) {
      try {
        filters.emplace_back(dice.filter(1 + static_cast<int>(seed % 3)), ConfigPath());
      } catch (const ConfigError& error) {
        ASSERT_THAT(error.what(), HasSubstr("rejects all packets"));
      }
    }
    const firewall::Classifier classifier(filters);
    for (int trial = 0; trial < 500; ++trial) {
      Bytes frame = dice.frame();
      const auto length = static_cast<std::uint32_t>(frame.size());
      Packet packet{.data = frame.data(), .length = length, .wire_length = length};
      parse(frame, length, packet.layout);
      ASSERT_TRUE(packet.layout.is_ip());
      std::size_t expected = 0;
      while (expected < filters.size() && !filters[expected].matches(frame, length)) ++expected;
      ASSERT_EQ(classifier.first_match(PlainFrame(packet)), expected)
          << "seed " << seed << ", trial " << trial;
      if (expected >= 10 && expected < filters.size()) ++late_matches;
    }
  }
  EXPECT_GT(late_matches, 2000) << "early rules hide the others, so little was tested";
}

}  // namespace
}  // namespace flowshift::test::firewall_test
