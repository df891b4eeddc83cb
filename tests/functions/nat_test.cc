#include <gmock/gmock.h>

#include <set>

#include "tests/engine/support/rig.h"
#include "workers/base/random.h"

namespace flowshift::test::nat {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::Not;

constexpr std::uint8_t kGre = 47;
constexpr std::uint16_t kMoreFragments = 0x2000;

FunctionConfig nat(const std::string& more = "", const std::string& addresses = "203.0.113.1") {
  return {"nat", R"({"inside": "10.0.0.0/8", "addresses": ")" + addresses + '"' +
                     (more.empty() ? "" : ", " + more) + "}"};
}

FunctionConfig with_static(const std::string& entries, const std::string& more = "") {
  return nat(R"("static": [)" + entries + "]" + (more.empty() ? "" : ", " + more),
             "203.0.113.0/31");
}

// The whole of 203.0.113.0 is one host's, which leaves 203.0.113.1 to the pool.
const std::string kForward =
    R"({"protocol": "udp", "outside": "203.0.113.1:8080", "inside": "10.0.0.80:80"})";
const std::string kOneToOne = R"({"outside": "203.0.113.0", "inside": "10.0.0.9"})";

bool turned_back = false;

class TurnWatcher {
 public:
  explicit TurnWatcher(Setup& /*setup*/) {}
  static Verdict process(Packet& packet, NoState& /*flow*/, Context& /*context*/) {
    turned_back = packet.turns_back;
    return Verdict::kForward;
  }
};

const Registration<TurnWatcher> kTurnWatcher("turn_watcher");

// There is a watcher on each side, since replies run backwards.
Config config_for(const FunctionConfig& function, ShardKey key, std::size_t shards = 16) {
  Config config = config_of({{"turn_watcher"}, function, {"turn_watcher"}}, 2, shards);
  config.chains[0].shard_key = key;
  return config;
}

Datagram from(Datagram datagram, const std::string& address, std::uint16_t port) {
  datagram.source = address;
  datagram.source_port = port;
  return datagram;
}

Datagram to(const Datagram& datagram, const std::string& address, std::uint16_t port) {
  return from(datagram.reversed(), address, port).reversed();
}

// What `datagram` should have become, given the port that the NAT chose in `sent`.
Datagram translated(const Datagram& datagram, const Bytes& sent) {
  Layout layout{};
  parse(sent, sent.size(), layout);
  return from(datagram, "203.0.113.1", layout.ports.source.value());
}

Datagram send_out(Rig& rig, const Datagram& datagram) {
  const Bytes sent = rig.pass(datagram.frame());
  const Datagram outside = translated(datagram, sent);
  EXPECT_EQ(sent, outside.frame());
  return outside;
}

// Checks that `sent` becomes `received`, and that its answer is changed back.
void expect_both_ways(Rig& rig, const Datagram& sent, const Datagram& received) {
  EXPECT_EQ(rig.pass(sent.frame()), received.frame());
  EXPECT_EQ(rig.pass(received.reversed().frame()), sent.reversed().frame());
}

// A "time exceeded" from `sender`, which quotes `quoted` bytes of an untagged datagram.
Bytes error_about(const Datagram& datagram, const std::string& sender, std::size_t quoted = 28) {
  const Bytes frame = datagram.frame();
  const Bytes quote =
      first(Bytes(frame.begin() + 14, frame.end()), std::min(quoted, frame.size() - 14));
  const Bytes body = words({0x0b00, 0, 0, 0}) + quote;
  const Bytes outer =
      Datagram{.source = sender, .destination = datagram.source, .protocol = kIcmp}.frame();
  Bytes ip(outer.begin() + 14, outer.begin() + 34);
  ip = with_word(with_word(ip, 2, 20 + body.size()), 10, 0);
  return first(outer, 14) + with_word(ip, 10, internet_checksum(ip)) +
         with_word(body, 2, internet_checksum(body));
}

