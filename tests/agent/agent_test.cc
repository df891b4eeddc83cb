#include "workers/agent/agent.h"

#include <gmock/gmock.h>
#include <google/protobuf/text_format.h>

#include <functional>
#include <random>

#include "tests/engine/support/memory_host.h"

namespace flowshift::test {
namespace {

using testing::ElementsAre;

template <typename Request>
Request parsed(const std::string& text) {
  Request request;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &request)) << text;
  return request;
}

std::string chain(const std::string& name, const std::string& match, const std::string& cost) {
  return "chains { name: '" + name + "' match: '" + match + "' functions { type: 'synthetic' " +
         "arguments { fields { key: 'cost' value { string_value: '" + cost + "' } } } } }";
}

class Worker : public testing::Test {
 protected:
  static constexpr std::uint16_t kCostlyPort = 99;

  // Three cores and two shards. Packets cost 1 microsecond, or `costly` if sent to kCostlyPort.
  explicit Worker(const std::string& costly = "3us")
      : agent_(host_, parsed<v1::ConfigureRequest>(
                          "config { cores: 3 shards: 2 max_flows: 1000 priority_match: 'port 99'" +
                          chain("costly", "port 99", costly) + chain("cheap", "", "1us") + "}")) {}

  void start(const std::string& request = "") { agent_.start(parsed<v1::StartRequest>(request)); }
  void submit(const std::string& request) { agent_.submit(parsed<v1::SubmitPlanRequest>(request)); }
  void answer() { submit("tick: " + std::to_string(latest().tick())); }
  const v1::Telemetry& latest() const { return *agent_.telemetry(); }

  void run() {
    do {
      agent_.step();
    } while (agent_.is_running() && host_.run());
  }

  // The number of the latest tick at that time.
  std::uint64_t tick_at(Nanos time) {
    host_.clock = time;
    run();
    return latest().tick();
  }

  Bytes frame_in_shard(ShardId shard, std::uint16_t to) const {
    for (std::size_t port = 1;; ++port) {
      Bytes frame = udp_from(port, to);
      Layout layout{};
      parse(frame, frame.size(), layout);
      if (agent_.shared_state().chains.steering().shard_of(tuple4_of(frame.data(), layout)) ==
          shard)
        return frame;
    }
  }

  // Cheap packets in shard 0, and after every `cheap_run` of them a costly one in shard 1.
  void serve(int costly_packets, int cheap_run) {
    const Bytes cheap = frame_in_shard(0, 80);
    const Bytes costly = frame_in_shard(1, kCostlyPort);
    for (int i = 0; i < costly_packets; ++i) {
      for (int j = 0; j < cheap_run; ++j) host_.offer(cheap);
      host_.offer(costly);
      run();
    }
  }

  double load_ms(int shard) const {
    return static_cast<double>(latest().shards(shard).cycles()) / latest().cycles_per_ns() / 1e6;
  }

  MemoryHost host_;
  Agent agent_;
};

TEST_F(Worker, BeginsReadyWithShardsDealtOverTheCores) {
  EXPECT_EQ(latest().state(), v1::Telemetry::STATE_READY);
  EXPECT_THAT(latest().plan().owners(), ElementsAre(0, 1));
  EXPECT_THAT(latest().plan().thresholds(), ElementsAre(0, 0));
  EXPECT_THAT(latest().plan().readers(), ElementsAre(0));
}

