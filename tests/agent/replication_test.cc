// The stream of a worker's flows, to a standby and to a journal.

#include <thread>

#include "tests/agent/gateway_rig.h"
#include "workers/agent/replication/replication.h"
#include "workers/state/live_succession.h"

namespace flowshift::test::gateway {
namespace {

Config replicating(Config config) {
  config.prefers_upper_ports = std::make_shared<std::atomic<bool>>();
  return config;
}

// What the agent does for replication, without its threads.
struct Node {
  Node(const Config& config, Nanos started) : rig(std::make_unique<Rig>(replicating(config))) {
    rig->host.clock = started;
    publisher.emplace(rig->engine.shared_state());
    follower.emplace(rig->engine.shared_state(), started);
  }

  void follow(Node& peer) { feed = peer.publisher->subscribe(); }

  void step() {
    rig->host.clock += 5 * kMillisecond;
    if (!rig->shared_state().jobs.is_running()) {
      publisher->collect();
      if (!(feed && follower->post(feed->queue))) publisher->post(rig->host.clock);
    }
    rig->shared_state().wake_planned_cores();
  }

  std::size_t passive_flows() const {
    std::size_t flows = 0;
    for (const ChangeList& list : rig->shared_state().store->changes) flows += list.passive_flows();
    return flows;
  }

  std::unique_ptr<Rig> rig;
  std::optional<FlowPublisher> publisher;
  std::optional<FlowFollower> follower;
  std::shared_ptr<FlowFeed> feed;
};

class Standby : public GatewayTest {
 protected:
  Standby() { connect(); }

  void connect() {
    active_->follow(*standby_);
    standby_->follow(*active_);
    settle();
  }
  void settle(int steps = 30) {
    while (steps-- != 0) {
      for (Node* node : {active_.get(), standby_.get()}) {
        node->step();
        node->rig->run();
      }
    }
  }
  // The active one comes back empty, and stands by.
  void crash() {
    const Nanos now = standby_->rig->host.clock;
    active_ = std::exchange(standby_, std::make_unique<Node>(configured(1), now));
    connect();
  }
  void open(std::size_t count) {
    for (; count != 0; --count) {
      Client& client = clients_.emplace_back(Client::numbered(++numbers_));
      ASSERT_TRUE(client.send(*active_->rig) && client.is_answered(*active_->rig));
      stir(*active_->rig, random_);
      stir(*standby_->rig, random_);
      if (random_.chance(0.1)) (random_.chance(0.5) ? active_ : standby_)->step();
    }
  }
  void expect_served_by(Node& node) {
    for (Client& client : clients_)
      ASSERT_TRUE(client.is_answered(*node.rig) && client.send(*node.rig));
    expect_distinct(clients_);
  }
  // Without a message to the standby.
  void end_all_flows() {
    active_->rig->idle_for(kHour);
    clients_.clear();
  }