Bytes with_flags(const Datagram& segment, unsigned flags) {
  return with_word(segment.frame(), 46, 0x5000U | flags);
}

std::vector<Datagram> one_of_each_protocol() {
  return {{.protocol = kTcp}, {.protocol = kUdp}, {.destination_port = 0, .protocol = kIcmp}};
}

TEST(NatArguments, AreRefusedWithThePlaceAndTheCause) {
  const std::pair<FunctionConfig, std::string> cases[] = {
      {{"nat", R"({"inside": ["10.0.0.0/8", "x"]})"}, ".inside.1: 'x' is not an address"},
      {{"nat", R"({"inside": "10.0.0.0/33"})"}, ".inside: the prefix length in '10.0.0.0/33'"},
      {{"nat", R"({"inside": "10.0.0.1/8"})"}, ".inside: '10.0.0.1/8' has host bits set"},
      {{"nat", R"({"inside": "::1", "addresses": "1.1.1.1"})"}, ".inside: nat translates IPv4"},
      // Field report 7.
      {{"nat", R"({"inside": "1.1.1.1", "addresses": []})"}, ".addresses: needs at least one"},
      {nat("", "10.1.1.1"), ".addresses: 10.1.1.1 overlaps"},
      {nat(R"("ports": "9-1")"), ".ports: '9-1' is not a range of ports"},
      {nat(R"("ports": "1-3")"), ".ports: ports are divided among the 16 shards"},
      {nat(R"("udp_timeout": "15d")"), ".udp_timeout: must be from 1ms to 14d, not 15d"},
      {nat(R"("mapping": "address_and_port_dependent", "filtering": "address_dependent")"),
       ".filtering: needs 'mapping: endpoint_independent'"},
      {nat(R"("block_size": 64)"), ".block_size: needs 'port_allocation: blocks'"},
      {nat(R"("port_allocation": "deterministic")"), ".port_allocation: the 16777216 inside"},
      {with_static(R"({"outside": "1.1.1.1", "inside": "10.0.0.9"})"),
       ".static.0.outside: 1.1.1.1 is not in the nat's 'addresses'"},
      {with_static(R"({"outside": "203.0.113.1", "inside": "1.1.1.1"})"),
       ".static.0.inside: 1.1.1.1 is not in the nat's 'inside'"},
      {with_static(R"({"outside": "203.0.113.1", "inside": "::1"})"),
       ".static.0.inside: nat translates IPv4"},
      {with_static(R"({"outside": "203.0.113.1:80", "inside": "10.0.0.9"})"),
       ".static.0: give a port in both"},
      {with_static(R"({"outside": "203.0.113.1:80", "inside": "10.0.0.9:80"})"),
       ".static.0: missing key 'protocol'"},
      {with_static(R"({"outside": "203.0.113.1", "inside": "10.0.0.9", "protocol": "tcp"})"),
       ".static.0.protocol: needs ports"},
      {with_static(kForward + "," + kForward), ".static.1.outside: 203.0.113.1:8080 is mapped"},
      {with_static(kForward + R"(, {"outside": "203.0.113.1", "inside": "10.0.0.9"})"),
       ".static.1.outside: 203.0.113.1 is mapped"},
      {with_static(kOneToOne +
                   R"(, {"protocol": "tcp", "outside": "203.0.113.1:1", "inside": "10.0.0.9:1"})"),
       ".static.1.inside: 10.0.0.9:1 is mapped"},
  };
  for (const auto& [function, message] : cases) {
    EXPECT_THAT(problems_of(config_of({function}, 1, 16)),
                testing::StartsWith("chains.0.functions.0.nat" + message));
  }
  EXPECT_THAT(problems_of(config_for(nat("", "100.0.0.0/21"), ShardKey::kInsideAddress)),
              testing::HasSubstr("at most 1024 addresses, not 2048"));
}

