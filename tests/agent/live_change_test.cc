// A change of chains that carries the flows over while packets run.

#include "tests/agent/gateway_rig.h"
#include "tests/functions/subscribers.h"
#include "workers/state/live_succession.h"

namespace flowshift::test::gateway {
namespace {

class LiveChange : public GatewayTest {
 protected:
  std::unique_ptr<Rig> successor(const Config& config) const {
    return std::make_unique<Rig>(config, ShardAssignment{}, std::vector<CoreId>{0}, nullptr,
                                 offer_store_of(rig_->shared_state()));
  }
  bool is_in_place(const Config& config) const {
    return successor(config)->shared_state().store == rig_->shared_state().store;
  }

  // No core has run when it returns.
  void begin_change(const Config& config) {
    rig_->aim_for({});
    rig_->run();
    former_ = std::exchange(rig_, successor(config));
    rig_->host.clock = former_->host.clock;
    rig_->host.frames.resize(former_->host.frames.size());  // They number the packets.
    ASSERT_EQ(rig_->shared_state().store, former_->shared_state().store);
    succession_.emplace(former_->engine.shared_state(), rig_->engine.shared_state());
    succession_->begin();
  }
  Inheritance end_change() {
    rig_->shared_state().wake_planned_cores();
    rig_->run();
    EXPECT_TRUE(succession_->is_done());
    const Inheritance tally = succession_->finish();
    succession_.reset();
    former_.reset();
    return tally;
  }

