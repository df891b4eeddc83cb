// How hosts share a pool: quotas, blocks, and ports that belong to other shards.

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <set>

#include "tests/engine/support/rig.h"
#include "workers/base/random.h"
#include "workers/state/succession.h"

namespace flowshift::test::nat_sharing {
namespace {

using testing::HasSubstr;

Config nat_with(const std::string& more, const std::string& addresses = "203.0.113.1",
                std::size_t shards = 16) {
  Config config = config_of({{"nat", fmt::format(R"({{"inside": "10.0.0.0/28", "addresses": "{}",
                                "mapping": "endpoint_independent", {}}})",
                                                 addresses, more)}},
                            2, shards);
  config.max_flows = 16'384;
  return config;
}

Datagram request(int host, int port) {
  return {.source = fmt::format("10.0.0.{}", host),
          .source_port = static_cast<std::uint16_t>(port)};
}

// As it left, unless it was dropped.
std::optional<Datagram> send_out(Rig& rig, Datagram datagram) {
  const Bytes sent = rig.pass(datagram.frame());
  if (sent.empty()) return std::nullopt;
  Layout layout{};
  parse(sent, sent.size(), layout);
  datagram.source = to_string(tuple4_of(sent.data(), layout).source);
  datagram.source_port = layout.ports.source.value();
  return datagram;
}

std::set<int> ports_won(Rig& rig, int host, int attempts) {
  std::set<int> ports;
  for (int port = 1; port <= attempts; ++port) {
    if (const auto outside = send_out(rig, request(host, port))) ports.insert(outside->source_port);
  }
  return ports;
}

std::unique_ptr<Rig> changed(Rig& former, const Config& config) {
  auto next = std::make_unique<Rig>(config);
  LogWriter former_logs(former.engine.shared_state());
  LogWriter logs(next->engine.shared_state());
  succeed(former.engine.shared_state(), former_logs, next->engine.shared_state(), logs);
  return next;
}

std::uint64_t gauge(const Rig& rig, const std::string& name) {
  const std::vector<Gauge> all = rig.shared_state().chains.gauges();
  return all.at(std::ranges::find(all, name, &Gauge::name) - all.begin()).value;
}

TEST(NatSharing, OneHostCanHaveEveryPortWithAnyNumberOfShards) {
  for (const std::size_t shards : {1, 16, 128}) {
    Rig rig(nat_with(R"("ports": "2000-2399", "max_ports_per_host": 1000)", "203.0.113.1", shards));
    EXPECT_EQ(ports_won(rig, 1, 410).size(), 400) << shards;
    EXPECT_EQ(rig.drops(), (Counts{{"nat_ports_exhausted", 10}}));
    EXPECT_EQ(gauge(rig, "nat_ports_taken"), 400);
  }
}

TEST(NatSharing, AHostAtItsQuotaCostsNoOtherAPacketAndGetsItsPortsBack) {
  for (const char* quota : {R"("max_ports_per_host": 50)", R"("max_flows_per_host": 50)"}) {
    Rig rig(nat_with(quota));
    EXPECT_EQ(ports_won(rig, 1, 200).size(), 50);
    EXPECT_EQ(ports_won(rig, 2, 50).size(), 50);
    EXPECT_EQ(rig.drops(), (Counts{{"nat_quota", 150}}));
    rig.idle_for(10 * kMinute);
    EXPECT_EQ(gauge(rig, "nat_ports_taken"), 0);
    EXPECT_EQ(gauge(rig, "nat_hosts"), 0);
    EXPECT_EQ(ports_won(rig, 1, 200).size(), 50);
  }
}

TEST(NatSharing, WithoutAQuotaABusyHostLeavesAnEighthForTheOthers) {
  Rig rig(nat_with(R"("ports": "2000-2799")"));
  EXPECT_EQ(ports_won(rig, 1, 800).size(), 700);
  EXPECT_EQ(ports_won(rig, 2, 90).size(), 90);
  EXPECT_EQ(gauge(rig, "nat_host_ports"), 700);
}

TEST(NatSharing, BlocksAreTakenOneAtATimeAndNeverShared) {
  Rig rig(nat_with(R"("ports": "2048-3071", "port_allocation": "blocks", "block_size": 64)"));
  std::set<int> all;
  for (int host = 1; host <= 4; ++host) {
    std::set<int> blocks;
    for (const int port : ports_won(rig, host, 130)) blocks.insert(port / 64);
    EXPECT_EQ(blocks.size(), 3);
    all.merge(blocks);
  }
  EXPECT_EQ(all.size(), 12);
  rig.idle_for(10 * kMinute);
  EXPECT_EQ(gauge(rig, "nat_ports_taken"), 0);
}

TEST(NatSharing, ADeterministicBlockFollowsFromTheHostsAddress) {
  Rig rig(
      nat_with(R"("ports": "2000-2799", "port_allocation": "deterministic")", "203.0.113.0/31"));
  for (const int host : {1, 7, 8, 14}) {
    const std::set<int> ports = ports_won(rig, host, 120);
    EXPECT_EQ(ports.size(), 100);
    EXPECT_EQ(*ports.begin(), 2000 + host % 8 * 100);
    EXPECT_EQ(send_out(rig, request(host, 1)).value().source,
              fmt::format("203.0.113.{}", host / 8));
  }
}