  Random random_{1};
  std::unique_ptr<Node> active_ = std::make_unique<Node>(configured(1), kSecond);
  std::unique_ptr<Node> standby_ = std::make_unique<Node>(configured(1), 2 * kSecond);
  std::vector<Client> clients_;
  std::size_t numbers_ = 0;
};

INSTANTIATE_TEST_SUITE_P(Nats, Standby, testing::Values(kDependent, kIndependent, kBlocks));

TEST_P(Standby, IdleFlowsOutlastOneCrashAfterAnotherAmidHandOffs) {
  for (int round = 0; round < 4; ++round) {
    open(300);
    settle();
    ASSERT_EQ(standby_->passive_flows(), clients_.size());
    crash();
    ASSERT_EQ(active_->passive_flows(), 0);
  }
  expect_served_by(*active_);
  EXPECT_EQ(active_->follower->refused() + standby_->follower->refused(), 0);
}

TEST_P(Standby, ARestartedWorkerHasItsIdleFlowsBackWithItsFirstCopy) {
  open(100);
  settle();
  standby_->feed.reset();
  active_ = std::make_unique<Node>(configured(1), standby_->rig->host.clock);
  active_->follow(*standby_);
  settle();
  ASSERT_TRUE(active_->follower->has_copy());
  expect_served_by(*active_);
}

TEST_P(Standby, AFlowEndsThereThoughItsChainHasGoneSince) {
  open(1);
  const auto tap = active_->publisher->subscribe();
  settle();
  end_all_flows();
  standby_->feed.reset();
  settle();
  standby_->feed = std::make_shared<FlowFeed>();
  while (const FlowMessage sent = tap->queue.pop()) {
    v1::FlowChanges message = *sent;
    if (message.records().size() != sizeof(FlowRecord)) continue;
    (*message.mutable_records())[offsetof(FlowRecord, chain)] = 9;
    standby_->feed->queue.push(std::make_shared<v1::FlowChanges>(message));
  }
  settle();
  EXPECT_EQ(flows_in(*standby_->rig), 0);
}

TEST_P(Standby, ACopyIsNeitherCountedNorKeptOnceItsFlowHasEnded) {
  open(300);
  settle();
  end_all_flows();
  settle();
  EXPECT_EQ(flows_in(*standby_->rig) + gauge_of(*standby_->rig, "nat_mappings"), 0);
  EXPECT_THAT(standby_->rig->counts("edge/nat"), testing::IsEmpty());
}

TEST_P(Standby, AFullCopyMakesUpForWhatACutLinkLost) {
  open(300);
  settle();
  standby_->feed.reset();
  end_all_flows();
  open(100);
  settle();
  EXPECT_EQ(standby_->passive_flows(), 300);
  connect();
  EXPECT_EQ(flows_in(*standby_->rig), 100);
  expect_served_by(*standby_);
}

TEST_P(Standby, ACopyAgesOnlyOnceThePeerIsSilent) {
  open(10);
  settle();
  Rig& rig = *standby_->rig;
  for (int minute = 0; minute < 20; ++minute) {
    rig.shared_state().store->peer_heard = to_millis(rig.host.clock);
    rig.idle_for(kMinute);
  }
  EXPECT_EQ(flows_in(rig), 10);
  rig.idle_for(kHour);
  EXPECT_EQ(flows_in(rig), 0);
  EXPECT_THAT(rig.counts("edge/nat"), testing::IsEmpty());
}

TEST_P(Standby, PortsThatItNeverHeardOfAreNotGivenOutAgain) {
  standby_->feed.reset();
  open(700);
  std::swap(active_, standby_);
  active_->feed = standby_->feed = nullptr;
  open(700);
  std::set<std::uint16_t> ports;
  for (const Client& client : std::span(clients_).first(700)) ports.insert(client.seen_as.second);
  for (const Client& client : std::span(clients_).last(700))
    EXPECT_FALSE(ports.contains(client.seen_as.second));
}

TEST_P(Standby, FlowsGoWithTheTrafficWhileBothLive) {
  open(100);
  const auto journal = active_->publisher->subscribe();
  settle(300);
  journal->queue.clear();
  expect_served_by(*standby_);
  settle();
  std::size_t bytes = 0;
  while (const FlowMessage message = journal->queue.pop()) bytes += message->records().size();
  EXPECT_EQ(bytes, 100 * sizeof(FlowRecord))
      << "each ends in the journal of the worker that it left";
  EXPECT_EQ(std::pair(active_->passive_flows(), standby_->passive_flows()), std::pair(100UL, 0UL));
}

TEST_P(Standby, TheIdsGoesOnWithItsVerdictsAndFlowbits) {
  const intrusion::Peer blocked;
  const intrusion::Peer marked{.datagram = {.source_port = 5001, .protocol = kTcp}};
  for (const intrusion::Peer& each : {blocked, marked}) active_->rig->pass(each.send(0, "hello"));
  settle();
  active_->rig->pass(marked.send(5, "user"));
  active_->rig->pass(blocked.send(5, "user"));
  active_->rig->pass(blocked.send(9, "quit"));
  settle(300);
  crash();
  EXPECT_THAT(active_->rig->pass(blocked.send(13, "more")), testing::IsEmpty());
  EXPECT_THAT(active_->rig->pass(marked.send(90'000, "qu")), testing::Not(testing::IsEmpty()));
  EXPECT_THAT(active_->rig->pass(marked.send(90'002, "it")), testing::IsEmpty());
}

TEST_P(Standby, ALoadBalancerCountsTheConnectionsThatItHasTakenOver) {
  const Config config =
      config_of({{"loadbalancer", R"({"address": "192.0.2.10:80", "backends": ["10.1.0.2:80"]})"}},
                kCores, kShards);
  active_ = std::make_unique<Node>(config, kSecond);
  standby_ = std::make_unique<Node>(config, 2 * kSecond);
  connect();
  const auto send = [](Node& node, std::uint16_t port) {
    node.rig->pass(Datagram{.destination = "192.0.2.10", .source_port = port}.frame());
  };
  for (std::uint16_t port = 2000; port < 2010; ++port) send(*active_, port);
  settle();
  send(*standby_, 2000);
  send(*standby_, 3000);
  EXPECT_EQ(gauge_of(*standby_->rig, "backend_connections"), 11);
  standby_->rig->idle_for(kHour);
  send(*standby_, 3001);
  EXPECT_EQ(gauge_of(*standby_->rig, "backend_connections"), 1);
}

TEST_P(Standby, CopiesStayPassiveThroughAChangeOfItsChains) {
  open(300);
  settle();
  Rig& former = *standby_->rig;
  former.aim_for({});
  former.run();
  standby_->publisher->collect();
  Config config = configured(2);
  config.prefers_upper_ports = former.shared_state().config.prefers_upper_ports;
  auto next = std::make_unique<Rig>(config, ShardAssignment{}, std::vector<CoreId>{0}, nullptr,
                                    offer_store_of(former.shared_state()));
  next->host.clock = former.host.clock;
  LiveSuccession succession(former.engine.shared_state(), next->engine.shared_state());
  succession.begin();
  next->run();
  EXPECT_EQ(succession.finish().kept, 300);
  standby_->publisher->switch_to(next->engine.shared_state(), false);
  standby_->follower->switch_to(next->engine.shared_state());
  standby_->rig.swap(next);
  open(50);
  settle();
  EXPECT_EQ(standby_->passive_flows(), 350);
  expect_served_by(*standby_);
}

TEST_P(Standby, ADamagedStreamHarmsNoFlowOfItsOwn) {
  open(100);
  const auto tap = active_->publisher->subscribe();
  settle();
  std::vector<v1::FlowChanges> stream;
  while (const FlowMessage message = tap->queue.pop()) stream.push_back(*message);
  std::swap(active_, standby_);
  clients_.clear();
  open(100);
  settle();

  int refusals = 0;
  for (int round = 0; round < 150; ++round) {
    active_->feed = std::make_shared<FlowFeed>();
    for (v1::FlowChanges message : stream) {
      std::string& bytes = *message.mutable_records();
      for (int i = 0; i < 40 && !bytes.empty(); ++i)
        bytes[random_.below(bytes.size())] = static_cast<char>(random_.next());
      if (random_.chance(0.05)) bytes.resize(bytes.size() / 2 + 1);
      active_->feed->queue.push(std::make_shared<v1::FlowChanges>(message));
    }
    for (std::size_t step = 0; step < stream.size() + 2; ++step) {
      try {
        active_->step();
      } catch (const std::invalid_argument&) {
        ++refusals;
      }
      active_->rig->run();
    }
    expect_served_by(*active_);
  }
  EXPECT_GT(refusals, 0);
}

class Journal : public GatewayTest {
 protected:
  // It leaves the journal as a crash would.
  void run_and_crash(std::size_t flows, Nanos silence = 0) {
    Rig rig(replicating(configured(1)));
    if (std::filesystem::exists(path_)) recover(rig);
    Replication replication(rig.engine.shared_state(), folder_ / "state", std::nullopt);
    replication.start(0, false);
    replication.await_journal(0);
    const std::size_t before = std::filesystem::file_size(path_);
    for (std::size_t i = 0; i < flows; ++i)
      clients_.emplace_back(Client::numbered(clients_.size())).send(rig);
    while (std::filesystem::file_size(path_) <
           before +
               flows * (sizeof(FlowRecord) + FormerLayout::of(rig.shared_state()).state_bytes(0))) {
      replication.step(rig.host.clock += kMillisecond);
      rig.shared_state().wake_planned_cores();
      rig.run();
      std::this_thread::sleep_for(std::chrono::microseconds(100));
    }
    if (silence == 0) return;
    const std::size_t size = std::filesystem::file_size(path_);
    replication.step(rig.host.clock += silence);
    while (std::filesystem::file_size(path_) == size) std::this_thread::yield();
  }
  Recovery recover(Rig& rig) const {
    LogWriter logs(rig.engine.shared_state());
    return recover_journal(rig.engine.shared_state(), logs, path_);
  }

  const std::string path_ = journal_of(folder_ / "state");
  std::vector<Client> clients_;
};

INSTANTIATE_TEST_SUITE_P(Nats, Journal, testing::Values(kDependent, kBlocks));

TEST_P(Journal, FlowsOutlastOneCrashAfterAnotherAndEachRunTakesTheOtherPorts) {
  for (int run = 0; run < 3; ++run) run_and_crash(20);
  Rig rig(replicating(configured(1)));
  EXPECT_EQ(recover(rig).flows.kept, 60);
  for (Client& client : clients_) EXPECT_TRUE(client.is_answered(rig));
  EXPECT_LT(clients_[0].seen_as.second, 5120);
  EXPECT_GE(clients_[20].seen_as.second, 5120);
}

TEST_P(Journal, AFlowIsAsIdleAsItsRecordIsOld) {
  run_and_crash(1, 4 * kMinute);
  Rig rig(replicating(configured(1)));
  rig.host.clock = 4 * kMinute;
  EXPECT_EQ(recover(rig).flows.kept, 1);
  rig.idle_for(2 * kMinute);
  EXPECT_EQ(flows_in(rig), 0);
}

TEST_P(Journal, WhatComesBeforeDamageIsRestored) {
  run_and_crash(20);
  run_and_crash(20);
  const auto recovered = [&] {
    Rig rig(replicating(configured(1)));
    const Recovery recovery = recover(rig);
    return std::pair(recovery.flows.kept, recovery.damage.value_or(""));
  };
  const std::size_t size = std::filesystem::file_size(path_);
  std::fstream(path_, std::ios::in | std::ios::out).seekp(static_cast<std::streamoff>(size) - 900)
      << "damage";
  EXPECT_THAT(recovered(), testing::Pair(20, "it is damaged"));
  std::filesystem::resize_file(path_, size - 1000);
  EXPECT_THAT(recovered(), testing::Pair(20, ""));
  std::filesystem::resize_file(path_, 3);
  EXPECT_THAT(recovered(), testing::Pair(0, "it is not a journal"));
}

}  // namespace
}  // namespace flowshift::test::gateway