class Nat : public testing::TestWithParam<ShardKey> {
 protected:
  static Config config(const FunctionConfig& function = nat(), std::size_t shards = 16) {
    return config_for(function, GetParam(), shards);
  }
};

INSTANTIATE_TEST_SUITE_P(ByShardKey, Nat,
                         testing::Values(ShardKey::kFiveTuple, ShardKey::kInsideAddress));

TEST_P(Nat, FieldReport17TranslatesBothWaysUnderAnyTagsWhileShardsMove) {
  Rig rig(config());
  std::uint16_t port = 5000;
  for (const Bytes& link : {Bytes(), one_tag(), two_tags()}) {
    for (Datagram request : one_of_each_protocol()) {
      request.source_port = ++port;
      request.link = link;
      const Datagram outside = send_out(rig, request);
      rig.aim_for({.owner = static_cast<CoreId>(port % 2)});
      EXPECT_EQ(rig.pass(outside.reversed().frame()), request.reversed().frame());
      EXPECT_FALSE(turned_back);
    }
  }
  EXPECT_EQ(rig.counts("edge/nat"), (Counts{{"mappings", 9}, {"outbound", 9}, {"inbound", 9}}));
}

TEST_P(Nat, FieldReport8TranslatesThreeFragmentsInAnyOrderBothWays) {
  Rig rig(config());
  const Datagram outside = send_out(rig, {});
  std::array<std::uint16_t, 3> order{6, kMoreFragments, kMoreFragments | 3};
  std::uint16_t id = 0;
  do {
    rig.aim_for({.owner = static_cast<CoreId>(++id % 2)});
    for (auto [sent, expected] :
         {std::pair(Datagram(), outside), std::pair(outside.reversed(), Datagram().reversed())}) {
      sent.id = expected.id = id;
      std::map<std::size_t, Bytes> wanted;
      for (const std::uint16_t fragment : order) {
        sent.fragment = expected.fragment = fragment;
        wanted[rig.host.offer(sent.frame())] = expected.frame();
        rig.run();
      }
      for (const auto& [number, frame] : wanted) EXPECT_EQ(rig.host.frames[number], frame);
    }
  } while (std::ranges::next_permutation(order).found);
  EXPECT_EQ(rig.host.sent.size(), 1 + 6 * 2 * 3);
}

TEST_P(Nat, FieldReport3KeepsAHeaderOnlyPacketsChecksumWrongByAsMuch) {
  Config guarded = config();
  guarded.chains[0].functions[0] = {"firewall", R"({"default": "allow"})"};
  Rig rig(guarded);
  const Datagram segment{.protocol = kTcp};
  const Bytes sent = send_out(rig, segment).frame();
  // The checksum does not know of this change to the window.
  const auto damaged = [](const Bytes& frame) { return with_word(frame, 48, 999); };
  for (const std::size_t captured : {50, 52, 54}) {
    EXPECT_EQ(rig.pass(first(damaged(segment.frame()), captured), sent.size()),
              first(damaged(sent), captured));
  }
  EXPECT_EQ(rig.pass(first(segment.frame(), 38), sent.size()), first(sent, 38));
  EXPECT_THAT(rig.pass(first(segment.frame(), 36), sent.size()), IsEmpty());
  EXPECT_EQ(rig.drops(), (Counts{{"nat_untranslatable", 1}}));
}

TEST_P(Nat, LeavesAnAbsentUdpChecksumAbsent) {
  Rig rig(config());
  const Bytes sent = rig.pass(with_word(Datagram().frame(), 40, 0));
  EXPECT_EQ(sent, with_word(translated({}, sent).frame(), 40, 0));
}