TEST_F(Worker, RefusesABadPlanByFieldAndKeepsTheOldOne) {
  const std::string owners = "owners: [1, 1] ";
  std::string nine_pins;
  for (int flow = 0; flow < 9; ++flow) nine_pins += "pins { flow: " + std::to_string(flow) + " }";
  const std::pair<std::string, std::string> cases[] = {
      {"", "owners: 0 entries for 2 shards"},
      {"owners: [0, 256]", "owners: there is no core 256 among 3"},
      {owners + "thresholds: 0", "thresholds: 1 entries for 2 shards"},
      {owners + "thresholds: [0, 257]", "thresholds: shard 1 has 257, above 256"},
      {owners + "thresholds: [1, 0]",
       "thresholds: shard 0 offloads, but its owner, core 1, has no offloading core"},
      {owners + "offloaders { key: 1 value: 1 }", "offloaders: core 1 offloads to itself"},
      {owners + "offloaders { key: 1 value: 3 }", "offloaders: there is no core 3 among 3"},
      {owners + "pins { shard: 2 }", "pins: there is no shard 2"},
      {owners + "pins { core: 3 }", "pins: there is no core 3 among 3"},
      {owners + "pins { flow: 255 } pins { flow: 255 }", "pins: flow 0xff is pinned twice"},
      {owners + nine_pins, "pins: shard 0 has more than 8"},
      {owners + "readers: [0, 0]", "readers: 2 entries for 1 queues"},
      {owners + "readers: 3", "readers: there is no core 3 among 3"},
  };
  start();
  for (const auto& each : cases) {
    EXPECT_THAT([&] { submit("plan {" + each.first + "}"); },
                testing::ThrowsMessage<std::invalid_argument>(testing::StrEq(each.second)));
  }
  EXPECT_EQ(tick_at(100 * kMillisecond), 2);
  EXPECT_THAT(latest().plan().owners(), ElementsAre(0, 1));
}

TEST_F(Worker, RefusesCallsOutOfTurn) {
  EXPECT_THROW(start("tick_ns: 1"), std::invalid_argument);
  start();
  EXPECT_THROW(start(), OutOfTurn);
  agent_.stop();
  run();
  EXPECT_THROW(answer(), OutOfTurn);
}

TEST_F(Worker, PutsOffATickUntilTheLastIsAnsweredButByASecondAtMost) {
  start();
  EXPECT_EQ(tick_at(99 * kMillisecond), 1);
  EXPECT_EQ(tick_at(100 * kMillisecond), 2);
  EXPECT_EQ(tick_at(1199 * kMillisecond), 2);
  EXPECT_EQ(tick_at(1200 * kMillisecond), 3);
  submit("tick: 2");
  EXPECT_EQ(tick_at(1400 * kMillisecond), 3) << "that answered an old tick";
  answer();
  EXPECT_EQ(tick_at(1400 * kMillisecond), 4);
  EXPECT_EQ(latest().interval_ns(), 200 * kMillisecond);
}

TEST_F(Worker, TicksEarlyWhenAQueueBuildsUpAndLessOftenWhileThatLasts) {
  start();
  host_.status.queues[0].backlog = 1000;
  host_.status.back_pressure = true;
  EXPECT_EQ(tick_at(10 * kMillisecond), 1);
  host_.status.back_pressure = false;
  EXPECT_EQ(tick_at(10 * kMillisecond), 2);
  EXPECT_TRUE(latest().congested());
  answer();
  EXPECT_EQ(tick_at(19 * kMillisecond), 2);
  EXPECT_EQ(tick_at(20 * kMillisecond), 3);
  answer();
  EXPECT_EQ(tick_at(39 * kMillisecond), 3);
  EXPECT_EQ(tick_at(40 * kMillisecond), 4);
}

double arrival_cv2(const std::function<std::uint64_t()>& next_count) {
  ArrivalMeter meter;
  for (std::uint64_t window = 0, offered = 0; window < 2000; ++window) {
    meter.observe(window * 2 * kMillisecond, offered += next_count());
  }
  v1::Telemetry telemetry;
  meter.end_interval(telemetry);
  return telemetry.arrival_cv2();
}

TEST(ArrivalMeter, TellsEvenArrivalsFromRandomOnesAndBursts) {
  std::mt19937 random(1);
  std::poisson_distribution<std::uint64_t> poisson(100);
  EXPECT_EQ(arrival_cv2([] { return 100; }), 0);
  EXPECT_NEAR(arrival_cv2([&] { return poisson(random); }), 1, 0.15);
  EXPECT_NEAR(arrival_cv2([&] { return 10 * poisson(random); }), 10, 1.5);
}

TEST(PollFit, FindsWhatAPollCostsWhateverItsSize) {
  PollFit fit;
  for (int poll = 0; poll < 300; ++poll) {
    const double packets = 1 + poll % 3;
    const double nanos = 300 + 50 * packets;
    fit = {fit.polls + 1, fit.packets + packets, fit.squared_packets + packets * packets,
           fit.nanos + nanos, fit.packet_nanos + packets * nanos};
  }
  EXPECT_NEAR(fit.fixed_ns(), 300, 1e-6);
  EXPECT_NEAR(fit.spare_ns(4), 150 * 300, 1e-3);
  EXPECT_EQ(fit.spare_ns(1), 0);
}

