#include <gmock/gmock.h>

#include <numeric>

#include "tests/functions/subscribers.h"
#include "workers/base/random.h"

namespace flowshift::test::shaping {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;
using testing::StartsWith;

// With what Ethernet adds, 1,000 bytes: 8 ms at 1 Mbps.
constexpr std::size_t kFrame = 976;
constexpr unsigned kVoice = 46;
constexpr const char* kTen = R"("subscribers": {"outer": 1, "inner": "1-10"}, )";
constexpr const char* kWithVoice = R"("classes": {"name": "voice", "dscp": 46}, )";

Config qos(const std::string& arguments) {
  return subscriber_config({{"qos", "{" + arguments + "}"}}, 3);
}

struct Sender {
  std::size_t inner = 1;
  double mbps = 2;
  unsigned dscp = 0;
  std::uint8_t port = kAccess;
  std::size_t length = kFrame;

  Bytes frame() const {
    return with_word(Datagram{.link = tags(1, inner)}.frame(), 22, 0x4500 | dscp << 2U);
  }
  double bits() const { return 8.0 * (std::max<std::size_t>(length, 60) + 24); }
};

class Shaped : public testing::Test {
 protected:
  void start(const std::string& arguments) { start_with(qos(arguments)); }
  void start_with(const Config& config) {
    rig_.emplace(config);
    senders_.clear();
  }

  void offer(const Sender& sender, int count = 1, std::size_t index = 0) {
    for (int i = 0; i < count; ++i) {
      rig_->host.offer_on(sender.port, first(sender.frame(), 44), sender.length);
      senders_.push_back(index);
    }
  }

  // A core sleeps until it says that it is due, so one that forgets a packet sends it late.
  void wait(Nanos duration) {
    for (const Nanos end = rig_->host.clock + duration; rig_->host.clock < end;) {
      rig_->run();
      rig_->host.clock += 100 * kMicrosecond;
    }
  }

  // The Mbps that each gets in the second of two seconds. None's packets may change order.
  std::vector<double> rates_of(const std::vector<Sender>& senders,
                               const std::function<void()>& meanwhile = {}) {
    std::vector<double> offered(senders.size());
    while (rig_->host.clock < 2 * kSecond) {
      for (std::size_t i = 0; i < senders.size(); ++i) {
        for (; offered[i] <= senders[i].mbps * rig_->host.clock / 1000;
             offered[i] += senders[i].bits())
          offer(senders[i], 1, i);
      }
      if (meanwhile) meanwhile();
      wait(1);
    }
    std::vector<double> rates(senders.size());
    std::vector<std::size_t> next(senders.size());
    for (const MemoryHost::Departure& each : rig_->host.sent) {
      const std::size_t i = senders_[each.number];
      EXPECT_LE(std::exchange(next[i], each.number + 1), each.number);
      if (each.time >= kSecond) rates[i] += senders[i].bits() / 1e6;
    }
    EXPECT_EQ(rig_->total(&CoreStats::reordered), 0);
    return rates;
  }

  std::vector<std::size_t> sent() const {
    std::vector<std::size_t> numbers;
    for (const MemoryHost::Departure& each : rig_->host.sent) numbers.push_back(each.number);
    return numbers;
  }