TEST_P(Nat, PassesWhatIsNotItsBusiness) {
  Rig rig(config(with_static(kForward + "," + kOneToOne, R"("direct_inbound": "drop")")));
  for (const Datagram& datagram :
       {Datagram{.source = "192.0.2.1"}, Datagram{.destination = "10.0.0.2"},
        Datagram{.destination = "10.0.0.80"}, Datagram{.destination = "10.0.0.9", .protocol = kGre},
        Datagram{.source = "10.0.0.9", .destination = "10.0.0.80"},
        Datagram{.source = "2001:db8::1", .destination = "2001:db8::2"}}) {
    expect_both_ways(rig, datagram, datagram);
  }
}

TEST_P(Nat, LetsNoStrangerInAndNoInsideAddressOut) {
  Rig rig(config());
  const Datagram outside = send_out(rig, {});
  rig.pass(from(outside.reversed(), "192.0.2.1", 80).frame());
  rig.pass(Datagram{.source = "192.0.2.1", .destination = "203.0.113.1", .protocol = kGre}.frame());
  rig.pass(error_about(to(outside, "192.0.2.1", 80), "192.0.2.99"));
  rig.pass(Datagram{.protocol = protocol::kSctp}.frame());
  rig.pass(Datagram{.fragment = 3}.frame());
  rig.pass(error_about(Datagram{.source_port = 9}.reversed(), "10.0.0.1"));
  rig.idle_for(kSecond);
  EXPECT_EQ(rig.drops(), (Counts{{"nat_no_mapping", 3}, {"nat_untranslatable", 3}}));
  EXPECT_EQ(rig.total(&CoreStats::flows), 1);
}

TEST_P(Nat, PassesPacketsAddressedStraightToTheInsideUnlessTold) {
  const Bytes direct = Datagram().reversed().frame();
  Rig lenient(config());
  EXPECT_EQ(lenient.pass(direct), direct);
  send_out(lenient, {});

  Rig strict(config(with_static(kOneToOne, R"("direct_inbound": "drop")")));
  strict.pass(direct);
  strict.pass(Datagram{.source = "10.0.0.9"}.reversed().frame());
  EXPECT_EQ(strict.total(&CoreStats::flows), 0);
  expect_both_ways(strict, {}, send_out(strict, {}));
  strict.pass(direct);
  strict.pass(error_about({}, "192.0.2.99"));
  EXPECT_EQ(strict.drops(), (Counts{{"nat_direct_inbound", 4}}));
}

TEST_P(Nat, FieldReport9RestoresWhatAnErrorQuotesBothWays) {
  Rig rig(config());
  for (Datagram inside : one_of_each_protocol()) {
    for (const Bytes& options : {Bytes(), Bytes(4, 1)}) {
      inside.options = options;
      const Datagram outside = send_out(rig, inside);
      for (const std::size_t beyond : {8, 9, 18, 100}) {
        const std::size_t quoted = 20 + options.size() + beyond;
        EXPECT_EQ(rig.pass(error_about(outside, "192.0.2.99", quoted)),
                  error_about(inside, "192.0.2.99", quoted));
        for (const char* host_or_router : {"10.0.0.1", "10.9.9.9"}) {
          EXPECT_EQ(rig.pass(error_about(inside.reversed(), host_or_router, quoted)),
                    error_about(outside.reversed(), "203.0.113.1", quoted));
        }
      }
    }
  }
  EXPECT_EQ(rig.counts("edge/nat").at("icmp_errors"), 3 * 2 * 4 * 3);
}