TEST_F(Worker, TicksWhenAPlanSettlesAndReportsItsRolesAndMoves) {
  start(
      "tick_when_settled: true plan { owners: [1, 1] thresholds: [0, 9] offloaders { key: 1 value: "
      "2 } }");
  host_.faults(0).stalled = true;
  EXPECT_EQ(tick_at(5 * kMillisecond), 1);
  host_.faults(0).stalled = false;
  EXPECT_EQ(tick_at(5 * kMillisecond), 2);
  EXPECT_TRUE(latest().settled());
  EXPECT_EQ(latest().cores(0).role(), v1::CoreLoad::ROLE_ASLEEP);
  EXPECT_EQ(latest().cores(1).role(), v1::CoreLoad::ROLE_WORKING);
  EXPECT_EQ(latest().cores(2).role(), v1::CoreLoad::ROLE_OFFLOADING);
  EXPECT_EQ(latest().totals().moves().ShortDebugString(),
            "shard: 1 ratio: 1 offloader: 1 queue: 1");
}

TEST_F(Worker, MeasuresKnownCosts) {
  start();
  serve(5000, 2);
  tick_at(100 * kMillisecond);
  EXPECT_NEAR(load_ms(0), 10, 0.5);
  EXPECT_NEAR(load_ms(1), 15, 0.75);
  EXPECT_EQ(latest().shards(0).packets(), 10'000);
  EXPECT_EQ(latest().shards(0).priority_cycles(), 0);
  EXPECT_EQ(latest().shards(1).priority_cycles(), latest().shards(1).cycles());
  EXPECT_NEAR(latest().service_mean_ns(), 5000.0 / 3, 1);
  ASSERT_EQ(latest().heavy_flows_size(), 2);
  EXPECT_EQ(latest().heavy_flows(0).shard(), 1);
}

TEST_F(Worker, CountsMissedPacketsAsDemand) {
  start();
  serve(1000, 1);
  host_.status.queues[0].missed = 2000;
  tick_at(100 * kMillisecond);
  EXPECT_EQ(latest().shards(0).packets(), 2000);
  EXPECT_NEAR(load_ms(0) + load_ms(1), 8, 0.4);
}

class WorkerWithARareCostlyChain : public Worker {
 protected:
  WorkerWithARareCostlyChain() : Worker("100us") {}
};

TEST_F(WorkerWithARareCostlyChain, ChargesTheCostToTheShardThatCausesIt) {
  start("tick_ns: 1000000000 plan { owners: [0, 0] }");
  serve(2000, 50);
  tick_at(kSecond);
  EXPECT_NEAR(load_ms(0), 100, 5);
  EXPECT_NEAR(load_ms(1), 200, 10);
}

TEST_F(Worker, FinishesOnlyWhenEveryPacketIsAccountedFor) {
  start();
  host_.faults(1).stalled = true;
  host_.offer(frame_in_shard(1, 80), 0, 1500);
  host_.offer(arp_frame());
  host_.offer({});
  host_.status.queues[0].missed = 4;
  host_.run();
  agent_.stop();
  tick_at(kMillisecond);
  EXPECT_TRUE(agent_.is_running());

  host_.faults(1).stalled = false;
  run();
  ASSERT_EQ(latest().state(), v1::Telemetry::STATE_FINISHED);
  const v1::Totals& totals = latest().totals();
  EXPECT_EQ(totals.packets_in(), 7);
  EXPECT_EQ(totals.packets_out(), 2);
  EXPECT_EQ(totals.bytes_out(), 1500 + arp_frame().size());
  EXPECT_EQ(totals.dropped().at("malformed"), 1);
  EXPECT_EQ(totals.dropped().at("rx_queue_full"), 4);
  EXPECT_EQ(totals.dropped().at("hold_full"), 0);
  EXPECT_EQ(totals.core_ns(), 2 * latest().time_ns());
  const v1::Latency& cheap_regular = totals.latencies(3);
  EXPECT_EQ(cheap_regular.chain(), "cheap");
  EXPECT_EQ(cheap_regular.histogram().max_ns(), kMillisecond + kMicrosecond);
}

}  // namespace
}  // namespace flowshift::test
