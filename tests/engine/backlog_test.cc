// Priority packets beside a regular backlog that no core gets to.
#include <gmock/gmock.h>

#include "tests/engine/support/rig.h"
#include "workers/chain/priority_ports.h"

namespace flowshift::test {
namespace {

constexpr std::size_t kBacklog = 100;

Config with_priority(Config config) {
  config.priority_match = "udp port 53";
  return config;
}

class Backlog : public testing::Test {
 protected:
  // The cores time a few packets first, and so learn that the chain is costly.
  void begin_on(ShardAssignment route) {
    rig.emplace(with_priority(config_of({{"synthetic", R"({"cost": "5us"})"}}, 3)), route);
    for (int i = 0; i < 200; ++i) rig->pass(udp_from(1, i % 2 == 0 ? 53 : 80));
    rig->host.sent.clear();
    offer(kBacklog, 80);
    poll_all_but_regular();
  }

  void offer(std::size_t count, std::uint16_t port) {
    for (std::size_t i = 0; i < count; ++i) rig->host.offer(udp_from(1, port));
  }

  void poll_all_but_regular() {
    for (int round = 0; round < 10; ++round) {
      for (const CoreId core : core_ids(3)) rig->engine.core(core).poll(false);
    }
  }

  std::size_t priority_sent() const {
    return std::ranges::count_if(rig->host.sent, [&](const auto& each) {
      return rig->host.frames[each.number] == udp_from(1, 53);
    });
  }

  void expect_all_to_leave_in_order(std::size_t count) {
    rig->run();
    rig->run();
    EXPECT_EQ(rig->host.sent.size(), count);
    EXPECT_EQ(rig->total(&CoreStats::reordered), 0);
    EXPECT_TRUE(rig->coordinator.is_settled());
  }

  std::optional<Rig> rig;
};

TEST_F(Backlog, InTheClassQueueDoesNotHoldUpAMovedShardsPriorityPackets) {
  begin_on({.owner = 0});
  rig->aim_for({.owner = 1});
  rig->engine.core(1).poll();
  rig->engine.core(0).poll(false);
  offer(3, 80);
  offer(5, 53);
  poll_all_but_regular();

  ASSERT_EQ(priority_sent(), 5);
  EXPECT_EQ(rig->host.sent.back().core, 1);
  expect_all_to_leave_in_order(kBacklog + 8);
}

TEST_F(Backlog, InARingToAnOffloaderDoesNotHoldUpPacketsOnTheirWayToIt) {
  begin_on({.owner = 0, .offloader = 1, .threshold = kSlices});
  rig->aim_for({.owner = 1});
  poll_all_but_regular();
  offer(5, 53);
  poll_all_but_regular();

  EXPECT_EQ(priority_sent(), 5);
  expect_all_to_leave_in_order(kBacklog + 5);
}

TEST_F(Backlog, DoesNotHoldUpAPriorityFlowThatIsBeingPinned) {
  begin_on({.owner = 0, .offloader = 1, .threshold = kSlices});
  ShardAssignment pinned = rig->placement.routes[0];
  rig->shared_state().shard(0).table.for_each([&](const Flow& flow) {
    if (flow.priority) pinned.pin_slots[pinned.pin_count++] = {.flow = flow.id, .core = 1};
  });
  rig->aim_for(pinned);
  offer(5, 53);
  poll_all_but_regular();

  ASSERT_EQ(priority_sent(), 5);
  EXPECT_EQ(rig->host.sent.back().core, 1);
  expect_all_to_leave_in_order(kBacklog + 5);
}

TEST(FullClassQueue, OpensNoFlowForAPacketThatItWouldDrop) {
  Config config = with_priority(config_of({{"synthetic", R"({"cost": "5us"})"}}));
  config.ring_size = 8;
  Rig rig(config);
  for (int i = 0; i < 100; ++i) rig.pass(udp_from(1, 80));
  for (int i = 0; i < 8; ++i) rig.host.offer(udp_from(1, 80));
  rig.engine.core(0).poll(false);
  for (int host = 2; host < 12; ++host) rig.host.offer(udp_from(host, host == 2 ? 53 : 80));
  rig.engine.core(0).poll(false);

  EXPECT_EQ(rig.total(&CoreStats::flows), 2);
  EXPECT_EQ(rig.drops(), (Counts{{"regular_shed", 9}}));
}

std::optional<PriorityPorts> ports_of(const char* filter) {
  return PriorityPorts::of({.priority_match = filter});
}

TEST(PriorityPorts, AreKnownOnlyIfNothingElseHasPriority) {
  const std::optional ports = ports_of("udp port 53 or tcp dst portrange 5060-5061");
  ASSERT_TRUE(ports);
  for (const int port : {52, 53, 54, 5059, 5060, 5061, 5062})
    EXPECT_EQ(ports->contains(port), port == 53 || port == 5060 || port == 5061) << port;
  for (const char* filter : {"", "udp", "icmp or port 53", "icmp6 or port 53", "ip[1] = 0xb8",
                             "host 10.0.0.1 and port 53", "tcp[13] = 2", "not port 80", "port"}) {
    EXPECT_FALSE(ports_of(filter)) << filter;
  }
}

TEST(FullTable, KeepsASixteenthOfItsEntriesForPriorityFlows) {
  Config config = with_priority(config_of({{"monitor"}}));
  config.max_flows = 64;
  config.flow_timeout = kSecond;
  Rig rig(config);
  for (int round = 1; round <= 2; ++round) {
    for (int host = 1; host <= 100; ++host) rig.pass(udp_from(host, 80));
    EXPECT_EQ(rig.shared_state().shard(0).table.size(), 60);
    for (int host = 1; host <= 5; ++host)
      EXPECT_EQ(rig.pass(udp_from(host, 53)).empty(), host == 5);
    EXPECT_EQ(rig.drops(), (Counts{{"flow_limit", 41 * round}}));
    rig.idle_for(4 * kSecond);
  }
}

}  // namespace
}  // namespace flowshift::test