TEST_P(Nat, EndsEachKindOfConnectionAtItsOwnTimeout) {
  struct Case {
    Datagram request;
    std::vector<unsigned> flags;  // From the inside and the outside in turn.
    Nanos timeout;
  };
  constexpr unsigned kSyn = 0x02, kSynAck = 0x12, kAck = 0x10, kFin = 0x11, kRst = 0x04;
  const Datagram tcp{.protocol = kTcp};
  const Case cases[] = {{{}, {}, 5 * kMinute},
                        {{.destination_port = 0, .protocol = kIcmp}, {}, kMinute},
                        {tcp, {kSyn, kSynAck}, 4 * kMinute},
                        {tcp, {kSyn, kSynAck, kAck}, 124 * kMinute},
                        {tcp, {kSyn, kSyn, kSynAck, kSynAck}, 124 * kMinute},
                        {tcp, {kSyn, kSynAck, kFin}, 124 * kMinute},
                        {tcp, {kSyn, kSynAck, kFin, kFin, kAck}, 30 * kSecond},
                        {{.destination_port = 53}, {}, 30 * kSecond},
                        {tcp, {kSyn, kSynAck, kAck, kRst}, 4 * kMinute}};
  for (const auto& [request, flags, timeout] : cases) {
    Rig rig(config());
    const Datagram outside = translated(
        request, rig.pass(flags.empty() ? request.frame() : with_flags(request, flags[0])));
    for (std::size_t i = 1; i < flags.size(); ++i) {
      rig.pass(with_flags(i % 2 == 0 ? request : outside.reversed(), flags[i]));
    }
    // An error shows that the mapping is there, and must neither end nor refresh it.
    rig.idle_for(timeout - kSecond);
    EXPECT_THAT(rig.pass(error_about(outside, "192.0.2.99")), Not(IsEmpty())) << timeout;
    EXPECT_FALSE(rig.counts("edge/nat").contains("mappings_ended"));
    rig.idle_for(20 * kSecond);
    EXPECT_THAT(rig.pass(outside.reversed().frame()), IsEmpty()) << timeout;
  }
}

TEST_P(Nat, AFloodOfHalfOpenConnectionsGivesWayAndEstablishedOnesStay) {
  Config small = config();
  small.max_flows = 50;
  Rig rig(small);
  const Datagram established{.source = "10.1.1.1", .protocol = kTcp};
  const Datagram outside = send_out(rig, established);
  expect_both_ways(rig, established, outside);
  for (std::uint16_t port = 1; port <= 500; ++port) {
    const Datagram syn{.source_port = port, .protocol = kTcp};
    const Bytes sent = rig.pass(with_flags(syn, 0x02));
    if (!sent.empty()) rig.pass(with_flags(translated(syn, sent).reversed(), 0x12));
  }
  EXPECT_EQ(rig.drops(), (Counts{{"flow_limit", 451}}));
  rig.idle_for(15 * kSecond);
  EXPECT_EQ(rig.counts("edge/nat").at("mappings_ended"), 49);
  expect_both_ways(rig, established, outside);
  send_out(rig, {});
}

TEST_P(Nat, ForwardsAPortOfOneProtocol) {
  Rig rig(config(with_static(kForward + "," + kOneToOne)));
  for (std::uint16_t port = 1; port <= 20; ++port) {
    const Datagram request{"192.0.2.1", "203.0.113.1", port, 8080};
    const Datagram served = to(request, "10.0.0.80", 80);
    expect_both_ways(rig, request, served);
    EXPECT_EQ(rig.pass(error_about(served, "10.0.0.80")), error_about(request, "203.0.113.1"));
    EXPECT_EQ(rig.pass(error_about(request.reversed(), "192.0.2.99")),
              error_about(served.reversed(), "192.0.2.99"));
  }
  const Datagram own{.source = "10.0.0.80", .source_port = 80};
  expect_both_ways(rig, own, from(own, "203.0.113.1", 8080));
  EXPECT_EQ(rig.total(&CoreStats::flows), 21);
  EXPECT_FALSE(rig.counts("edge/nat").contains("mappings"));

  rig.pass(Datagram{"192.0.2.1", "203.0.113.1", 1, 8080, kTcp}.frame());
  EXPECT_EQ(rig.drops(), (Counts{{"nat_no_mapping", 1}}));
}