  std::unique_ptr<Rig> rig_ = std::make_unique<Rig>(configured(1));
  std::unique_ptr<Rig> former_;
  std::optional<LiveSuccession> succession_;
};

INSTANTIATE_TEST_SUITE_P(Nats, LiveChange, testing::Values(kDependent, kIndependent, kBlocks));

// All packets are offered at once, so that they meet flows which the walk has yet to reach.
TEST_P(LiveChange, FlowsKeepTheirPortsAmidPacketsNewFlowsAndHandOffs) {
  for (std::uint64_t seed = 0; seed < 6; ++seed) {
    Random random(seed);
    const bool has_ids = seed % 2 == 0;
    rig_ = std::make_unique<Rig>(configured(1, has_ids));
    std::vector<Client> clients;
    while (clients.size() < 1500) {
      Client& client = clients.emplace_back(Client::numbered(clients.size()));
      ASSERT_TRUE(client.send(*rig_) && client.is_answered(*rig_) && client.send(*rig_));
    }
    const auto is_denied = [](const Client& client) {
      return client.request.destination_port == 23;
    };

    begin_change(configured(23, has_ids));
    std::size_t allowed = 0;
    for (int packet = 0; packet < 600; ++packet) {
      const Client& client = random.chance(0.3)
                                 ? clients.emplace_back(Client::numbered(clients.size()))
                                 : clients[random.below(clients.size())];
      allowed += is_denied(client) ? 0 : 1;
      rig_->host.offer(client.request.frame());
      if (random.chance(0.03)) stir(*rig_, random);
    }
    const Inheritance tally = end_change();
    EXPECT_EQ(rig_->host.sent.size(), allowed) << "seed " << seed;
    EXPECT_EQ(std::pair(tally.kept, tally.ended), std::pair(1200UL, 300UL));
    EXPECT_EQ(rig_->total(&CoreStats::reordered), 0);

    std::erase_if(clients, is_denied);
    for (Client& client : clients) ASSERT_TRUE(client.send(*rig_) && client.is_answered(*rig_));
    expect_distinct(clients);
    EXPECT_EQ(flows_in(*rig_), clients.size());
    EXPECT_EQ(gauge_of(*rig_, "nat_mappings"), clients.size());
    EXPECT_EQ(rig_->counts("edge/monitor")["packets"], 3 * 1500 + allowed + 2 * clients.size());
    rig_->idle_for(kHour);
    EXPECT_EQ(flows_in(*rig_) + gauge_of(*rig_, "nat_mappings"), 0);
    const Counts nat = rig_->counts("edge/nat");
    EXPECT_EQ(nat.at("mappings"), nat.at("mappings_ended"));
  }
}

TEST_P(LiveChange, AnIdsWithTheSameRulesKeepsAnUnfinishedRequest) {
  const intrusion::Peer client;
  EXPECT_THAT(rig_->pass(client.send(0, "GET /%65v")), testing::Not(testing::IsEmpty()));
  begin_change(configured(23));
  end_change();
  EXPECT_THAT(rig_->pass(client.send(9, "il HTTP/1.1\r\n")), testing::IsEmpty());
  rig_->idle_for(3 * kHour);
  EXPECT_EQ(intrusion::inspection_memory_of(*rig_), 0);
}

TEST_P(LiveChange, AConnectionOutlastsAForgedSynAndAChange) {
  const intrusion::Peer client;
  const Bytes before = rig_->pass(client.send(0, "a"));
  Datagram back = client.datagram.reversed();
  back.destination = "203.0.113.1";
  back.destination_port = before[34] << 8U | before[35];
  rig_->pass(back.frame());
  rig_->pass(intrusion::Peer{.origin = 5}.syn());
  ASSERT_EQ(flows_in(*rig_), 2);
  begin_change(configured(23));
  EXPECT_EQ(end_change().ended, 0);
  EXPECT_EQ(flows_in(*rig_), 1);
  EXPECT_EQ(first(rig_->pass(client.send(1, "b")), 36), first(before, 36));
}

TEST_P(LiveChange, ANewPoolMapsFlowsAfreshOrNeedsThemAllAtOnce) {
  const Config moved = configured(1, true, "203.0.113.2");
  ASSERT_EQ(is_in_place(moved), GetParam() == kDependent);
  if (GetParam() != kDependent) return;
  for (std::size_t number = 0; number < 1500; ++number) Client::numbered(number).send(*rig_);
  begin_change(moved);
  EXPECT_EQ(end_change().ended, 1500);
  Client client = Client::numbered(7);
  EXPECT_TRUE(client.send(*rig_) && client.is_answered(*rig_));
  EXPECT_EQ(client.seen_as.first, "203.0.113.2");
  EXPECT_EQ(flows_in(*rig_), 1500);
}

TEST_P(LiveChange, FlowsMoveToLargerEntriesAmidPacketsNewFlowsAndHandOffs) {
  Random random(1);
  rig_ = std::make_unique<Rig>(configured(1, false));
  std::vector<Client> clients;
  while (clients.size() < 1500)
    ASSERT_TRUE(clients.emplace_back(Client::numbered(clients.size())).send(*rig_));
  const std::size_t smaller = rig_->shared_state().memory.entries().size;

  begin_change(configured(1));
  EXPECT_GT(rig_->shared_state().memory.entries().size, smaller);
  for (int packet = 0; packet < 600; ++packet) {
    const Client& client = random.chance(0.3)
                               ? clients.emplace_back(Client::numbered(clients.size()))
                               : clients[random.below(clients.size())];
    rig_->host.offer(client.request.frame());
    if (random.chance(0.03)) stir(*rig_, random);
  }
  EXPECT_EQ(end_change().kept, 1500);
  EXPECT_EQ(rig_->host.sent.size(), 600);
  for (Client& client : clients) ASSERT_TRUE(client.send(*rig_) && client.is_answered(*rig_));
  expect_distinct(clients);
  EXPECT_EQ(flows_in(*rig_), clients.size());
}

TEST_P(LiveChange, ANewPriorityClassHasItsReserveAndTheLimitIsExactWithoutOne) {
  Config plain = configured(1, false);
  plain.max_flows = 160;
  Config classed = plain;
  classed.priority_match = "dst port 23";
  rig_ = std::make_unique<Rig>(plain);
  const auto open = [&](std::size_t first) {
    for (std::size_t number = first; number < first + 300; ++number)
      Client::numbered(number).send(*rig_);
  };
  open(0);
  EXPECT_EQ(flows_in(*rig_), 160);
  rig_->idle_for(kHour);

  begin_change(classed);
  end_change();
  for (std::size_t number = 0; number < 300; ++number) Client::numbered(5 * number + 1).send(*rig_);
  EXPECT_EQ(flows_in(*rig_), 150);
  open(2000);
  EXPECT_EQ(flows_in(*rig_), 160);
}

TEST_P(LiveChange, SubscribersGetTheirNewPlansOrEndAmidPackets) {
  const auto listing = [](const char* inner, const char* plan) {
    const std::string arguments = fmt::format(
        R"({{"subscribers": {{"outer": 1, "inner": "{}"}}, "plans": {{"{}": "1Gbps"}}}})", inner,
        plan);
    return subscriber_config({{"qos", arguments}}, kCores);
  };
  const auto offer_all = [&] {
    for (std::size_t inner = 1; inner <= 200; ++inner) {
      for (int packet = 0; packet < 2; ++packet)
        rig_->host.offer_on(kAccess, Datagram{.link = tags(1, inner)}.frame());
    }
  };
  rig_ = std::make_unique<Rig>(listing("1-200", "slow"));
  offer_all();
  rig_->run();
  ASSERT_EQ(flows_in(*rig_), 200);

  begin_change(listing("1-150", "fast"));
  offer_all();
  const Inheritance tally = end_change();
  EXPECT_EQ(std::pair(tally.kept, tally.ended), std::pair(150UL, 50UL));
  EXPECT_EQ(rig_->host.sent.size(), 300);
  EXPECT_EQ(rig_->drops().at("unknown_subscriber"), 100);
  for (ShardId shard = 0; shard < kShards; ++shard) {
    rig_->shared_state().shard(shard).table.for_each([&](Flow& flow) {
      const Fields state = rig_->shared_state().chains[0].describe(flow).at("qos");
      EXPECT_EQ(std::get<std::string>(state.at("plan")), "fast");
    });
  }
}

TEST_P(LiveChange, ASubscriberDoesNotFollowItsChainToAnotherPort) {
  const auto listing = [](const char* plan) {
    const std::string arguments = fmt::format(
        R"({{"subscribers": {{"outer": 1, "inner": 7}}, "plans": {{"{}": "1Gbps"}}}})", plan);
    return subscriber_config({{"qos", arguments}}, kCores);
  };
  const auto send_and_see_plan = [&] {
    rig_->host.offer_on(kAccess, Datagram{.link = tags(1, 7)}.frame());
    rig_->run();
    std::vector<std::string> plans;
    for (ShardId shard = 0; shard < kShards; ++shard) {
      rig_->shared_state().shard(shard).table.for_each([&](Flow& flow) {
        const Fields state = rig_->shared_state().chains[flow.chain].describe(flow).at("qos");
        plans.push_back(std::get<std::string>(state.at("plan")));
      });
    }
    return plans;
  };
  Config config = listing("slow");
  ChainConfig& other = config.chains.emplace_back(listing("fast").chains[0]);
  other.name = "other";
  other.ports = {2, 3};
  rig_ = std::make_unique<Rig>(config);
  ASSERT_EQ(send_and_see_plan(), std::vector<std::string>{"slow"});

  std::swap(config.chains[0].ports, other.ports);
  begin_change(config);
  EXPECT_EQ(end_change().ended, 1);
  EXPECT_EQ(send_and_see_plan(), std::vector<std::string>{"fast"});
}

}  // namespace
}  // namespace flowshift::test::gateway