  std::optional<Rig> rig_;
  std::vector<std::size_t> senders_;  // By packet.
};

auto about(double mbps) { return DoubleNear(mbps, 0.01 + mbps / 100); }

TEST(QosArguments, AreRefusedWithThePlaceAndTheCause) {
  const std::pair<std::string, std::string> cases[] = {
      {R"("plans": {})", ".plans: needs at least one plan"},
      {R"("plans": {"a": "1"})", ".plans.a: must be a rate from 8kbps to 400Gbps, not '1'"},
      {R"("plans": {"a": {"up": "1Mbps"}})", ".plans.a: missing key 'down'"},
      {R"("plans": {"a": "1Mbps", "A": "1Mbps"})", ".plans.a: another plan has this name"},
      {R"("plans": {"a": "1Mbps", "b": "1Mbps"})", ".subscribers: needs a 'plan' column or key"},
      {R"("plans": {"a": {"rate": "1Mbps", "burst": 5}})", ".plans.a.burst: must be a size"},
      {R"("rate": "1Gbps", "plans": {"a": {"up": "1Mbps", "down": "2Gbps"}})",
       ".plans.a: the downstream rate of 2Gbps is above the 1Gbps of the port"},
      {R"("rate": "1Gbps", "groups": {"g": "1.5Gbps"}, "plans": {"a": "1Mbps"})",
       ".groups.g: the upstream rate of 1.5Gbps is above the 1Gbps of the port"},
      {R"("plans": {"a": {"rate": "1Mbps", "limits": {"default": "2Mbps"}}})",
       ".plans.a.limits.default: the upstream rate of 2Mbps is above the 1Mbps of its plan"},
      {R"("plans": {"a": {"rate": "1Mbps", "limits": {"voice": "1Mbps"}}})",
       ".plans.a.limits.voice: unknown class 'voice'"},
      {R"("classes": [{"name": "a", "dscp": 1}, {"name": "b", "dscp": [1]}])",
       ".classes.1.dscp.0: is in the class 'a' already"},
      {R"("classes": [{"name": "Default", "dscp": 1}])", ".classes.0.name: there is a class"},
      {R"("classes": [1, 2, 3, 4])", ".classes: takes at most 3 classes"},
      {R"("plans": {"a": "1Mbps"}, "buffers": 600000)",
       ".buffers: must be a whole number from 1 to 524288"},
  };
  for (const auto& [arguments, message] : cases) {
    EXPECT_THAT(problems_of(qos(kTen + arguments)),
                StartsWith("chains.0.functions.0.qos" + message));
  }
  EXPECT_EQ(
      problems_of(qos(
          R"("groups": {"g": "1Mbps"}, "plans": {"a": "2Mbps"}, "subscribers": {"outer": 1, "inner": 1, "group": "G"})")),
      "chains.0.functions.0.qos.subscribers: plan 'a' in group 'g': the upstream rate of 2Mbps is "
      "above the 1Mbps of "
      "its group");
}

TEST(SubscriberChains, RefuseWhatCannotWork) {
  const auto problems_after = [](const std::function<void(Config&, ChainConfig&)>& change) {
    Config config = qos(std::string(kTen) + R"("plans": {"a": "1Mbps"})");
    change(config, config.chains[0]);
    return problems_of(config);
  };
  using testing::HasSubstr;
  EXPECT_EQ(problems_after([](auto&, auto&) {}), "accepted");
  EXPECT_THAT(problems_after([](auto&, auto& chain) { chain.shard_key = {}; }),
              HasSubstr("needs 'shard_key: subscriber'"));
  EXPECT_THAT(problems_after([](auto&, auto& chain) { chain.match = "udp"; }),
              StartsWith("chains.0.match: cannot be used with 'shard_key: subscriber'"));
  EXPECT_THAT(problems_after([](auto&, auto& chain) { chain.functions.push_back({"monitor"}); }),
              HasSubstr("monitor: works on connections"));
  EXPECT_THAT(
      problems_after([](auto&, auto& chain) { chain.functions.push_back(chain.functions[0]); }),
      HasSubstr("1.qos: queues packets, so it must be the first"));
  EXPECT_THAT(problems_after([](auto& config, auto&) { config.backpressure = true; }),
              HasSubstr("backpressure"));
  EXPECT_THAT(problems_after([](auto& config, auto&) { config.smartnic.emplace(); }),
              HasSubstr("cannot be used with 'smartnic'"));
}

TEST_F(Shaped, ABurstPassesAndTheRestIsSpacedOrDropped) {
  start(std::string(kTen) + R"("plans": {"a": "1Mbps"})");
  offer({}, 13);
  wait(kSecond);
  ASSERT_THAT(sent(), ElementsAre(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10));
  EXPECT_EQ(rig_->drops(), (Counts{{"qos_queue_full", 2}}));
  for (std::size_t i = 0; i < 11; ++i) {
    // The bucket holds 3,092 bytes.
    const double due = std::max(0.0, (1000.0 * (i + 1) - 3092) * 8 * kMicrosecond);
    EXPECT_GE(rig_->host.sent[i].time, due);
    EXPECT_LE(rig_->host.sent[i].time, due + 250 * kMicrosecond);
  }
  EXPECT_EQ(rig_->counts("edge/qos")["passed"], 3);
  EXPECT_EQ(rig_->counts("edge/qos")["queued"], 8);
}

TEST_F(Shaped, AQueueHoldsFiveMillisecondsOfTheSmallestFrames) {
  start(std::string(kTen) + R"("plans": {"a": {"rate": "10Mbps", "burst": "1kB"}})");
  offer({}, 1 + 128 + 5);
  wait(kSecond);
  EXPECT_EQ(rig_->drops(), (Counts{{"qos_queue_full", 5}}));
}

TEST_F(Shaped, EachSubscriberAndDirectionHasItsOwnRateInWireBytes) {
  start(std::string(kTen) + R"("plans": {"a": {"up": "1Mbps", "down": "3Mbps"}})");
  EXPECT_THAT(rates_of({{},
                        {.mbps = 5, .port = kNetwork},
                        {.inner = 2, .length = 46},
                        {.inner = 3, .mbps = 0.9},
                        {.inner = 4, .length = 9000}}),
              ElementsAre(about(1), about(3), about(1), about(0.9), DoubleNear(1, 0.08)));
}

TEST_F(Shaped, AHigherClassGoesFirst) {
  start(std::string(kTen) + kWithVoice + R"("plans": {"a": "1Mbps"})");
  EXPECT_THAT(rates_of({{}, {.mbps = 0.7, .dscp = kVoice}}), ElementsAre(about(0.3), about(0.7)));
}

TEST_F(Shaped, AClassIsHeldToItsLimitAndSavesNoCredit) {
  const std::string arguments =
      std::string(kTen) + kWithVoice +
      R"("plans": {"a": {"rate": "1Mbps", "burst": "1MB", "limits": {"Voice": "100kbps"}}})";
  start(arguments);
  // Its frames are twice a period's credit.
  EXPECT_THAT(rates_of({{.mbps = 0.5}, {.dscp = kVoice}}), ElementsAre(about(0.5), about(0.1)));

  start(arguments);
  wait(kSecond);
  offer({.dscp = kVoice, .length = 76}, 12);
  wait(39 * kMillisecond);
  EXPECT_EQ(sent().size(), 5);
}

TEST_F(Shaped, AGroupAndThePortAreSharedEvenlyOverAllCores) {
  start(R"("rate": "9Mbps", "groups": {"g": "4Mbps"}, "plans": {"a": "4Mbps"},
           "subscribers": [{"outer": 1, "inner": "1-3", "group": "g"}, {"outer": 1, "inner": "4-5"}])");
  for (std::size_t shard = 0; shard < 4; ++shard) rig_->placement.routes[shard].owner = shard % 3;
  rig_->aim_for_readers({0});
  const std::vector<double> rates = rates_of({{.inner = 1, .mbps = 5},
                                              {.inner = 2, .mbps = 5},
                                              {.inner = 3, .mbps = 1},
                                              {.inner = 4, .mbps = 5},
                                              {.inner = 5, .mbps = 5}});
  EXPECT_THAT(rates[2], about(1));
  EXPECT_THAT(rates[0], DoubleNear(rates[1], 0.05));
  EXPECT_THAT(rates[3], DoubleNear(rates[4], 0.05));
  EXPECT_THAT(rates[0] + rates[1] + rates[2], about(4));
  EXPECT_THAT(rates[3] + rates[4], about(5));
}

TEST_F(Shaped, SmallPacketsGetTheirShareOfACongestedPort) {
  start(std::string(kTen) + R"("rate": "2Mbps", "plans": {"a": "2Mbps"})");
  std::vector<Sender> senders{{.inner = 10, .mbps = 0.15, .length = 200}};
  while (senders.size() < 10)
    senders.push_back({.inner = senders.size(), .mbps = 1, .length = 1522});
  const std::vector<double> rates = rates_of(senders);
  EXPECT_THAT(rates[0], about(0.15));
  EXPECT_THAT(std::reduce(rates.begin(), rates.end()), DoubleNear(2, 0.05));
}

TEST_F(Shaped, NoCoreIsFavouredAtHighRates) {
  start(std::string(kTen) + R"("rate": "1Gbps", "plans": {"a": "1Gbps"})");
  for (std::size_t shard = 0; shard < 4; ++shard) rig_->placement.routes[shard].owner = shard % 3;
  rig_->aim_for_readers({0});
  constexpr std::size_t kSenders = 6;
  for (std::size_t i = 0; i < kSenders; ++i) offer({.inner = 1 + i}, 1500, i);
  wait(40 * kMillisecond);
  std::vector<double> counts(kSenders);
  for (const MemoryHost::Departure& each : rig_->host.sent) {
    if (each.time > 10 * kMillisecond) ++counts[senders_[each.number]];
  }
  EXPECT_THAT(counts, testing::Each(DoubleNear(30 * 125 / kSenders, 70)));
}

TEST_F(Shaped, LongQueuesLeaveBuffersForShortOnes) {
  start(std::string(kTen) +
        R"("buffers": 64, "plans": {"a": {"rate": "100Mbps", "burst": "1kB"}})");
  for (const std::size_t hog : {1, 2}) offer({.inner = hog}, 100);
  offer({.inner = 3}, 6, 1);
  wait(kSecond / 10);
  EXPECT_EQ(std::ranges::count(sent(), 1, [&](std::size_t number) { return senders_[number]; }), 6);
  EXPECT_THAT(rig_->drops(), ElementsAre(testing::Key("qos_no_buffer")));
}

TEST_F(Shaped, OnlyTheWaitForARateIsLeftOutOfTheLatency) {
  start(std::string(kTen) + R"("plans": {"a": {"rate": "1Mbps", "burst": "1kB"}})");
  offer({}, 2);
  rig_->run();
  rig_->idle_for(16 * 50 * kMillisecond);
  EXPECT_EQ(rig_->counts("edge/qos")["queued_us"], 8131);
}

TEST_F(Shaped, OverloadIsShedBeforeItIsQueued) {
  start(std::string(kTen) + R"("shed_above": "1Mbps", "plans": {"a": "10Mbps"})");
  EXPECT_THAT(rates_of({{}}), ElementsAre(about(1)));
  EXPECT_THAT(rig_->drops(), ElementsAre(testing::Key("qos_shed")));
}

TEST_F(Shaped, ThoseWithinTheirRateNeedNoBuffer) {
  start(std::string(kTen) + R"("buffers": 4, "plans": {"a": "1Mbps"})");
  EXPECT_THAT(rates_of({{.mbps = 20}, {.inner = 2, .mbps = 0.9}}),
              ElementsAre(about(1), about(0.9)));
  EXPECT_THAT(rig_->drops(), ElementsAre(testing::Key("qos_no_buffer")));
}

TEST_F(Shaped, UnknownTagsAreCountedAndOpenNoFlow) {
  start(std::string(kTen) + R"("plans": {"a": "1Mbps"})");
  for (const Bytes& link : {tags(1, 11), tags(2, 1), tags(0, 0), tags(4095, 4095)})
    rig_->host.offer(Datagram{.link = link}.frame());
  rig_->host.offer(Datagram{.link = one_tag()}.frame());
  // Priority bits are no part of a tag, and what the line carries does not matter.
  rig_->host.offer(Bytes(12, 2) + tags(0xa001, 0x2003, 0x8863) + Bytes(10));
  rig_->run();
  EXPECT_EQ(rig_->drops(), (Counts{{"unknown_subscriber", 4}, {"no_chain", 1}}));
  EXPECT_THAT(sent(), ElementsAre(5));
  EXPECT_EQ(rig_->total(&CoreStats::flows), 1);
}

TEST_F(Shaped, OtherChainsGetTheOtherFrames) {
  Config config = qos(std::string(kTen) + R"("plans": {"a": "1Mbps"})");
  config.chains.insert(config.chains.begin(),
                       {.name = "rest", .functions = {{"policer", R"({"rate": "1Gbps"})"}}});
  start_with(config);
  for (int i = 0; i < 3; ++i) {
    offer({.length = 100});
    rig_->host.offer(udp_from(i));
    rig_->host.offer(arp_frame());
  }
  rig_->run();
  EXPECT_THAT(sent(), ElementsAre(0, 1, 2, 3, 4, 5, 6, 7, 8));
  EXPECT_EQ(rig_->counts("edge/qos")["passed"], 3);
  EXPECT_EQ(rig_->counts("rest/policer")["conformed"], 3);
}

TEST_F(Shaped, QueuesAndBucketsMoveWithTheirShard) {
  start(std::string(kTen) + kWithVoice + R"("plans": {"a": "1Mbps"})");
  Random random(1);
  const auto churn = [&] {
    const auto owner = static_cast<CoreId>(random.below(3));
    if (!random.chance(0.1)) return;
    rig_->aim_for({.owner = owner,
                   .offloader = static_cast<CoreId>((owner + 1) % 3),
                   .threshold = static_cast<std::uint16_t>(random.below(2) * kSlices)});
  };
  EXPECT_THAT(rates_of({{}, {.mbps = 0.4, .dscp = kVoice}, {.inner = 2}}, churn),
              ElementsAre(about(0.6), about(0.4), about(1)));
  EXPECT_GT(rig_->coordinator.moves().shard, 1000);
  wait(kSecond);
  EXPECT_EQ(sent().size() + rig_->drops()["qos_queue_full"], senders_.size());
}

TEST_F(Shaped, AReleasedPacketWaitsForRoomInTheRingAhead) {
  Config config = qos(std::string(kTen) + R"("plans": {"a": {"rate": "10Mbps", "burst": "1kB"}})");
  config.ring_size = 8;
  start_with(config);
  rig_->aim_for({.offloader = 1, .threshold = kSlices});
  rig_->run();
  offer({}, 40);
  for (int step = 0; step < 100; ++step, rig_->host.clock += kMillisecond) rig_->host.poll(0);
  wait(kSecond);
  EXPECT_EQ(sent().size(), 40);
}

TEST_F(Shaped, ASubscriberOutlastsItsTimeoutWhilePacketsWait) {
  Config config = qos(std::string(kTen) + R"("plans": {"a": "64kbps"})");
  config.flow_timeout = 10 * kMillisecond;
  start_with(config);
  offer({}, 8);
  const auto flows = [&] {
    std::size_t count = 0;
    for (ShardId shard = 0; shard < 4; ++shard)
      count += rig_->shared_state().shard(shard).table.size();
    return count;
  };
  wait(500 * kMillisecond);
  EXPECT_EQ(flows(), 1);
  wait(500 * kMillisecond);
  EXPECT_EQ(sent().size(), 8);
  EXPECT_EQ(flows(), 0);
}

TEST_F(Shaped, AClosingEngineKeepsNothingBack) {
  start(std::string(kTen) + R"("plans": {"a": "8kbps"})");
  offer({}, 10);
  rig_->run();
  EXPECT_EQ(sent().size(), 3);
  rig_->shared_state().set_rx_states(RxState::kClosing);
  rig_->run();
  EXPECT_THAT(sent(), ElementsAre(0, 1, 2, 3, 4, 5, 6, 7, 8, 9));

  rig_->shared_state().set_rx_states(RxState::kOpen);
  offer({});
  wait(900 * kMillisecond);
  EXPECT_EQ(sent().size(), 10);
  wait(100 * kMillisecond);
  EXPECT_EQ(sent().size(), 11);
}

}  // namespace
}  // namespace flowshift::test::shaping