TEST_P(Nat, MapsAWholeAddressForEveryProtocol) {
  Rig rig(config(with_static(kOneToOne)));
  for (const Datagram& any : one_of_each_protocol()) {
    const Datagram out = from(any, "10.0.0.9", 7);
    expect_both_ways(rig, out, from(out, "203.0.113.0", 7));
    const Datagram in = to(from(any, "192.0.2.1", 7), "203.0.113.0", any.destination_port);
    expect_both_ways(rig, in, to(in, "10.0.0.9", any.destination_port));
  }
  const Bytes tunnelled = Datagram{.source = "10.0.0.9", .protocol = kGre}.frame();
  const Bytes expected = Datagram{.source = "203.0.113.0", .protocol = kGre}.frame();
  EXPECT_EQ(rig.pass(tunnelled),
            first(expected, 34) + Bytes(tunnelled.begin() + 34, tunnelled.end()));
}

TEST_P(Nat, GivesNoStaticEndpointToAnotherHost) {
  Rig rig(config(with_static(kForward + "," + kOneToOne, R"("ports": "8080-8081")"), 1));
  EXPECT_EQ(send_out(rig, {}).source_port, 8081);
  for (int host = 20; host < 30; ++host) {
    rig.pass(Datagram{.source = "10.0.0." + std::to_string(host)}.frame());
  }
  EXPECT_EQ(rig.drops(), (Counts{{"nat_ports_exhausted", 10}}));

  Rig no_pool(config(nat(R"("static": )" + kOneToOne, "203.0.113.0")));
  no_pool.pass(Datagram().frame());
  EXPECT_EQ(no_pool.drops(), (Counts{{"nat_ports_exhausted", 1}}));
}

TEST_P(Nat, HairpinsToStaticMappingsFromTheSendersOutsideEndpoint) {
  Rig rig(config(with_static(kForward + "," + kOneToOne)));
  for (std::uint16_t port = 1; port <= 20; ++port) {
    const Datagram request{"10.0.0.1", "203.0.113.1", port, 8080};
    const Datagram served = to(translated(request, rig.pass(request.frame())), "10.0.0.80", 80);
    EXPECT_TRUE(turned_back);
    expect_both_ways(rig, request, served);
    EXPECT_TRUE(turned_back);
    EXPECT_EQ(rig.pass(error_about(served, "10.0.0.80")), error_about(request, "203.0.113.1"));
    EXPECT_EQ(rig.pass(error_about(request.reversed(), "10.0.0.1")),
              error_about(served.reversed(), "203.0.113.1"));
  }
  expect_both_ways(rig, {"10.0.0.9", "203.0.113.1", 7, 8080}, {"203.0.113.0", "10.0.0.80", 7, 80});
  const Datagram ping{"10.0.0.1", "203.0.113.0", 7, 0, kIcmp};
  expect_both_ways(rig, ping, to(translated(ping, rig.pass(ping.frame())), "10.0.0.9", 0));
  EXPECT_EQ(rig.counts("edge/nat").at("hairpinned"), 20 * 5 + 2 + 3);

  rig.pass(Datagram{"10.0.0.1", "203.0.113.1", 7, 81}.frame());
  EXPECT_EQ(rig.drops(), (Counts{{"nat_no_mapping", 1}}));
}

TEST_P(Nat, KeepsAHostToOneAddressUnlessItMaySpill) {
  for (const auto& [pooling, expected] : {std::pair("paired", 1U), std::pair("spill", 4U)}) {
    const std::string more = R"("ports": "2000-2003", "pooling": ")" + std::string(pooling) + '"';
    Rig rig(config(nat(more, "203.0.113.0/30"), 1));
    std::set<int> addresses;
    for (int port = 1; port <= 20; ++port) {
      if (const Bytes sent = rig.pass(udp_from(port)); !sent.empty()) addresses.insert(sent[29]);
    }
    EXPECT_EQ(addresses.size(), expected);
    EXPECT_EQ(rig.host.sent.size(), 4 * expected);
  }
}