TEST(NatSharing, RepliesFindTheirHostsThroughMovesAndChanges) {
  for (const char* allocation : {"random", "blocks", "deterministic"}) {
    const Config config =
        nat_with(fmt::format(R"("ports": "2000-9999", "port_allocation": "{}")", allocation),
                 "203.0.113.1", 64);
    auto rig = std::make_unique<Rig>(config);
    Random random(1);
    std::vector<std::pair<Datagram, Datagram>> flows;
    for (int round = 0; round < 6; ++round) {
      for (int i = 0; i < 200; ++i) {
        const Datagram inside = request(1 + static_cast<int>(random.below(4)), 1 + round * 200 + i);
        flows.emplace_back(inside, send_out(*rig, inside).value());
      }
      rig->aim_for({.owner = 1});
      if (round % 2 == 1) rig = changed(*rig, config);
      for (const auto& [inside, outside] : flows) {
        ASSERT_EQ(rig->pass(outside.reversed().frame()), inside.reversed().frame()) << allocation;
      }
    }
  }
}

TEST(NatSharing, AHostStaysAtItsAddressWhenThePoolGrows) {
  Rig small(nat_with(R"("pooling": "paired")"));
  for (int host = 1; host < 15; ++host) send_out(small, request(host, 1));
  const auto grown = changed(small, nat_with(R"("pooling": "paired")", "203.0.113.0/28"));
  for (int host = 1; host < 15; ++host)
    EXPECT_EQ(send_out(*grown, request(host, 2)).value().source, "203.0.113.1");
}

TEST(NatSharing, ScatteredPortsClaimNoBlocksWhenTheAllocationChanges) {
  Rig scattered(nat_with(R"("port_allocation": "random")"));
  ports_won(scattered, 1, 250);
  EXPECT_EQ(
      gauge(*changed(scattered, nat_with(R"("port_allocation": "blocks")")), "nat_ports_taken"),
      512);
}

TEST(NatSharing, OneAddressOnTwoVlansIsTwoHosts) {
  Rig rig(nat_with(R"("port_allocation": "blocks")"));
  const Bytes frame = request(1, 1).frame();
  for (const std::size_t vlan : {10, 20})
    rig.pass(first(frame, 12) + words({0x8100, vlan}) + Bytes(frame.begin() + 12, frame.end()));
  EXPECT_EQ(gauge(rig, "nat_hosts"), 2);
  EXPECT_EQ(gauge(rig, "nat_ports_taken"), 2 * 512);
}

TEST(NatSharing, OnARoutedHopAReplyNeedsNotTheTagOfItsRequest) {
  Config config = nat_with(R"("pooling": "paired")");
  config.ports = {{.name = "inside", .is_routed = true}};
  Rig rig(config);
  const auto tagged = [](const Bytes& frame) {
    return first(frame, 12) + words({0x8100, 100}) + Bytes(frame.begin() + 12, frame.end());
  };
  const Datagram inside = request(1, 1);
  // Later packets take the fast path.
  for (int i = 0; i < 5; ++i) {
    const Bytes sent = rig.pass(tagged(inside.frame()));
    Layout layout{};
    parse(sent, sent.size(), layout);
    const Datagram outside{.source = "203.0.113.1", .source_port = layout.ports.source.value()};
    EXPECT_EQ(sent, tagged(outside.frame()));
    EXPECT_EQ(rig.pass(outside.reversed().frame()), inside.reversed().frame());
  }
  EXPECT_EQ(gauge(rig, "nat_mappings"), 1);
}

TEST(NatSharing, ANewRuleEndsOnlyItsFlowsAndNotTheMappingThatTheyShare) {
  for (const int denied : {1, 2}) {
    Config config = nat_with(R"("pooling": "paired")");
    config.chains[0].functions.push_back({"firewall", R"({"default": "allow"})"});
    Rig before(config);
    for (const std::uint16_t port : {1, 2}) before.pass(Datagram{.destination_port = port}.frame());
    config.chains[0].functions[1].arguments_json =
        fmt::format(R"({{"default": "allow", "rules": [{{"deny": "dst port {}"}}]}})", denied);
    const auto after = changed(before, config);
    for (const std::uint16_t port : {1, 2})
      EXPECT_EQ(after->pass(Datagram{.destination_port = port}.frame()).empty(), port == denied);
    EXPECT_FALSE(after->counts("edge/nat").contains("mappings_ended"));
    EXPECT_EQ(gauge(*after, "nat_mappings"), 1);
  }
}

TEST(NatSharing, RefusesArgumentsThatCannotHold) {
  const std::pair<const char*, const char*> cases[] = {
      {R"("block_size": 64)", "block_size: needs 'port_allocation: blocks'"},
      {R"("port_allocation": "blocks", "pooling": "spill")",
       "cannot be used with 'pooling: spill'"},
      {R"("port_allocation": "deterministic", "block_size": 9000)", "at most 8064 ports each"}};
  for (const auto& [arguments, message] : cases)
    EXPECT_THAT(problems_of(nat_with(arguments, "203.0.113.0/31")), HasSubstr(message));
}

}  // namespace
}  // namespace flowshift::test::nat_sharing