TEST_P(Nat, UsesEveryAddressOfOverlappingPrefixesButTheStaticOnes) {
  Rig rig(config({"nat", R"({"inside": "10.0.0.0/8",
      "addresses": ["203.0.113.9", "203.0.113.2/31", "203.0.113.0/30", "203.0.113.1"],
      "static": {"outside": "203.0.113.2", "inside": "10.9.9.9"}})"}));
  std::set<int> addresses;
  for (int host = 1; host <= 100; ++host) {
    const Datagram request{.source = "10.0.0." + std::to_string(host)};
    const Bytes sent = rig.pass(request.frame());
    Datagram outside = translated(request, sent);
    outside.source = "203.0.113." + std::to_string(sent.at(29));
    expect_both_ways(rig, request, outside);
    addresses.insert(sent[29]);
  }
  EXPECT_THAT(addresses, ElementsAre(0, 1, 3, 9));
}

TEST_P(Nat, FieldReport6RefusesAFifthFlowOnFourPortsUntilOneExpires) {
  Rig rig(config(nat(R"("ports": "2000-2003", "udp_timeout": "1s")"), 1));
  std::set<int> ports;
  for (std::uint16_t port = 1; port <= 4; ++port) {
    ports.insert(send_out(rig, {.source_port = port}).source_port);
  }
  EXPECT_THAT(ports, ElementsAre(2000, 2001, 2002, 2003));
  EXPECT_THAT(rig.pass(udp_from(5)), IsEmpty());
  EXPECT_THAT(rig.pass(udp_from(4)), Not(IsEmpty()));
  rig.idle_for(2 * kSecond);
  EXPECT_THAT(rig.pass(udp_from(5)), Not(IsEmpty()));
  EXPECT_EQ(rig.drops(), (Counts{{"nat_ports_exhausted", 1}}));
}

TEST_P(Nat, FieldReport7ServesTenThousandFlowsInTurnFromOnePort) {
  Config one_port = config(nat(R"("ports": 2000, "udp_timeout": "1ms")"), 1);
  one_port.cores = 1;
  Rig rig(one_port);
  const Bytes outside = Datagram{.source = "203.0.113.1", .source_port = 2000}.frame();
  for (int port = 1; port <= 10'000; ++port) {
    ASSERT_EQ(rig.pass(udp_from(port)), outside) << port;
    rig.idle_for(4 * kMillisecond);
  }
}

Config independent(const std::string& more = "") {
  return config_for(nat(more), ShardKey::kInsideAddress);
}

TEST(IndependentMappings, ServeEveryRemoteAndEndWithTheirLastFlow) {
  for (const Datagram& request : one_of_each_protocol()) {
    Rig rig(independent(R"("tcp_timeout": "1min", "udp_timeout": "1min")"));
    const std::uint16_t port = send_out(rig, request).source_port;
    for (int remote = 1; remote <= 5; ++remote) {
      rig.idle_for(40 * kSecond);
      rig.aim_for({.owner = static_cast<CoreId>(remote % 2)});
      const Datagram next =
          to(request, "192.0.2." + std::to_string(remote), request.destination_port);
      expect_both_ways(rig, next, from(next, "203.0.113.1", port));
    }
    rig.idle_for(2 * kMinute);
    EXPECT_EQ(rig.counts("edge/nat"),
              (Counts{{"mappings", 1}, {"mappings_ended", 1}, {"outbound", 6}, {"inbound", 5}}));
  }
}

TEST(IndependentMappings, NeverShareAPortAsDependentOnesMay) {
  for (const auto& [mapping, sent] :
       {std::pair("endpoint_independent", 1U), std::pair("address_and_port_dependent", 2U)}) {
    Rig rig(config_for(nat(R"("ports": 2000, "mapping": ")" + std::string(mapping) + '"'),
                       ShardKey::kInsideAddress, 1));
    rig.pass(udp_from(1, 80));
    rig.pass(udp_from(2, 81));
    EXPECT_EQ(rig.host.sent.size(), sent);
  }
}

TEST(IndependentMappings, FilterAsTold) {
  const std::tuple<std::string, bool, bool> cases[] = {
      {R"("filtering": "endpoint_independent")", true, true},
      {"", true, false},
      {R"("filtering": "address_and_port_dependent")", false, false}};
  for (const auto& [filtering, admits_port, admits_address] : cases) {
    Rig rig(independent(filtering));
    const Datagram reply = send_out(rig, {}).reversed();
    for (const auto& [call, is_admitted] :
         {std::pair(from(reply, reply.source, 81), admits_port),
          std::pair(from(reply, "192.0.2.1", 80), admits_address)}) {
      if (is_admitted) {
        expect_both_ways(rig, call, to(call, "10.0.0.1", 5000));
      } else {
        EXPECT_THAT(rig.pass(call.frame()), IsEmpty()) << filtering;
      }
    }
    Datagram other_protocol = reply;
    other_protocol.protocol = kTcp;
    EXPECT_THAT(rig.pass(other_protocol.frame()), IsEmpty());
    rig.idle_for(kHour);
    EXPECT_THAT(rig.pass(reply.frame()), IsEmpty());
    EXPECT_EQ(rig.counts("edge/nat").at("mappings_ended"), 1);
  }
}

TEST(IndependentMappings, AdmitAnAddressJustWhileItHasAFlow) {
  Rig rig(independent(R"("udp_timeout": "90s")"));
  const Datagram reply = send_out(rig, {.destination = "192.0.2.0"}).reversed();
  std::array<int, 4> last_round{0, -9, -9, -9};
  Random random(1);
  for (int round = 1; round <= 300; ++round) {
    rig.idle_for(kMinute);
    send_out(rig, {});
    for (std::size_t remote = 0; remote < last_round.size(); ++remote) {
      const std::string address = "192.0.2." + std::to_string(remote);
      const auto port = static_cast<std::uint16_t>(1000 + round);
      if (random.chance(0.3)) {
        send_out(rig, {.destination = address, .destination_port = port});
        last_round[remote] = round;
      }
      if (random.chance(0.5)) {
        const bool is_admitted = !rig.pass(from(reply, address, port + 1000).frame()).empty();
        ASSERT_EQ(is_admitted, round - last_round[remote] <= 1) << round;
        if (is_admitted) last_round[remote] = round;
      }
    }
  }
}

TEST(IndependentMappings, HairpinBetweenHostsOfAnyTwoShards) {
  Rig rig(config_for(with_static(kOneToOne), ShardKey::kInsideAddress));
  const Datagram listener{.source = "10.1.1.1", .protocol = kTcp};
  const std::uint16_t port = send_out(rig, listener).source_port;
  std::vector<std::pair<Datagram, Datagram>> calls;
  for (int host = 1; host <= 20; ++host) {
    const Datagram call{"10.2.0." + std::to_string(host), "203.0.113.1", 7, port, kTcp};
    const Datagram heard = to(translated(call, rig.pass(call.frame())), "10.1.1.1", 5000);
    rig.aim_for({.owner = static_cast<CoreId>(host % 2)});
    expect_both_ways(rig, call, heard);
    EXPECT_TRUE(turned_back);
    EXPECT_EQ(rig.pass(error_about(heard, "10.1.1.1")), error_about(call, "203.0.113.1"));
    calls.emplace_back(call, heard);
  }
  expect_both_ways(rig, {"10.0.0.9", "203.0.113.1", 7, port, kTcp},
                   {"203.0.113.0", "10.1.1.1", 7, 5000, kTcp});
  // They count as established, though each flow sees one direction.
  rig.idle_for(kHour);
  for (const auto& [call, heard] : calls) expect_both_ways(rig, call, heard);
}

}  // namespace
}  // namespace flowshift::test::nat
